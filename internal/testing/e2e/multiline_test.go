package e2e

import (
	"os"
	"testing"
)

func TestLastTraceOfAStillSenderComesOut(t *testing.T) {
	t.Parallel()
	port := freePort(t)
	j := newJob(t, "steps:\n  - socket: {listen: "+port+", multiline: '^\\S', linger: 300ms}\n  - stdout\n")
	p := j.run()
	p.awaitLog(port)
	send(t, dial(t, port), "failed\n at f\n")
	send(t, dial(t, port), "21.5\r21.7\r")
	p.awaitOutput(`{"line":"failed\n at f"}`, `{"line":"21.5"}`, `{"line":"21.7"}`)
}

func TestStopKeepsTheTraceThatWaitsForMore(t *testing.T) {
	t.Parallel()
	port := freePort(t)
	j := newJob(t, "steps:\n  - socket: {listen: "+port+", multiline: '^\\S', linger: 1h}\n  - stdout\n")
	p := j.run()
	p.awaitLog(port)
	send(t, dial(t, port), "ok\nfailed\n at f\n")
	p.awaitOutput(`{"line":"ok"}`)
	p.signal(os.Interrupt)
	p.exits(0)
	wantText(t, p.output()+j.drain().exits(0).output(), `{"line":"failed\n at f"}`)
}

func TestTraceIsParsedAndReplayedWhole(t *testing.T) {
	t.Parallel()
	const end = `  - parse: {pattern: '(?s)^(?P<level>[A-Z]+) (?P<text>.*)'}
  - stdout
`
	j := newJob(t, "steps:\n  - files: {path: in, multiline: '^[A-Z]+ ', settle: 0s}\n"+end)
	j.write("in/app.log", "INFO up\nERROR no\n\tat caf\xe9\n\tat g\n")
	j.drain().exits(3, "app.log:2").awaitOutput(`{"level":"INFO","text":"up"}`)
	j.write("job.yaml", "steps:\n  - files: {path: in, multiline: '^[A-Z]+ ', encoding: latin1}\n"+end)
	wantText(t, j.weir("dead", "--replay").exits(0).output(), `{"level":"ERROR","text":"no\n\tat café\n\tat g"}`)
}
