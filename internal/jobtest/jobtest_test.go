package jobtest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weir/weir/plugin/spi"
)

func outcome(t *testing.T, job, cases string) string {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{"job.yaml": job, "job.test.yaml": cases} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	got := outcomeOf("job.yaml", spi.Default)
	if files, _ := os.ReadDir("."); len(files) != 2 {
		t.Errorf("the test left %v", files)
	}
	return got
}

// Each file in testdata has a job, its cases, and all that is reported of them, with a line of === between.
func TestScripts(t *testing.T) {
	scripts, _ := filepath.Glob("testdata/*.txt")
	if len(scripts) == 0 {
		t.Fatal("there are no scripts")
	}
	for _, script := range scripts {
		t.Run(filepath.Base(script), func(t *testing.T) {
			text, err := os.ReadFile(script)
			if err != nil {
				t.Fatal(err)
			}
			parts := append(strings.Split(strings.ReplaceAll(string(text), "\r", ""), "===\n"), "")
			if got, want := outcome(t, parts[0], parts[1]), strings.TrimSpace(parts[2]); got != want {
				t.Errorf("got\n%s\nwant\n%s", got, want)
			}
		})
	}
}

func TestNoConnectionNeedsItsVariables(t *testing.T) {
	t.Setenv("DSN", "the environment has no part in a test")
	const receivers = `socket: $ADDRESS
socket: {listen: "$HOST:$PORT"}
files: {path: $DIR/in, settle: $SETTLE}
kafka: {brokers: $BROKERS, topics: $TOPICS}
kinesis: $STREAM
nats: {url: $URL, subject: $SUBJECT}
flume: $ADDRESS
zeromq: $ADDRESS
http: {url: $URL, token: $TOKEN, headers: {X-Key: $KEY}}
mysql: {dsn: $DSN, query: SELECT 1}
postgres: {dsn: $DSN, query: SELECT 1}
hive: {dsn: $DSN, query: SELECT 1}`
	const sinks = `files: $OUT
elasticsearch: {url: $URL, index: $INDEX, user: $USER, password: $PASSWORD, ca_file: $CA}
mysql: {dsn: $DSN, table: $TABLE, before: DROP TABLE x}
postgres: {dsn: $DSN, table: t}
redis: {url: $URL, hash: $HASH}
hbase: {url: $URL, table: t}
hive: {dsn: $DSN, table: t}
kafka: {brokers: $BROKERS, topic: $TOPIC}
nats: {url: $URL, subject: $SUBJECT}
http: $URL
socket: $ADDRESS`
	try := func(receiver, sink string) {
		t.Run(receiver+" to "+sink, func(t *testing.T) {
			job := fmt.Sprintf("steps:\n- %s\n- count: {by: line, over: all}\n- %s\n", receiver, sink)
			if got := outcome(t, job, "cases: [{steps: [{input: [{line: a}], table: [{line: a, count: 1}]}]}]"); got != "" {
				t.Error(got)
			}
		})
	}
	for receiver := range strings.SplitSeq(receivers, "\n") {
		try(receiver, "print")
	}
	for sink := range strings.SplitSeq(sinks, "\n") {
		try("stdin", sink)
	}
}

func TestTheCasesInTheManualPass(t *testing.T) {
	page, err := os.ReadFile("../../docs/testing.md")
	if err != nil {
		t.Fatal(err)
	}
	var job string
	passed := 0
	for _, block := range regexp.MustCompile("(?ms)^```yaml\r?\n(.*?)^```").FindAllStringSubmatch(string(page), -1) {
		if !strings.Contains(block[1], "cases:") {
			job = block[1]
		} else if got := outcome(t, job, block[1]); got != "" {
			t.Error(got)
		} else {
			passed++
		}
	}
	if passed == 0 {
		t.Error("the page has no cases that pass")
	}
}
