package e2e

import (
	"net"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/testing/testserver"
)

func TestOldFileIsReadOnceThoughTouched(t *testing.T) {
	t.Parallel()
	j := newJob(t, wordTotals)
	p := j.run()
	j.write("old", "a b a\n")
	lastYear := time.Now().AddDate(-1, 0, 0)
	must(t, os.Chtimes(j.path("old"), lastYear, lastYear))
	must(t, os.Rename(j.path("old"), j.path("in/old")))
	p.awaitOutput(total("a", 2), total("b", 1))

	must(t, os.Chtimes(j.path("in/old"), time.Now(), time.Now()))
	j.write("in/later", "later\n")
	p.awaitOutput(total("later", 1))
	j.wantState(total("a", 2), total("b", 1), total("later", 1))
	p.kill()
	j.drain().exits(0, "read 0 records")
	j.wantState(total("a", 2), total("b", 1), total("later", 1))
}

func TestFileBeingCopiedIsReadOnceAndAVanishedOneStopsNothing(t *testing.T) {
	t.Parallel()
	j := newJob(t, wordTotals)
	p := j.run()
	for range 3 {
		j.append("in/x.log._COPYING_", "x\n")
		j.awaitBatches(p, 2)
	}
	j.wantState()
	must(t, os.Rename(j.path("in/x.log._COPYING_"), j.path("in/x.log")))
	j.write("in/brief", "\n")
	p.await(func() error { return os.Remove(j.path("in/brief")) })
	j.write("in/later", "later\n")
	p.awaitOutput(total("x", 3), total("later", 1))
	j.wantState(total("x", 3), total("later", 1))
	j.wantLetters(0)
}

func TestLineWrittenInTwoPartsIsOneRecord(t *testing.T) {
	t.Parallel()
	j := newJob(t, "batch: 50ms\nsteps: [files: {path: in, format: json}, stdout]")
	p := j.run()
	j.append("in/log", "{\"w\":\"first\"}\n{\"w\":\"hel")
	p.awaitOutput("first")
	j.awaitBatches(p, 2)
	j.append("in/log", "lo\"}\n")
	p.awaitOutput("hello\"}\n")
	wantRows(t, lines(p.stdout.String()), `{"w":"first"}`, `{"w":"hello"}`)
	j.wantLetters(0)
}

func TestLineOverTheLimitIsADeadLetterAndIsNotHeld(t *testing.T) {
	testserver.Long(t, "sends lines of 256 MiB")
	t.Parallel()
	const mebibytes = 256
	check := func(t *testing.T, j *job, p *process, feed func(text string)) {
		idle, _ := p.peakMemory()
		feed("a\n" + strings.Repeat("y", 100_000) + "\n")
		for range mebibytes {
			feed(strings.Repeat("z", 1<<20))
		}
		feed("\nb\n")
		p.awaitOutput("{\"n\":1}\n{\"n\":100000}\n{\"n\":1}\n")
		wantText(t, j.wantLetters(1)[0].Reason, "max_record")
		if peak, _ := p.peakMemory(); peak-idle > mebibytes<<20/2 {
			t.Errorf("memory grew by %d MiB over a line of %d MiB", (peak-idle)>>20, mebibytes)
		}
	}
	const rest = ", max_record: 1MiB}, set: {n: len(line)}, select: n, stdout]\nbatch: 50ms"
	t.Run("file", func(t *testing.T) {
		j := newJob(t, "steps: [files: {path: in"+rest, usualCollector)
		check(t, j, j.run(), func(text string) { j.append("in/log", text) })
	})
	t.Run("socket", func(t *testing.T) {
		port := freePort(t)
		source, j := serve(t, port), newJob(t, "steps: [socket: {connect: 127.0.0.1:"+port+rest, usualCollector)
		p, conn := j.run(), source.accept()
		check(t, j, p, func(text string) { send(t, conn, text) })
	})
}

func TestEncodings(t *testing.T) {
	t.Parallel()
	counted := func(options, content string) *process {
		j := newJob(t, "steps: [files: {path: in"+options+"}, count: {by: line, over: all}, print]")
		j.write("in/text", content)
		return j.once()
	}
	const gbk = "\xD6\xD0\xCE\xC4\n"
	wantRows(t, appliedPrint(counted(", encoding: gbk", gbk).output()), "(中文,1)")
	wantRows(t, appliedPrint(counted("", gbk).exits(3, "1 dead letter", "encoding").stdout.String()))
	wantRows(t, appliedPrint(counted("", "\uFEFFa\r\nb\r\na\r\n").output()), "(a,2)", "(b,1)")
}

func TestFilesAsPeopleSaveThemGiveTheCleanFilesResult(t *testing.T) {
	t.Parallel()
	const clean = "city,amount\nOslo,1.5\nRome,2\nOslo,0.25\n"
	wide := []byte{0xFF, 0xFE}
	for _, unit := range utf16.Encode([]rune(strings.ReplaceAll(clean, "\n", "\r\n"))) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, file := range map[string]struct{ format, content string }{
		"clean":          {"csv", clean},
		"tabs":           {"csv", strings.ReplaceAll(clean, ",", "\t")},
		"decimal commas": {"csv", "city;amount\nOslo;1,5\nRome;2\nOslo;0,25\n"},
		"title and gaps": {"csv", "Sales in May\n\n City , Amount \nOslo,1.5\n,\n\nRome,2\nOslo,0.25"},
		"quoted breaks":  {"csv", "city,note,amount\nOslo,\"one,\nRome,\"\"two\"\"\",1.5\nRome,,2\nOslo,\"\n\",0.25\n"},
		"UTF-16":         {"csv", string(wide)},
		"one array":      {"json", `[{"city":"Oslo","amount":1.5},{"city":"Rome","amount":2},{"city":"Oslo","amount":0.25}]`},
		"indented": {"json", "{\n  \"city\": \"Oslo\",\n  \"amount\": 1.5\n}\n{\n  \"city\": \"Rome\",\n  \"amount\": 2\n}\n" +
			"{\n  \"city\": \"Oslo\",\n  \"amount\": 0.25\n}\n"},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t, "steps: [files: {path: in, format: "+file.format+"}, sum: {of: amount, by: city, over: all}, print]")
			j.write("in/sales", file.content)
			wantRows(t, appliedPrint(j.once().output()), "(Oslo,1.75)", "(Rome,2)")
		})
	}
	t.Run("ambiguous", func(t *testing.T) {
		j := newJob(t, "steps: [files: {path: in, format: csv}, sum: {of: amount, over: all}, print]")
		j.write("in/sales", "city;amount\nOslo;1.234\n")
		j.once().exits(3, "1.234", "decimal")
	})
}

func TestSocketTotalsOutliveRestartsOfServerAndJob(t *testing.T) {
	t.Parallel()
	port := freePort(t)
	j := newJob(t, strings.Replace(wordTotals, "files: in", "socket: 127.0.0.1:"+port, 1))
	p := j.run()
	for outage := 1; outage <= 2; outage++ {
		j.awaitStatus(p, "an outage", func(s status.Status) bool {
			return s.Steps[0].Outages == outage && !s.Steps[0].DownSince.IsZero() && strings.Contains(s.Steps[0].LastError, port)
		})
		source := serve(t, port)
		conn := source.accept()
		send(t, conn, "a\n")
		p.awaitOutput(total("a", outage))
		j.awaitStatus(p, "the outage's end", func(s status.Status) bool { return s.Steps[0].DownSince.IsZero() })
		must(t, source.Close())
		must(t, conn.Close())
	}
	p.kill()
	source := serve(t, port)
	p = j.run()
	send(t, source.accept(), "a\n")
	p.awaitOutput(total("a", 3))
	j.wantState(total("a", 3))
}

func TestListenerKeepsItsSendersApart(t *testing.T) {
	t.Parallel()
	const senders, rounds = 5, 200
	port := freePort(t)
	j := newJob(t, strings.Replace(wordTotals, "files: in", "socket: {listen: "+port+"}", 1))
	p := j.run()
	p.awaitLog("listening", "127.0.0.1:"+port)
	var conns []net.Conn
	for range senders {
		conns = append(conns, dial(t, port))
	}
	// Each sender is in the middle of a line while the others write.
	names := numbered("%d", 1, senders)
	for range rounds {
		for _, conn := range conns {
			send(t, conn, "all sender")
		}
		for i, conn := range conns {
			send(t, conn, names[i]+"\n")
		}
	}
	want := []string{total("all", senders*rounds), total("unended", senders)}
	for i, conn := range conns {
		sendAll(t, conn, "unended")
		want = append(want, total("sender"+names[i], rounds))
	}
	p.kill()
	wantRows(t, applied(t, wholeLines(p.stdout.String())+j.drain().output(), "word"), want...)
}

func TestStandardInput(t *testing.T) {
	t.Parallel()
	j := newJob(t, strings.Replace(wordTotals, "files: in", "stdin", 1))
	piped := func(input string, args ...string) []string {
		p := j.command("run", args...)
		p.cmd.Stdin = strings.NewReader(input)
		return applied(t, p.start().output(), "word")
	}
	wantRows(t, piped("a b\na", "--once"), total("a", 2), total("b", 1))
	wantRows(t, piped("", "--once"))
	wantRows(t, piped("a b\n"), total("a", 1), total("b", 1))
	wantRows(t, piped("a\n", "--drain"), total("a", 2))

	p := j.command("run")
	typing, err := p.cmd.StdinPipe()
	must(t, err)
	p.start()
	send(t, typing, "b\n")
	p.awaitOutput(total("b", 2))
	must(t, typing.Close())
	p.exits(0, "finished")
}
