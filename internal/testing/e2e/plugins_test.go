//go:build unix

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/testserver"
)

const module = "github.com/weir/weir"

func goCommand(t testing.TB, dir string, args ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "go", args...)
	command.Dir, command.Env = dir, append(os.Environ(), "GOPROXY=off", "GOWORK=off")
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("go %v: %v\n%s", args, err, output)
	}
}

// manual is the actor of docs/plugins.md, built in a module of its own.
type manual struct{ job, plugins, binary string }

func followTheManual(t *testing.T) manual {
	page, err := os.ReadFile("../../../docs/plugins.md")
	must(t, err)
	blocks := regexp.MustCompile("(?ms)^```(?:go|yml)\n(.*?)^```").FindAllStringSubmatch(string(page), -1)
	source, yaml, imports, test := blocks[0][1], blocks[1][1], blocks[2][1], blocks[3][1]
	compiledIn := strings.NewReplacer("plugin.Serve()", "cli.Main()", "package main\n", "package main\n"+imports).Replace(source)
	if n := strings.Count(compiledIn, "\n"); n >= 40 {
		t.Errorf("the actor has %d lines", n)
	}
	checkout, err := filepath.Abs("../../..")
	must(t, err)
	sums, err := os.ReadFile("../../../go.sum")
	must(t, err)
	j := newJob(t, "")
	// These are the requirements that `go get` would add, given a network.
	requirements, err := os.ReadFile("../../../go.mod")
	must(t, err)
	j.write("go.mod", strings.Replace(string(requirements), module, "total", 1)+
		fmt.Sprintf("require %s v0.0.0\nreplace %[1]s => %q\n", module, checkout))
	j.write("go.sum", string(sums))
	j.write("main.go", source)
	j.write("main_test.go", `package main; import ("testing"; "time"; "`+module+`/plugin/plugintest")`+"\n"+test)
	goCommand(t, j.dir, "build", "-o", "plugins/", ".")
	goCommand(t, j.dir, "test", "-vet=off")
	j.write("main.go", compiledIn)
	goCommand(t, j.dir, "build", "-o", "weir", ".")
	return manual{yaml, j.path("plugins"), j.path("weir")}
}

// ledger feeds a job, and knows its totals.
type ledger struct {
	*job
	files           int
	records, totals [300]int
}

func (l *ledger) feed() {
	var text strings.Builder
	for i := range 20_000 {
		user, amount := (i*7+l.files)%len(l.totals), i%91
		l.records[user], l.totals[user] = l.records[user]+1, l.totals[user]+amount
		fmt.Fprintf(&text, `{"user":%d,"amount":%d}`+"\n", user, amount)
	}
	l.files++
	l.write(fmt.Sprint("in/", l.files), fmt.Sprintf(`{"file":%d,"user":0,"amount":"some"}`+"\n", l.files)+text.String())
}

// await waits for the exact totals, and one dead letter for each file.
func (l *ledger) await(p *process, weir func(args ...string) *process) {
	l.t.Helper()
	var want []string
	for user, total := range l.totals {
		want = append(want, fmt.Sprintf(`{"user":%d,"records":%d,"total":%d}`, user, l.records[user], total))
	}
	slices.Sort(want)
	p.await(func() error {
		state := weir("state", "job.yaml")
		state.wait()
		if got := slices.Sorted(slices.Values(lines(state.stdout.String()))); !slices.Equal(got, want) {
			return fmt.Errorf("want totals such as %s from %s", want[0], state)
		}
		return nil
	})
	letters := weir("dead", "job.yaml").output()
	if wantText(l.t, letters, `/in/1:1"`, `{"file":1,"user":0,"amount":"some"}`); len(lines(letters)) != l.files {
		l.t.Errorf("want %d dead letters, got:\n%s", l.files, excerpt(letters))
	}
}

// children returns the running copies of a program that a process has started.
func children(t *testing.T, p *process) (ids []int) {
	listed, err := exec.CommandContext(t.Context(), "ps", "-A", "-o", "ppid=", "-o", "pid=").Output()
	must(t, err)
	for _, line := range lines(string(listed)) {
		if words := strings.Fields(line); words[0] == strconv.Itoa(p.cmd.Process.Pid) {
			id, _ := strconv.Atoi(words[1])
			ids = append(ids, id)
		}
	}
	return ids
}

func TestTheManualsActorStaysExact(t *testing.T) {
	testserver.Long(t, "builds weir in a module of its own")
	t.Parallel()
	m := followTheManual(t)
	for _, form := range []string{"compiled in", "program"} {
		start := func(t *testing.T, yaml string) (*ledger, func(args ...string) *process) {
			t.Parallel()
			l := &ledger{job: newJob(t, yaml, "WEIR_TOKEN=a-token-for-this-test-alone")}
			if form == "program" {
				must(t, os.Symlink(m.plugins, l.path("plugins")))
			}
			return l, func(args ...string) *process {
				p := newProcess(t, l.dir, l.env, args...)
				if form == "compiled in" {
					p.cmd.Path = m.binary
				}
				return p.start()
			}
		}
		t.Run(form+" through kills", func(t *testing.T) {
			l, weir := start(t, m.job)
			wantText(t, weir("steps", "total").output(), "The field to add up.")
			for range 3 {
				l.feed()
				p := weir("run", "job.yaml", "--cores", "2")
				p.awaitLog(logRunning)
				l.await(p, weir)
				l.feed()
				if form == "program" {
					must(t, syscall.Kill(children(t, p)[0], syscall.SIGKILL))
					l.feed()
					p.awaitLog("ended from outside")
					l.await(p, weir)
					l.feed()
				}
				orphans := children(t, p)
				p.kill()
				for _, id := range orphans {
					awaitGone(t, id)
				}
			}
			p := weir("run", "job.yaml", "--cores", "3")
			l.await(p, weir)
		})
		t.Run(form+" through moves", func(t *testing.T) {
			l, weir := start(t, m.job)
			address := natsAddress(t)
			first := weir("node", "--name", "a", "--listen", address, "--http", "127.0.0.1:0")
			first.awaitLog("msg=listening")
			weir("submit", "job.yaml").exits(0)
			l.feed()
			l.await(first, weir)
			second := weir("node", "--name", "b", "--nats", "nats://"+address, "--http", "127.0.0.1:0", "--data", "b")
			first.await(func() error {
				type node struct {
					KeyGroups int `json:"key_groups"`
				}
				if nodes := decode[node](t, weir("nodes", "--json").output()); len(nodes) < 2 || nodes[0].KeyGroups*nodes[1].KeyGroups == 0 {
					return fmt.Errorf("the keys are not shared: %v", nodes)
				}
				return nil
			})
			l.feed()
			l.await(second, weir)
			l.feed()
			second.kill()
			l.feed()
			first.await(func() error {
				_, since, _ := strings.Cut(first.stderr.String(), "live=a,b")
				return holds(since, "live=a\n")
			})
			l.await(first, weir)
		})
	}
}

func awaitGone(t *testing.T, id int) {
	t.Helper()
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		// Whoever inherits the process may never collect it.
		state, _ := exec.CommandContext(t.Context(), "ps", "-o", "stat=", "-p", strconv.Itoa(id)).Output()
		if len(state) == 0 || strings.Contains(string(state), "Z") {
			return
		}
		if time.Since(began) > patience {
			t.Fatalf("the plugin %d has outlived weir", id)
		}
	}
}

func TestThePythonExample(t *testing.T) {
	t.Parallel()
	needs(t, "python3")
	j := copyExample(t, "plugins/python")
	wantRows(t, lines(j.once().output()), `{"gauge":"mill","level":3.50,"mean":1.1}`)
	j.write("job.yaml", strings.Replace(j.read("job.yaml"), "by: gauge", "factor: 0.5", 1))
	j.weir("check").exits(2, "job.yaml:4", "factor: 0.5 would make")
}

func TestTheJavaExample(t *testing.T) {
	testserver.Long(t, "compiles Java")
	t.Parallel()
	needs(t, "javac")
	j := copyExample(t, "plugins/java")
	j.drain("--cores", "1").exits(0)
	j.append("rivers.csv", "Wales,Usk\nFrance,Lot-et-Rhône\n")
	wantRows(t, lines(j.drain("--cores", "1").output()), `{"country":"France","length":12,"longest":"Lot-et-Rhône"}`)
}

func TestTheCustomReceiverAndSink(t *testing.T) {
	t.Parallel()
	j := newJob(t, "")
	source := filepath.Join(examplesDir, "plugins/custom")
	yaml, err := os.ReadFile(filepath.Join(source, "job.yaml"))
	must(t, err)
	goCommand(t, source, "build", "-o", j.path("plugins/custom"))
	j.write("job.yaml", strings.Replace(string(yaml), "1000", "100", 1))
	j.drain().exits(0, "read 25 records")
	j.write("job.yaml", string(yaml))
	j.drain().exits(0, "read 143 records")
	wantText(t, j.read("cards/7.json"), `{"digit":7,"count":46}`)
}
