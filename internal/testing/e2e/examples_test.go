package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/testserver"
)

const examplesDir = "../../../examples"

// Every folder of examples needs an entry here. The results were worked out from the input, without weir.
var examples = map[string]func(t *testing.T, j *job){
	"netcat": testNetcat,
	"redis":  testRedisExample,
	"hbase":  testHBaseExample,
	"calls":  testCalls,
	"submit": testSubmit,
	"wordcount": func(t *testing.T, j *job) {
		want := []string{"(the,34)", "(a,23)", "(is,12)", "(of,10)", "(and,8)", "(to,8)", "(river,7)", "(it,6)", "(notch,5)", "(that,5)"}
		for _, cores := range []string{"1", "2", "5"} {
			wantText(t, j.once("--cores", cores).output(), "-\n"+asFile(want)+"\n")
		}
		fromFiles(nil, want...)(t, j)
	},
	"running-count": fromFiles(nil,
		"(the,5)", "(river,3)", "(rain,2)", "(on,1)", "(hills,1)", "(in,1)", "(rises,1)", "(weir,1)", "(holds,1)"),
	"sliding-count": fromFiles([]string{"word", "window_end"}, slices.Concat(
		slides("rain", 1, 10, 10), slides("rain", 3, 20, 20), slides("rain", 4, 30, 600), slides("rain", 3, 610, 610), slides("rain", 1, 620, 620),
		slides("flood", 1, 30, 30), slides("flood", 2, 40, 620), slides("flood", 1, 630, 630))...),
	"access-log": fromFiles([]string{"window_start", "page"},
		`{"window_start":"2025-03-01T09:00:00Z","rank":1,"page":"/docs","views":3}`,
		`{"window_start":"2025-03-01T09:00:00Z","rank":2,"page":"/","views":2}`,
		`{"window_start":"2025-03-01T09:00:00Z","requests":8,"errors":1,"error_rate":0.125}`,
		`{"window_start":"2025-03-01T10:00:00Z","rank":1,"page":"/pricing","views":2}`,
		`{"window_start":"2025-03-01T10:00:00Z","rank":2,"page":"/","views":1}`,
		`{"window_start":"2025-03-01T10:00:00Z","requests":6,"errors":2,"error_rate":0.333}`),
	// Order 104 is paid at the last moment, and 103 a second too late.
	"unpaid-orders": fromFiles([]string{"order"},
		`{"order":102,"customer":"bo","amount":250.00,"placed":"2025-03-01T09:02:00Z"}`,
		`{"order":103,"customer":"cyd","amount":42.50,"placed":"2025-03-01T09:05:00Z"}`,
		`{"order":105,"customer":"ada","amount":64.00,"placed":"2025-03-01T09:30:00Z"}`),
	"sessions": fromFiles([]string{"user", "window_start"},
		`{"user":"ada","window_start":"2025-03-01T09:00:00Z","minutes":50,"clicks":4,"entry":"/","exit":"/checkout"}`,
		`{"user":"bo","window_start":"2025-03-01T09:10:00Z","minutes":0,"clicks":1,"entry":"/pricing","exit":"/pricing"}`,
		`{"user":"bo","window_start":"2025-03-01T11:00:00Z","minutes":12,"clicks":2,"entry":"/","exit":"/docs"}`,
		`{"user":"cyd","window_start":"2025-03-01T11:15:00Z","minutes":0,"clicks":1,"entry":"/blog","exit":"/blog"}`),
	"changes": fromFiles([]string{"id"},
		`{"id":1,"name":"Ada","plan":"pro"}`, `{"id":3,"name":"Cydney","plan":null}`, `{"id":4,"name":"Dee","plan":"free"}`),
}

// testedElsewhere has the file that tests each example that is more than a job file.
var testedElsewhere = map[string]string{
	"demo":           "dashboard_test.go",
	"hive":           "hive_test.go",
	"kafka":          "kafka_test.go",
	"embedded":       filepath.Join(examplesDir, "embedded/main_test.go"),
	"plugins/weir":   filepath.Join(examplesDir, "plugins/weir/main_test.go"),
	"plugins/custom": "plugins_test.go", "plugins/java": "plugins_test.go", "plugins/python": "plugins_test.go",
}

func TestExamples(t *testing.T) {
	t.Parallel()
	readme, err := os.ReadFile(filepath.Join(examplesDir, "README.md"))
	must(t, err)
	var names []string
	for _, parent := range []string{"", "plugins/"} {
		entries, err := os.ReadDir(filepath.Join(examplesDir, parent))
		must(t, err)
		for _, entry := range entries {
			if entry.IsDir() && entry.Name() != "plugins" {
				names = append(names, parent+entry.Name())
			}
		}
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantText(t, string(readme), "]("+name+"/")
			if test := examples[name]; test != nil {
				test(t, copyExample(t, name))
			} else if _, err := os.Stat(testedElsewhere[name]); err != nil {
				t.Fatal("this example has no test")
			}
		})
	}
}

// copyExample leaves out the state of any run in the example's own folder.
func copyExample(t *testing.T, name string) *job {
	j := newJob(t, "", "TEXTS=", "LOGS=")
	must(t, os.Remove(j.path("job.yaml")))
	must(t, os.CopyFS(j.dir, os.DirFS(filepath.Join(examplesDir, name))))
	must(t, os.RemoveAll(j.path(".weir")))
	return j
}

// fromFiles tests an example that has its input beside it: as a batch job, and then with the input arriving in thirds,
// with a kill after the first and a drain after each of the others. The identity is nil for one that ends in print.
func fromFiles(identity []string, want ...string) func(t *testing.T, j *job) {
	return func(t *testing.T, j *job) {
		table := func(output string) []string {
			if identity == nil {
				return appliedPrint(output)
			}
			return applied(t, output, identity...)
		}
		whole := j.once().output()
		wantRows(t, table(whole), want...)
		if identity != nil {
			wantRows(t, lines(whole), want...)
		}

		inputs := map[string][]string{}
		for _, path := range j.files() {
			if name := strings.TrimPrefix(path, "demo/"); filepath.Ext(name) != ".yaml" && filepath.Ext(name) != ".go" {
				inputs[name] = slices.Collect(strings.Lines(j.read(name)))
				j.write(name, "")
			}
		}
		feedThird := func(third int) (records int) {
			for name, all := range inputs {
				part := all[(len(all)*third+2)/3 : (len(all)*(third+1)+2)/3]
				j.append(name, strings.Join(part, ""))
				records += len(part)
			}
			return records
		}
		p := j.run()
		j.awaitRead(p, feedThird(0))
		feedThird(1)
		p.kill()
		output := wholeLines(p.stdout.String()) + j.drain().output()
		feedThird(2)
		wantRows(t, table(output+j.drain().output()), want...)
	}
}

// slides spells a word's rows for the windows that end from first to last seconds after nine o'clock.
func slides(word string, count, first, last int) (rows []string) {
	for second := first; second <= last; second += 10 {
		end := time.Date(2025, 3, 1, 9, 0, second, 0, time.UTC)
		rows = append(rows, fmt.Sprintf(`{"word":%q,"count":%d,"window_start":%q,"window_end":%q}`,
			word, count, end.Add(-10*time.Minute).Format(time.RFC3339), end.Format(time.RFC3339)))
	}
	return rows
}

func testNetcat(t *testing.T, j *job) {
	const heading = `^-{43}\nTime: \d{10}000 ms\n-{43}\n`
	port := freePort(t)
	source := serve(t, port)
	j.env = append(j.env, "PORT="+port)
	p := j.run()
	send(t, source.accept(), "hello world\n")
	p.awaitOutput("(hello,1)\n", "(world,1)\n")
	wantMatch(t, p.stdout.String(), heading+`(\(hello,1\)\n\(world,1\)|\(world,1\)\n\(hello,1\))\n`)
	p.kill()

	// Each batch is counted afresh.
	p = j.run()
	send(t, source.accept(), "hello hello\n")
	p.awaitOutput("(hello,2)\n")
	wantMatch(t, p.stdout.String(), heading+`\(hello,2\)\n`)
}

func testSubmit(t *testing.T, j *job) {
	testserver.Long(t, "compiles Java")
	needs(t, "javac")
	j.env = append(j.env, "WEIR_TOKEN=a-token-for-the-node-of-this-test")
	j.startNode("node")
	j.write("job.yaml", wordTotals)
	j.write("in/a.txt", "up down up\n")
	java := exec.CommandContext(t.Context(), "java", "Submit.java", "job.yaml")
	java.Dir, java.Env = j.dir, slices.Concat(os.Environ(), j.env, []string{"WEIR_SERVER=" + strings.TrimSpace(j.read("node/address"))})
	output, err := java.Output()
	must(t, err)
	wantRows(t, lines(string(output)), total("up", 2), total("down", 1))
}

func testCalls(t *testing.T, _ *job) {
	withEachSearchServer(t, func(t *testing.T, x index) {
		port := freePort(t)
		source, j := serve(t, port), copyExample(t, "calls")
		j.env = slices.Concat(j.env, x.env(), []string{"PORT=" + port})
		feed := func(toSecond, toThird string) {
			sendAll(t, source.accept(), `{"host":"10.0.0.1","remote":"10.0.0.2","callTimes":`+toSecond+"}\n"+
				`{"host":"10.0.0.1","remote":"10.0.0.3","callTimes":`+toThird+"}\n")
		}
		began := time.Now().Truncate(time.Minute).Unix()
		// A minute may end during the test, so the documents of each pair are added up.
		wantTotals := func(toSecond, toThird int) {
			t.Helper()
			type call struct {
				HostIP, RemoteIP string
				CallTimes        int
				Time             int64
			}
			documents, totals, seen := asFile(x.documents()), map[string]int{}, map[call]bool{}
			for _, c := range decode[call](t, documents) {
				totals[c.HostIP+" "+c.RemoteIP] += c.CallTimes
				if c.CallTimes = 0; seen[c] || c.Time%60 != 0 || c.Time < began || c.Time > time.Now().Unix() {
					t.Fatalf("want one document for each pair and minute, got:\n%s", documents)
				}
				seen[c] = true
			}
			if len(totals) != 2 || totals["10.0.0.1 10.0.0.2"] != toSecond || totals["10.0.0.1 10.0.0.3"] != toThird {
				t.Fatalf("want totals of %d and %d, got:\n%s", toSecond, toThird, documents)
			}
			wantMatch(t, documents, `^\{"hostIp":"[\d.]+","remoteIp":"[\d.]+","callTimes":\d+,"time":\d+\}$`)
		}

		p := j.drain()
		feed(`"3"`, "5")
		p.exits(0)
		wantTotals(3, 5)

		p = j.run()
		feed("10", `"20"`)
		// The job connects again. That is taken here, or the next run's connection would wait behind it.
		source.accept()
		p.kill()

		p = j.drain()
		feed("100", "200")
		p.exits(0)
		wantTotals(113, 225)
	})
}
