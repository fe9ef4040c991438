package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/testing/testserver"
)

// fetch makes a request with a key, if there is one, and returns the status and the answer.
func fetch(t testing.TB, method, url, key, body string) (int, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	must(t, err)
	if request.Close = true; key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(answer)
}

// fetched returns the answer to a GET that must succeed.
func fetched(t testing.TB, url, key string) string {
	t.Helper()
	status, answer := fetch(t, "GET", url, key, "")
	if status != http.StatusOK {
		t.Fatalf("%s: %d %s", url, status, answer)
	}
	return answer
}

// serving runs the job with its API on a free port, and returns the API's URL.
func (j *job) serving() (*process, string) {
	j.t.Helper()
	p := j.weir("run", "--http", "127.0.0.1:0")
	p.awaitLog(logRunning)
	return p, strings.TrimSpace(j.read(".weir/demo/address"))
}

// sessionFrom signs in with a dashboard's address, and returns nothing if that is refused.
func sessionFrom(t testing.TB, address string) string {
	t.Helper()
	url, code, _ := strings.Cut(strings.TrimSpace(address), "/#code=")
	_, answer := fetch(t, "POST", url+"/api/session", "", fmt.Sprintf(`{"code":%q}`, code))
	return decode[struct{ Session string }](t, answer)[0].Session
}

func TestTheJournalGetsNoCodeForTheDashboard(t *testing.T) {
	t.Parallel()
	j := newJob(t, wordTotals, "JOURNAL_STREAM=8:1234")
	p, url := j.serving()
	p.awaitLog("Dashboard: "+url, "`weir dashboard`")
	if strings.Contains(p.stderr.String(), "code=") || sessionFrom(t, j.weir("dashboard").output()) == "" {
		t.Errorf("the code is not kept to `weir dashboard` by %s", p)
	}
}

func TestRunServesItsJobToItsOwner(t *testing.T) {
	t.Parallel()
	j := newJob(t, wordTotals)
	j.write("in/1", "b a b\n")
	p, url := j.serving()
	j.awaitRead(p, 1)
	token, printed := strings.TrimSpace(j.read(".weir/token")), printedAddress(p)
	info, err := os.Stat(j.path(".weir/token"))
	must(t, err)
	if runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 || strings.Contains(p.stderr.String(), token) {
		t.Errorf("others can get the token, which has mode %v, from %s", info.Mode(), p)
	}
	if status, _ := fetch(t, "GET", url+"/api/jobs", "", ""); status != http.StatusUnauthorized {
		t.Errorf("no key gave %d", status)
	}
	session := sessionFrom(t, printed)
	if sessionFrom(t, printed) != "" || sessionFrom(t, j.weir("dashboard").output()) == "" {
		t.Error("an address must work once, and `weir dashboard` must give another")
	}
	wantText(t, fetched(t, url+"/api/jobs/demo/results", session), `"rows":[`+total("b", 2)+","+total("a", 1)+"]")
	wantText(t, fetched(t, url+"/healthz", ""), "ok")
	newProcess(t, j.dir, j.env, "submit", "job.yaml", "--server", url).start().exits(2, "needs a node")
	newProcess(t, j.dir, j.env, "state", "dmeo", "--server", url).start().exits(1, `did you mean "demo"`)

	// The address that a kill leaves behind is not used, and a session outlives the process.
	p.kill()
	j.weir("dashboard").exits(1, "not running")
	p = j.run()
	j.weir("dashboard").exits(1, "serves no dashboard")
	p.kill()
	_, url = j.serving()
	wantText(t, fetched(t, url+"/api/jobs", session), `"name":"demo"`)
}

func TestFiniteRunsServeOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	j := newJob(t, "name: token\n"+wordTotals, "WEIR_HTTP=")
	j.write("in/1", "a\n")
	for _, run := range []func(...string) *process{j.once, j.drain} {
		if p := run().exits(0); strings.Contains(p.stderr.String(), "Dashboard") {
			t.Errorf("a dashboard from %s", p)
		}
		run("--http", "127.0.0.1:0").exits(0, "Dashboard: http://127.0.0.1:")
	}
	port := freePort(t)
	serve(t, port)
	j.drain("--http", port, "--reset", "all").exits(1, "--http", port)
	j.wantState(total("a", 1))
}

// balancedJob has a step that filters, and two that make dead letters.
const balancedJob = `
batch: 20ms
steps:
  - files: {path: in, format: json}
  - filter: keep
  - sum: {of: n, by: key, over: all}
  - files: {path: out, roll: 0s}
`

// tens returns records in tens: one is unreadable, two are filtered out, one has a word for its number, and six add 1.
func tens(count int) string {
	return strings.Repeat("{\n"+strings.Repeat(`{"keep":false}`+"\n", 2)+`{"keep":true,"key":"a","n":"ten"}`+"\n"+strings.Repeat(`{"keep":true,"key":"a","n":1}`+"\n", 6), count)
}

func TestRecordBalanceIsExactAcrossKills(t *testing.T) {
	t.Parallel()
	const kills, each = 12, 500
	j := newJob(t, balancedJob)
	for kill := range kills {
		j.write(fmt.Sprint("in/", kill), tens(each))
		j.killAround(moment(kill%3), 1+kill%2)
	}
	p, url := j.serving()
	const n = kills * each
	j.awaitStatus(p, "all written", func(s status.Status) bool {
		return s.Steps[0].In >= 10*n && s.Steps[3].Waiting == 0 && s.Steps[3].Backlog == 0
	})
	rows := len(lines(strings.Join(j.parts("out"), "")))
	metrics := fetched(t, url+"/metrics", "")
	for labels, want := range map[string][5]int{
		`kind="receiver",step="files"`:   {10 * n, 9 * n, 0, 0, n},
		`kind="transform",step="filter"`: {9 * n, 7 * n, 0, 2 * n, 0},
		`kind="reducer",step="sum"`:      {7 * n, 6 * n, 0, 0, n},
		`kind="sink",step="files#2"`:     {rows, rows, 0, 0, 0},
	} {
		for i, part := range []string{"in_total", "used_total", "waiting", "filtered_total", "dead"} {
			wantText(t, metrics, fmt.Sprintf("weir_step_records_%s{job_name=\"demo\",%s} %d\n", part, labels, want[i]))
		}
	}
	j.wantLetters(2 * n)
	j.wantState(fmt.Sprintf(`{"key":"a","sum":%d}`, 6*n))
}

// mended makes balancedJob understand the word in its records.
var mended = strings.Replace(balancedJob, "  - sum:", "  - set:\n      n: 'n == \"ten\" ? 10 : n'\n  - sum:", 1)

func TestReplayCountsEachLetterOnceThoughItIsKilled(t *testing.T) {
	testserver.Long(t, "is a long run of kills")
	t.Parallel()
	const n = 2000
	j := newJob(t, balancedJob)
	j.write("in/1", tens(n))
	j.drain().exits(3)
	j.write("in/2", tens(1)) // which a replay must not read
	j.weir("dead", "--replay").exits(3, "Replayed 4,000 dead letters; 4,000 are left.")
	j.write("job.yaml", mended)

	before, after := fmt.Sprintf(`{"key":"a","sum":%d}`, 6*n), fmt.Sprintf(`{"key":"a","sum":%d}`, 16*n)
	for nth := 1; nth <= 3; nth++ {
		for _, aim := range []string{logCommitting, logCommitted} {
			j.command("dead", "--replay", "--log-level=debug").killOnLog(aim, nth).wait()
			j.wantState(map[int64]string{2 * n: before, n: after}[j.status().DeadLetters])
		}
	}
	j.weir("dead", "--replay").exits(3, "2,000 are left.")
	j.wantState(after)
	wantRows(t, applied(t, strings.Join(j.parts("out"), ""), "key"), after)
}

func TestReplayReachesARunningJob(t *testing.T) {
	t.Parallel()
	j := newJob(t, balancedJob)
	j.write("in/1", `{"keep":true,"key":"a","n":"ten"}`+"\n")
	j.drain().exits(3)
	j.write("job.yaml", mended)
	p := j.run()
	j.weir("dead", "--replay").exits(0, "Replayed 1 dead letter; none is left.")
	p.kill()
	j.weir("dead", "--replay").exits(0, "no dead letters")
	j.wantState(`{"key":"a","sum":10}`)
}

func TestAnyNodeAnswersForAJobAndOneReportsIt(t *testing.T) {
	t.Parallel()
	f := newFleet(t, balancedJob)
	f.write("in/1", tens(3))
	first := f.startOne()
	f.addGuest().start()
	f.awaitMembers()
	first.weir("submit", "job.yaml").exits(0)
	f.awaitJob("demo", "through its input", func(info control.JobInfo) bool { return info.Run.Read == 30 && info.Run.Written > 0 })
	answersEverywhere := func(state string, sum, letters int) {
		t.Helper()
		row := fmt.Sprintf(`{"key":"a","sum":%d}`, sum)
		for _, m := range f.members {
			url := m.url() + "/api/jobs/demo"
			wantText(t, fetched(t, url+"/results", f.token), row)
			wantRows(t, lines(m.weir("state", "demo", "a").output()), row)
			if got := decode[[]letter](t, fetched(t, url+"/dead/recent?skip=1", f.token))[0]; len(got) != letters-1 {
				t.Errorf("%s lists %v", m.name, got)
			}
			if status, answer := fetch(t, "GET", url+"/results?step=sun", f.token, ""); status != http.StatusBadRequest {
				t.Errorf("a misspelt step gave %d %s", status, answer)
			}
		}
		f.await(func(context.Context) error {
			all := fetched(t, f.members[0].url()+"/metrics", "") + fetched(t, f.members[1].url()+"/metrics", "")
			if got := strings.Count(all, "weir_job_dead_letters{"); got != 1 {
				return fmt.Errorf("%d nodes report the job", got)
			}
			return holds(all, fmt.Sprintf("weir_job_state{job_name=\"demo\",state=%q} 1\n", state), fmt.Sprintf("weir_job_dead_letters{job_name=\"demo\"} %d\n", letters))
		})
	}
	answersEverywhere("running", 18, 6)
	worker := f.worker()
	f.await(func(context.Context) error {
		return holds(fetched(t, worker.url()+"/api/jobs/demo/history", f.token), `"batches":[{`)
	})
	worker.weir("dead", "demo", "--replay").exits(3, "Replayed 6 dead letters; 6 are left.")

	// A stopped job gets a run of its own, and what was read of it before is then out of date.
	f.write("job.yaml", mended)
	first.weir("submit", "job.yaml", "--drain", "--wait").exits(0)
	answersEverywhere("finished", 18, 6)
	f.write("in/2", tens(1))
	worker.weir("dead", "demo", "--replay").exits(3, "Replayed 6 dead letters; 3 are left.")
	answersEverywhere("stopped", 48, 3)
	wantText(t, fetched(t, worker.url()+"/api/jobs/demo/history", f.token), `"batches":[]`)
	if sessionFrom(t, worker.weir("dashboard").output()) == "" {
		t.Error("a node's new address does not open its dashboard")
	}
}

func TestAnswerTooLargeForAMessageComesFromTheCommit(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "batch: 50ms\nsteps: [{files: {path: in, format: json}}, {last: {of: text, by: key, over: all}}, {files: out}]")
	text := strings.Repeat("x", 9<<20)
	f.write("in/1", `{"key":"a","text":"`+text+`"}`+"\n")
	first := f.startOne()
	f.addGuest().start()
	f.awaitMembers()
	first.weir("submit", "job.yaml").exits(0)
	f.awaitJob("demo", "through its input", func(info control.JobInfo) bool { return info.Run.Read == 1 })
	for _, path := range []string{"results", "state?key=a"} {
		if !strings.Contains(fetched(t, f.worker().url()+"/api/jobs/demo/"+path, f.token), text) {
			t.Errorf("%s lacks the row", path)
		}
	}
}
