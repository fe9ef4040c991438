package e2e

import (
	"fmt"
	"io"
	"net"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/testing/testserver"
)

// limited starts the process under one option of ulimit.
func (p *process) limited(option string, value int) *process {
	return p.under("sh", "-c", fmt.Sprintf(`ulimit %s %d && exec "$0" "$@"`, option, value)).start()
}

// capped starts the process with at most that many mebibytes, unless the race detector needs far more for itself.
func (p *process) capped(mebibytes int) *process {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return p.start()
	}
	p.cmd.Env = append(p.cmd.Env, usualCollector)
	return p.limited("-d", mebibytes<<10)
}

func TestPastEachLimitComesAClearRefusalInLittleMemory(t *testing.T) {
	testserver.Long(t, "floods weir")
	t.Parallel()
	const records, huge = "files: {path: in, format: json}, ", 600 << 20
	nested := func(depth int) string {
		return `{"a":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}\n"
	}
	for name, c := range map[string]struct {
		steps, input string
		// grow names a file that is padded to be huge.
		grow string
		code int
		says string
	}{
		"record size":           {steps: "files: in", input: strings.Repeat("a", 8<<10), grow: "in/input", code: 3, says: "max_record"},
		"record size, as json":  {steps: records + "select: a", input: `{"a":"`, grow: "in/input", code: 3, says: "max_record"},
		"record size, as csv":   {steps: "files: {path: in, format: csv}", input: "a,b\n1,2\n3,\"", grow: "in/input", code: 3, says: "max_record"},
		"greatest max_record":   {steps: "files: {path: in, max_record: 2GiB}", code: 2, says: "1GiB"},
		"nesting":               {steps: records + "select: a", input: nested(1000) + nested(4_000_000), code: 3, says: "levels"},
		"job file size":         {steps: "files: in", grow: "job.yaml", code: 2, says: "256 KiB"},
		"job file nesting":      {steps: strings.Repeat("[", 100_000), code: 2, says: "levels deep"},
		"expression size":       {steps: "files: in, filter: " + strings.Repeat("a+", 40_000) + "a", code: 2, says: "65536"},
		"expression nesting":    {steps: "files: in, filter: " + strings.Repeat("abs(", 600) + "a" + strings.Repeat(")", 600), code: 2, says: "500"},
		"text of an expression": {steps: `files: in, filter: 'len(replace(line, "x", line)) > 0'`, input: strings.Repeat("x", 1<<20), code: 3, says: "256 MiB"},
		"windows of a record":   {steps: "files: in, count: {over: 365d, every: 1s}", code: 2, says: "every"},
		"length of a window":    {steps: "files: in, count: {over: 4000d}", code: 2, says: "10 years"},
		"event time":            {steps: records + "time: at, count: {over: 1m}", input: `{"at":"1700-01-01T00:00:00Z"}`, code: 3, says: "earliest time"},
		"rows of a join key": {
			steps: "files: in, join: {with: [files: job.yaml], by: line, over: all, max_rows: 1000}",
			input: strings.Repeat("a\n", 5000), code: 3, says: "max_rows",
		},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t, "steps: ["+c.steps+", stdout]\n")
			j.write("in/input", c.input)
			if c.grow != "" {
				must(t, os.Truncate(j.path(c.grow), huge))
			}
			p := j.command("run", "--once", "--cores=2").capped(512).exits(c.code, c.says)
			if size := len(p.stderr.String()); size > 4<<10 {
				t.Errorf("the refusal is %d bytes long", size)
			}
		})
	}
}

func TestKeyMayBeAsLongAsARecord(t *testing.T) {
	t.Parallel()
	j := newJob(t, "steps: [files: in, count: {by: line, over: all}, set: {end: 'line[-1:]'}, select: [end, count], stdout]")
	var output string
	for _, ends := range [][]string{{"a", "b"}, {"a"}} {
		for _, end := range ends {
			j.append("in/log", strings.Repeat("x", 16<<20-2)+end+"\n")
		}
		output += j.command("run", "--drain", "--cores=2").capped(1024).output()
	}
	wantRows(t, applied(t, output, "end"), `{"end":"a","count":2}`, `{"end":"b","count":1}`)
}

func TestTooFewFileHandlesGiveAClearErrorOrTheRightAnswer(t *testing.T) {
	t.Parallel()
	j := newJob(t, wordTotals)
	j.write("in/1", "a b a\n")
	for handles := 12; ; handles += 2 {
		p := j.command("run", "--drain").limited("-n", handles)
		if p.wait() == 0 {
			wantRows(t, applied(t, p.output(), "word"), total("a", 2), total("b", 1))
			return
		}
		if p.exits(1, "ulimit -n"); handles > 64 {
			t.Fatalf("%d handles are not enough for %s", handles, p)
		}
	}
}

func TestSendersCannotTakeTheFileHandlesThatCommitsNeed(t *testing.T) {
	t.Parallel()
	const handles = 128
	port := freePort(t)
	j := newJob(t, "batch: 50ms\nsteps: [socket: {listen: "+port+"}, count: {over: all}, stdout]")
	p := j.command("run").limited("-n", handles)
	p.awaitLog(logRunning, "listening", "ulimit -n")
	first := dial(t, port)
	for range 2 * handles {
		// One that is refused may be reset before the dial returns.
		if conn, err := net.Dial("tcp", "127.0.0.1:"+port); err == nil {
			defer conn.Close()
		}
	}
	p.awaitLog("refused a connection")
	// This much starts a new file of the spool.
	const count = 100_000
	_, err := io.WriteString(first, strings.Repeat(strings.Repeat("x", 99)+"\n", count))
	must(t, err)
	j.awaitStatus(p, "every record", func(s status.Status) bool { return s.Run.Read == count })
	p.awaitOutput(fmt.Sprintf(`{"count":%d}`, count))
	if strings.Contains(p.stderr.String(), "too many open files") {
		t.Errorf("handles ran out in %s", p)
	}
}
