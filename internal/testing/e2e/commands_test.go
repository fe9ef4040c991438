package e2e

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/engine/status"
)

// files lists the files in the job's folder and its temporary folder.
func (j *job) files() (names []string) {
	must(j.t, fs.WalkDir(os.DirFS(filepath.Dir(j.dir)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return names
}

func wantMatch(t testing.TB, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Fatalf("nothing matches %s in:\n%s", pattern, text)
		}
	}
}

const sales = `
batch: 50ms
steps:
  - files: {path: in, format: json}
  - filter: city != "nowhere"
  - sum: {of: amount, by: city, over: all}
  - stdout
`

func TestExitCodes(t *testing.T) {
	t.Parallel()
	j := newJob(t, sales)
	j.write("in/1", `{"city":"Oslo","amount":1}`+"\n")
	wantRows(t, lines(j.once().exits(0, "read 1 record,").stdout.String()), `{"city":"Oslo","sum":1}`)
	wantRows(t, j.files(), "demo/job.yaml", "demo/in/1")

	j.write("in/2", "not JSON\n")
	wantRows(t, lines(j.once().exits(3, "1 dead letter").stdout.String()), `{"city":"Oslo","sum":1}`)
	j.drain().exits(3, "1 dead letter", "weir dead")
	j.drain().exits(0, "0 dead letters")

	must(t, os.RemoveAll(j.path("in")))
	j.once().exits(1, j.path("in")[len(j.dir):])

	j.once("--drain").exits(2, "drain")
	j.once("--no-such-flag").exits(2, "no-such-flag")
	j.once("--memory=1").exits(2, "16MiB")
	j.weir("rum").exits(2, "rum")
	newProcess(t, j.dir, j.env, "run").start().exits(2, "job file")
	newProcess(t, j.dir, j.env, "run", "missing.yaml").start().exits(2, "missing.yaml")
}

func TestExpressionsThatYAMLMisreadsAreShownQuoted(t *testing.T) {
	t.Parallel()
	for step, quoted := range map[string]string{
		"aggregate: {into: {p: quantile(ms, 0.99)}}": "'quantile(ms, 0.99)'",
		"filter: ! (a > 1)":                          "'! (a > 1)'",
		"filter: a ? b : c":                          "'a ? b : c'",
	} {
		j := newJob(t, "steps:\n  - stdin\n  - "+step+"\n  - print\n")
		j.once().exits(2, "job.yaml:3: ", quoted)
		j.weir("check").exits(2, "job.yaml:3: ", quoted)
	}
}

func TestJobWithNoSinkIsRefused(t *testing.T) {
	t.Parallel()
	newJob(t, "steps:\n  - stdin\n  - count\n").once().exits(2, "job.yaml:3: ", "sink")
}

func TestMisspelledFieldIsNamed(t *testing.T) {
	t.Parallel()
	misspelled := func(t *testing.T, format, field, content string) *job {
		j := newJob(t, "batch: 50ms\nsteps:\n  - files: {path: in, format: "+format+"}\n  - sum: {of: "+field+", over: all}\n  - stdout\n")
		j.write("in/calls", content)
		return j
	}
	const calls, nearest = `{"host":"a","callTimes":3}` + "\n", `did you mean "callTimes"`
	t.Run("in a batch job", func(t *testing.T) {
		p := misspelled(t, "json", "calltimes", calls).once().exits(2, "job.yaml:4: ", `"calltimes"`, nearest)
		wantRows(t, lines(p.stdout.String()))
	})
	t.Run("against a header", func(t *testing.T) {
		j := misspelled(t, "csv", "call_times", "host,callTimes\na,3\n")
		wantRows(t, lines(j.weir("run").exits(2, "job.yaml:4: ", `"call_times"`, nearest).stdout.String()))
		// The refusal has used up no input.
		j.write("job.yaml", strings.Replace(j.read("job.yaml"), "call_times", "callTimes", 1))
		wantRows(t, lines(j.drain().output()), `{"sum":3}`)
	})
	t.Run("while running", func(t *testing.T) {
		j := misspelled(t, "json", "calltimes", calls)
		p := j.run()
		p.awaitLog("WARN", "calltimes", "callTimes")
		wantText(t, j.weir("status").output(), `"calltimes"`, nearest)
		j.append("in/calls", `{"calltimes":1}`+"\n")
		j.awaitStatus(p, "no warning", func(s status.Status) bool { return len(s.Warnings) == 0 })
	})
}

func TestSecondStartIsRefusedAndADeadOwnerBlocksNothing(t *testing.T) {
	t.Parallel()
	j := newJob(t, wordTotals)
	j.write("in/1", "a\n")
	first := j.run()
	j.weir("run").exits(1, "already running", fmt.Sprint(first.cmd.Process.Pid))
	j.drain("--reset=all").exits(1, "already running")
	j.write("in/2", "a\n")
	first.awaitOutput(total("a", 2))
	first.kill()
	j.write("in/3", "a\n")
	j.run().awaitOutput(total("a", 3))
}

func TestStateDeadAndStatusAnswerRunningOrStopped(t *testing.T) {
	t.Parallel()
	j := newJob(t, sales)
	for _, verb := range []string{"state", "dead", "status"} {
		j.weir(verb).exits(1, "no saved state")
	}
	const refused = `{"city":"Rome","amount":"lots","unused":{"id":9007199254740993,"tags":["x"]}}`
	j.write("in/sales.json", asFile([]string{
		`{"city":"Oslo","amount":0.1}`, `{"city":"nowhere","amount":5}`, refused, `{"city":"Rome","amount":2}`, `{"city":}`,
		`{"city":"Oslo","amount":0.2}`,
	}))
	check := func(state string) {
		t.Helper()
		const oslo, rome = `{"city":"Oslo","sum":0.3}`, `{"city":"Rome","sum":2}`
		j.wantState(oslo, rome)
		wantRows(t, lines(j.weir("state", "Rome", "Paris").output()), rome)
		j.weir("state", "--step=sun").exits(2, `"sun"`, `"sum"`)

		letters := j.wantLetters(2)
		if string(letters[0].Record) != refused {
			letters[0], letters[1] = letters[1], letters[0]
		}
		wantRows(t, []string{string(letters[0].Record)}, refused)
		wantText(t, letters[0].Reason, "amount", "lots")
		wantMatch(t, string(letters[0].Origin), `sales\.json\D+3\b`)
		wantText(t, string(letters[1].Record), `{\"city\":}`)
		wantMatch(t, string(letters[1].Origin), `sales\.json\D+5\b`)

		wantMatch(t, j.weir("status").output(), "^demo is "+state, "Dead letters: 2", `^files +6 +0 +1 +5\b`, `^filter +5 +1 +0 +4\b`, `^sum +4 +0 +1 `)
		wantText(t, j.weir("check").output(), "valid", "kept")
	}
	p := j.run()
	j.awaitRead(p, 6)
	check("running")
	p.kill()
	check("stopped")
}

func TestBatchJobSavesItsDeadLetters(t *testing.T) {
	t.Parallel()
	j := newJob(t, sales)
	records := numbered(`{"city":"Oslo","amount":"none","id":%d}`, 1, 20)
	j.write("in/sales", asFile(records))
	_, file, _ := strings.Cut(j.once().exits(3, "20 dead letters").stderr.String(), "dead letters are in ")
	saved, err := os.ReadFile(strings.TrimSpace(file))
	must(t, err)
	var got []string
	for _, letter := range decode[letter](t, string(saved)) {
		got = append(got, string(letter.Record))
	}
	wantRows(t, got, records...)
	if left, _ := os.ReadDir(j.path("../tmp")); len(left) > 0 ||
		!strings.Contains(file, filepath.FromSlash("demo/.weir/demo.dead-")) {
		t.Errorf("the letters are in %s, and the temporary folder holds %v", file, left)
	}

	// A file stands where the data folder would be.
	must(t, os.RemoveAll(j.path(".weir")))
	j.write(".weir", "")
	j.once().exits(3, "cannot be saved", records[19])
}

func TestBatchJobDeletesWhatAKilledOneLeft(t *testing.T) {
	t.Parallel()
	port := freePort(t)
	source, j := serve(t, port), newJob(t, "steps: [socket: '127.0.0.1:"+port+"', stdout]")
	scratch := func() (folders []string) {
		folders, err := filepath.Glob(j.path("../tmp/.weir-once-*"))
		must(t, err)
		for _, folder := range folders {
			must(t, os.Chtimes(folder, time.Time{}, time.Now().Add(-time.Hour)))
		}
		return folders
	}
	runAnother := func() {
		p := j.once()
		must(t, source.accept().Close())
		p.exits(0)
	}
	p := j.once()
	send(t, source.accept(), "private\n")
	held := scratch()
	runAnother()
	wantRows(t, scratch(), held[0])
	p.kill()
	scratch()
	runAnother()
	wantRows(t, scratch())
}

func TestCheckHasNoSideEffects(t *testing.T) {
	t.Parallel()
	// The port is taken, so a check that listened there would fail.
	port := freePort(t)
	serve(t, port)
	j := newJob(t, "steps: [socket: {listen: "+port+"}, count: {over: all}, files: out]")
	wantText(t, j.weir("check").output(), "valid")
	entries, err := os.ReadDir(j.dir)
	if err != nil || len(entries) != 2 {
		t.Errorf("want only `in` and job.yaml, got %v, %v", entries, err)
	}
}

func TestEditsKeepStateOrAreRefusedUntilReset(t *testing.T) {
	t.Parallel()
	j := newJob(t, wordTotals)
	j.write("in/1", "a a B\n")
	j.drain("--cores=1").exits(0)

	edited := strings.NewReplacer("50ms", "70ms", "- split", "- split\n  - filter: word != \"x\"", "- stdout", "- stdout\n  - files: out").Replace(wordTotals)
	j.write("job.yaml", edited)
	wantMatch(t, j.weir("check").output(), `^kept +count\b`, `^new +files.*out`)
	j.write("in/2", "a x\n")
	wantRows(t, lines(j.drain("--cores=3").output()), total("a", 3))
	wantRows(t, applied(t, strings.Join(j.parts("out"), ""), "word"), total("a", 3), total("B", 1))

	j.write("job.yaml", strings.Replace(edited, "count: {by: word", "set: {key: lower(word)}\n  - count: {by: key", 1))
	j.write("in/3", "B\n")
	wantMatch(t, j.weir("check").exits(2, "--reset count").stdout.String(), `^orphaned +count\b`)
	j.weir("check", "--reset=count").exits(0)
	j.drain().exits(2, "--reset count")
	j.drain("--reset=cuont").exits(2, "cuont", `"count"`)

	// Neither the checks nor the refusals have changed anything.
	changed := j.read("job.yaml")
	j.write("job.yaml", edited)
	j.wantState(total("a", 3), total("B", 1))

	j.write("job.yaml", changed)
	j.drain("--reset=count").exits(0)
	j.wantState(`{"key":"b","count":1}`)
	j.drain("--reset=all").exits(0)
	j.wantState(`{"key":"a","count":3}`, `{"key":"b","count":2}`)
}

func TestJobFolderCanBeMoved(t *testing.T) {
	t.Parallel()
	j := newJob(t, "name: demo"+strings.Replace(wordTotals, "stdout", "files: out", 1))
	j.write("in/1", "a b\n")
	j.drain().exits(0)
	must(t, os.Rename(j.dir, j.dir+"-moved"))
	j.dir += "-moved"
	j.write("in/2", "a\n")
	j.drain().exits(0)
	wantRows(t, lines(strings.Join(j.parts("out"), "")), total("a", 1), total("b", 1), total("a", 2))
}

func TestResetOfDeadLettersKeepsResults(t *testing.T) {
	t.Parallel()
	j := newJob(t, wordTotals)
	j.write("in/1", "a\n\xFF\n")
	j.drain().exits(3)
	j.wantLetters(1)
	j.drain("--reset=dead-letters").exits(0)
	j.wantLetters(0)
	j.wantState(total("a", 1))
}

func TestStepsListsStepsAndOptions(t *testing.T) {
	t.Parallel()
	steps := func(args ...string) *process {
		return newProcess(t, t.TempDir(), nil, append([]string{"steps"}, args...)...).start()
	}
	wantMatch(t, steps().output(), `^socket +receiver +\S`, `^split +transform`, `^fork +structure`, `^join +reducer`, `^print +sink`, `^test_sum +reducer`)
	wantText(t, steps("files").output(), "settle", "roll")
	wantText(t, steps("test_remainder").output(), "divisor", "What n is divided by.")
	steps("cout").exits(2, `did you mean "count"`)
}

func TestVariablesStandForFlags(t *testing.T) {
	t.Parallel()
	j := newJob(t, strings.Replace(wordTotals, "files: in", "files: $INPUT", 1))
	j.write("in/1", "a\n")
	j.drain().exits(2, "job.yaml:4: ", "INPUT")

	j.env = append(j.env, "INPUT=in", "WEIR_DATA=elsewhere", "WEIR_DRAIN=true", "WEIR_LOG_LEVEL=debug")
	j.weir("run").exits(0, logCommitted)
	j.wantState(total("a", 1))
	j.weir("state", "--data=.weir").exits(1, "no saved state")
	j.weir("state", "--data", j.path("elsewhere")).exits(0)

	j.env = append(j.env, "WEIR_MEMORY=plenty")
	j.weir("run").exits(2, "WEIR_MEMORY")
	j.weir("run", "--memory=64MiB").exits(0)
}

func TestControlAddressNeedsItsToken(t *testing.T) {
	t.Parallel()
	j := newJob(t, wordTotals)
	p := j.run()
	const file = ".weir/demo/control.json"
	control := decode[struct{ URL, Token string }](t, j.read(file))[0]
	if !strings.HasPrefix(control.URL, "http://127.0.0.1:") {
		t.Fatalf("the control address is %s", control.URL)
	}
	for _, path := range []string{"", "/state", "/dead", "/saved"} {
		for token, want := range map[string]int{"": http.StatusUnauthorized, "wrong": http.StatusUnauthorized, control.Token: http.StatusOK} {
			request, err := http.NewRequest(http.MethodGet, control.URL+"/api/jobs/demo"+path, nil)
			must(t, err)
			if token != "" {
				request.Header.Set("Authorization", "Bearer "+token)
			}
			response, err := http.DefaultClient.Do(request)
			must(t, err)
			must(t, response.Body.Close())
			if response.StatusCode != want {
				t.Errorf("%s with token %q: %s, want %d", path, token, response.Status, want)
			}
		}
	}
	info, err := os.Stat(j.path(file))
	must(t, err)
	if runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
		t.Errorf("others can read the token: %v", info.Mode())
	}
	if strings.Contains(p.stderr.String(), control.Token) {
		t.Error("the token is in the log")
	}
}

func TestANewZoneDoesNotSplitTotalsWhoseKeysAreTimes(t *testing.T) {
	t.Parallel()
	steps := "steps:\n  - files: in\n  - set:\n      at: parse_time(line, \"unix\")\n  - count: {by: at, over: all}\n  - stdout\n"
	j := newJob(t, steps)
	j.write("in/1", "1700000000\n")
	j.drain().exits(0)
	j.write("in/2", "1700000000\n")
	j.write("job.yaml", "timezone: Asia/Tokyo\n"+steps)
	j.drain().exits(2, "`timezone` UTC")
	j.write("job.yaml", steps)
	j.drain().exits(0)
	j.wantState(`{"at":"2023-11-14T22:13:20Z","count":2}`)
}
