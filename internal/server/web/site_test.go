package web

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/plugin/spi"
)

// signInWith returns the status of signing in, and any session.
func signInWith(c *Client, given signIn) (int, string) {
	response, body := send(c, "POST", sessionPath, string(must(json.Marshal(given))), "Authorization", "")
	var answer signedIn
	_ = json.Unmarshal([]byte(body), &answer) // a refusal has none
	return response.StatusCode, answer.Session
}

func TestCodeLetsOneBrowserIn(t *testing.T) {
	c := serve(t, &fake{})
	code, found := strings.CutPrefix(must(c.DashboardAddress(t.Context())), c.server+"/#code=")
	if response, _ := send(c, "GET", "/api/jobs", "", "Authorization", "Bearer "+code); !found || response.StatusCode != 401 {
		t.Fatalf("the code %q as a key gave %s", code, response.Status)
	}
	for _, test := range []struct {
		given signIn
		want  int
	}{
		{signIn{Code: testToken}, 401}, {signIn{Token: code}, 401}, {signIn{Code: code}, 200}, {signIn{Code: code}, 401}, {signIn{Token: testToken + "\n"}, 200},
	} {
		if status, session := signInWith(c, test.given); status != test.want || (session != "") != (status == 200) || strings.Contains(session, testToken) {
			t.Errorf("%+v gave %d and %q, want %d", test.given, status, session, test.want)
		}
	}
}

func TestSessionWatchesAndReplaysOnAnyNode(t *testing.T) {
	_, session := signInWith(serve(t, &fake{}), signIn{Token: testToken})
	other := serve(t, &fake{})
	var allowed []string
	for _, r := range append(operations(t, other), route{"POST", codesPath}) {
		if response, body := send(other, r.method, r.path, "steps:", "Authorization", "Bearer "+session); response.StatusCode == 200 {
			allowed = append(allowed, r.method+" "+strings.TrimPrefix(r.path, "/api/jobs/"))
		} else {
			requireProblem(t, r, response, body, 403, "needs the token")
		}
	}
	slices.Sort(allowed)
	want := "GET /api/jobs,GET /api/nodes,GET words,GET words/dead,GET words/dead/recent,GET words/history,GET words/results,GET words/state,POST words/dead/replay"
	if got := strings.Join(allowed, ","); got != want {
		t.Errorf("a session may %s", got)
	}
}

func TestSigningOutEndsThatSessionAlone(t *testing.T) {
	c := serve(t, &fake{})
	_, leaving := signInWith(c, signIn{Token: testToken})
	_, staying := signInWith(c, signIn{Token: testToken})
	for _, step := range []struct {
		method, path, key string
		want              int
	}{
		{"DELETE", sessionPath, testToken, 400}, {"DELETE", sessionPath, "", 401}, {"GET", "/api/jobs", leaving, 200},
		{"DELETE", sessionPath, leaving, 204}, {"GET", "/api/jobs", leaving, 401}, {"GET", "/api/jobs", staying, 200},
	} {
		if response, body := send(c, step.method, step.path, "", "Authorization", "Bearer "+step.key); response.StatusCode != step.want {
			t.Errorf("%+v gave %s %s", step, response.Status, body)
		}
	}
}

func TestCodesAndSessionsEnd(t *testing.T) {
	k, now := newKeys(testToken, &signOutSet{}), time.Now()
	k.now = func() time.Time { return now }
	code, session := k.newCode(), k.newSession()
	otherToken, otherRealm := newKeys("another token", &signOutSet{}), newKeys(testToken, &signOutSet{realm: "other"})
	if !k.isSession(session) || otherToken.isSession(session) || otherRealm.isSession(session) || k.isSession("9"+session) {
		t.Error("a session must hold with its own token, realm and end, and no other")
	}
	if now = now.Add(sessionLife); k.redeem(code) || k.isSession(session) {
		t.Error("a code or a session has outlived its end")
	}
}

func TestForeignNamesAreAnsweredOnlyWithAKey(t *testing.T) {
	site := NewSite(&fake{}, &signOutSet{}, testToken, []string{"Weir.example.com"}, silent)
	status := func(host, path, token string) int {
		request, response := httptest.NewRequest("GET", path, nil), httptest.NewRecorder()
		request.Host = host
		request.Header.Set("Authorization", "Bearer "+token)
		site.ServeHTTP(response, request)
		return response.Code
	}
	for host, want := range map[string]int{
		"127.0.0.1:4040": 200, "[::1]:4040": 200, "localhost:4040": 200, "weir": 200, "a.svc.cluster.local.": 200, "WEIR.example.com:80": 200,
		"other.example:4040": 421, "localhost.other.example": 421, "127.0.0.1.other.example": 421, "other.example.": 421,
	} {
		for _, path := range []string{"/", "/metrics", "/healthz"} {
			if got := status(host, path, ""); got != want {
				t.Errorf("%s%s: %d, want %d", host, path, got, want)
			}
		}
		if got := status(host, "/api/jobs", testToken); got != http.StatusOK {
			t.Errorf("%s with the token: %d", host, got)
		}
	}
}

// scrape returns the metrics of a job that has every number, and text that must stay private.
func scrape(t *testing.T) string {
	t.Helper()
	at := time.Unix(1700000000, 0)
	job := status.Status{
		Name: "a \"job\"\n", State: "failed", Error: "private", Paused: "private", Warnings: []string{"private"}, Batch: 7, Interval: 0.5,
		LastBatch: status.Batch{End: at, Processing: 0.25}, Run: status.RunStatus{FirstDead: []string{"private"}},
		Steps: []status.StepStatus{
			{Step: "kafka", Kind: spi.KindReceiver, Target: "private", Flow: status.Flow{Unread: 12}},
			{Step: "time", Kind: spi.KindStructure, Watermark: at},
			{Step: "sum", Kind: spi.KindReducer, Keys: 3, StateBytes: 96},
			{Step: "mysql", Kind: spi.KindSink, Target: "private", Counts: checkpoint.Counts{In: 10, Filtered: 1, Dead: 2}, Used: 4, Waiting: 3, Health: status.Health{DownSince: at, LastError: "private"}},
			{Step: "lookup", Kind: spi.KindTransform, Health: status.Health{DownSince: at, Outages: 2, Blocking: true}},
			{Step: "set", Kind: spi.KindTransform},
		},
		Stale:   &status.Stale{Cause: "private", AsOf: at, Age: 12},
		Storage: []status.StorageHealth{{What: status.StorageDisk, Health: status.Health{DownSince: at, Outages: 1, LastError: "private"}}},
	}
	_, text := send(serve(t, &fake{reported: []status.Status{job, {Name: "moving", State: "running"}}}), "GET", "/metrics", "", "Authorization", "")
	return text
}

func TestMetricsHoldNumbersAndNamesOnly(t *testing.T) {
	text := strings.ReplaceAll(scrape(t), `job_name="a \"job\"\n"`, "JOB")
	for want := range strings.Lines(`weir_job_state{JOB,state="failed"} 1
weir_job_state{JOB,state="running"} 0
weir_job_batches_total{JOB} 7
weir_job_last_batch_processing_seconds{JOB} 0.25
weir_step_lag_records{JOB,kind="receiver",step="kafka"} 12
weir_step_watermark_timestamp_seconds{JOB,kind="structure",step="time"} 1.7e+09
weir_step_state_bytes{JOB,kind="reducer",step="sum"} 96
weir_step_up{JOB,kind="receiver",step="kafka"} 1
weir_step_up{JOB,kind="sink",step="mysql"} 0
weir_step_up{JOB,kind="transform",step="lookup"} 0
weir_step_outages_total{JOB,kind="transform",step="lookup"} 2
weir_step_blocking{JOB,kind="transform",step="lookup"} 1
weir_job_storage_up{JOB,storage="disk"} 0
weir_job_stale_seconds{JOB} 12
weir_node_jetstream_fetched_bytes_total{kind="state"} 5
weir_node_link_sent_messages_total 6
weir_step_records_waiting{JOB,kind="sink",step="mysql"} 3
`) {
		if !strings.Contains(text, want) {
			t.Errorf("no %s", want)
		}
	}
	for line := range strings.Lines(text) {
		if strings.Contains(line, "private") || strings.Contains(line, `_total{job_name="moving"`) || line[0] != '#' && !strings.HasPrefix(line, "weir_") {
			t.Errorf("unwanted: %s", line)
		}
	}
}

func TestPromtoolAcceptsTheMetrics(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("promtool, which comes with Prometheus, is not installed")
	}
	check := exec.CommandContext(t.Context(), "promtool", "check", "metrics")
	check.Stdin = strings.NewReader(scrape(t))
	if output, err := check.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
}

func TestEveryMetricIsDocumented(t *testing.T) {
	page := string(must(os.ReadFile("../../../docs/monitoring.md")))
	for line := range strings.Lines(scrape(t)) {
		if rest, isType := strings.CutPrefix(line, "# TYPE "); isType && !strings.HasPrefix(rest, "weir_process_") && !strings.Contains(page, "`"+strings.Fields(rest)[0]+"`") {
			t.Errorf("docs/monitoring.md lacks %s", rest)
		}
	}
}
