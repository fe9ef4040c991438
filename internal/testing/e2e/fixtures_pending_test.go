//go:build unix

package e2e

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/testing/conformance/fakehbase"
)

// A letter comes from each place: the receiver, a stateless step, a reducer in a fork, and a step after a reducer.
var lettersFixture = fixture{"letters", `
steps:
  - stdin: {format: csv, columns: [k, v], separator: ","}
  - filter: 'k != "odd" || v + 1 > 0'
  - fork:
      sums: [sum: {of: v, by: k, over: all}, files: out/sums]
      counts: [count: {by: k, over: all}, set: {next: 'k == "b" ? count * k : count + 1'}, files: out/counts]
`, func(_ *testing.T, j *job) {
	j.drainText("a,1\nb,2\na;4\nodd,x\na,x\n").exits(3)
	j.write("letters.jsonl", j.weir("dead").output())
	j.weir("backup", "backup").exits(0)
}}

func TestDeadLettersOfAReleaseAreListedAndReplayed(t *testing.T) {
	mend := strings.NewReplacer(
		`separator: ","`, `separator: ";"`,
		"v + 1 > 0", "v != null",
		"[sum:", `[set: {v: 'v == "x" ? 10 : v'}, sum:`,
		"count * k", "count + 1",
	)
	eachFixture(t, lettersFixture, func(t *testing.T, archive string) {
		fromFolderAndBackup(t, archive, func(t *testing.T, j *job, restore []string) {
			if restore != nil {
				j.drain(restore...).exits(0)
			}
			j.wantLetters(4)
			wantRows(t, lines(j.weir("dead").output()), lines(j.read("letters.jsonl"))...)

			j.write("job.yaml", mend.Replace(j.read("job.yaml")))
			j.weir("dead", "--replay").exits(0)
			j.wantLetters(0)
			wantRows(t, standingRows(t, j, "sums"), `{"k":"a","sum":15}`, `{"k":"b","sum":2}`, `{"k":"odd","sum":10}`)
			wantRows(t, standingRows(t, j, "counts"),
				`{"k":"a","count":3,"next":4}`, `{"k":"b","count":1,"next":2}`, `{"k":"odd","count":1,"next":2}`)
		})
	})
}

// The server and the table are down, and the file is still open, when the release is killed. The table's key is not its
// rows' identity, so it has a reducer of its own.
var undeliveredFixture = fixture{"undelivered", `
batch: 50ms
steps:
  - stdin
  - split
  - fork:
      log: [socket: {connect: '${SERVER}', id: server}]
      file: [files: {path: out, roll: 1h}]
      table:
        - count: {by: word, over: all}
        - set: {name: upper(word)}
        - hbase: {url: '${GATEWAY}', table: totals, key: name, id: table}
`, func(t *testing.T, j *job) {
	j.env = append(j.env, "SERVER=127.0.0.1:"+freePort(t), "GATEWAY=http://127.0.0.1:"+freePort(t))
	p := j.command("run")
	input, err := p.cmd.StdinPipe()
	must(t, err)
	p.start().awaitLog(logRunning)
	for i, line := range []string{"a b\n", "a c\n"} {
		send(t, input, line)
		j.awaitStatus(p, "the line", func(s status.Status) bool { return s.Run.Read > int64(i) })
		j.awaitBatches(p, 2)
	}
	p.kill()
	j.weir("backup", "backup").exits(0)
}}

func TestOutputOfAReleaseIsDelivered(t *testing.T) {
	eachFixture(t, undeliveredFixture, func(t *testing.T, archive string) {
		fromFolderAndBackup(t, archive, func(t *testing.T, j *job, restore []string) {
			if finished := j.parts("out"); len(finished) > 0 {
				t.Fatalf("the release has delivered %q", finished)
			}
			server, gateway := serve(t, "0"), fakehbase.Start(t, fakehbase.Limits{})
			j.env = append(j.env, "SERVER="+server.Addr().String(), "GATEWAY="+gateway.URL)
			p := j.drainText("c d\n", restore...)
			conn := server.accept()
			received, err := io.ReadAll(conn)
			must(t, err)
			must(t, conn.Close())
			p.exits(0)

			var want string
			for _, word := range "abaccd" {
				want += fmt.Sprintf(`{"word":"%c"}`+"\n", word)
			}
			wantRows(t, lines(strings.Join(j.parts("out"), "")), lines(want)...)
			wantRows(t, hbaseTotals(gateway.Cells("totals")), "A=2", "B=1", "C=2", "D=1")
			wantRows(t, lines(string(received)), lines(want)...)
		})
	})
}

// The release is killed before its batch ends. An earlier run has committed other input.
var spoolFixture = fixture{"spool", `
batch: 1h
steps:
  - http: 0
  - union: [socket: {listen: 0, format: csv}]
  - count: {by: line, over: all}
  - stdout
`, func(t *testing.T, j *job) {
	receive := func(body, table string) {
		p := j.run()
		p.postTo(body)
		sendAll(t, dial(t, p.portOf("union/socket")), table)
		p.kill()
	}
	receive("a\n", "line\nb\n")
	j.drain().exits(0)
	receive("a\nc\n", "n,line\n1,b\n2,d\n")
}}

func TestSpoolOfAReleaseIsReadOnce(t *testing.T) {
	row := func(line string, count int) string { return fmt.Sprintf(`{"line":%q,"count":%d}`, line, count) }
	eachFixture(t, spoolFixture, func(t *testing.T, archive string) {
		j := unpacked(t, archive)
		j.wantState(row("a", 1), row("b", 1))
		want := []string{row("a", 2), row("b", 2), row("c", 1), row("d", 1)}
		wantRows(t, applied(t, j.drain().output(), "line"), want...)
		wantRows(t, lines(j.drain().output()))
		j.wantState(want...)
	})
}
