//go:build unix

package e2e

import (
	"fmt"
	"math/rand"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/e2e/teststeps/tally"
	"github.com/weir/weir/plugin"
)

func init() { plugin.RegisterActor[tally.Actor, int64]("tally", "") }

func TestALetterMadeAfterTheShuffleHasTheWholeRecordAndItsLine(t *testing.T) {
	t.Parallel()
	for _, c := range [][4]string{
		{"json}", `{"word":"a"}` + "\nnone\n" + `{"word":"bad","n":[1]}` + "\nnone\n", `{"word":"bad","n":[1]}`, `data:3"`},
		{"json}", `[{"word":"a"},` + "\n" + `{"word":"bad",` + "\n" + `"n":2}]`, `{"word":"bad","n":2}`, `data:2"`},
		{"csv}", "n;word\n1;a\n\"2\n3\";bad\n4;b\n", `{"n":"2\n3","word":"bad"}`, `data:3"`},
		{"lines}\n  - set: {word: line}", "a\nbad\n", `{"line":"bad"}`, `data:2"`},
		{"lines}\n  - split", "a b\nc\nd bad e\n", `{"word":"bad"}`, `data:3"`},
	} {
		j := newJob(t, "steps:\n  - files: {path: in, format: "+c[0]+"\n  - tally: word\n  - stdout\n")
		j.write("in/data", c[1])
		j.drain().exits(3)
		for _, letter := range decode[letter](t, j.weir("dead").output()) {
			if letter.Reason == "a bad key" && string(letter.Record) == c[2] && strings.HasSuffix(string(letter.Origin), c[3]) {
				c[2] = ""
			}
		}
		if c[2] != "" {
			t.Errorf("want %s from %s, got:\n%s", c[2], c[3], j.weir("dead").output())
		}
	}
}

func TestALaterReducerTakesBackAnActorsReplacedRows(t *testing.T) {
	t.Parallel()
	j := newJob(t, "steps:\n  - files: in\n  - split\n  - tally: word\n  - count: {by: count, as: words, over: all}\n  - stdout\n")
	j.write("in/1", asFile(numbered("w%d", 1, 70_000)))
	output := j.drain("--cores", "1").output()
	j.write("in/2", asFile(numbered("w%d w1", 1, 70_000)))
	output += j.drain("--cores", "3").output()
	wantRows(t, applied(t, output, "count"), `{"count":2,"words":69999}`, `{"count":70002,"words":1}`)
}

// BenchmarkKeyedCounter compares the processor time of whole runs, a program's included.
func BenchmarkKeyedCounter(b *testing.B) {
	random := rand.New(rand.NewSource(1))
	words := rand.NewZipf(random, 1.1, 1, 50_000)
	var text, objects strings.Builder
	const wordCount, objectCount = 20_000_000, 4_000_000
	for i := range wordCount {
		fmt.Fprintf(&text, "w%d%c", words.Uint64(), "         \n"[i%10])
	}
	for i := range objectCount {
		fmt.Fprintf(&objects, `{"time":%d,"word":"host-%d","path":"/api/items/%d","status":200,"bytes":%d}`+"\n",
			1_700_000_000_000+i, random.Intn(10_000), random.Intn(1e6), random.Intn(1e4))
	}
	for _, input := range []struct {
		name, steps, data string
		records           int
	}{{"words", "in\n  - split", text.String(), wordCount}, {"json", "{path: in, format: json}", objects.String(), objectCount}} {
		j := newJob(b, "")
		j.write("in/data", input.data)
		goCommand(b, "testdata/tally", "build", "-o", j.path("plugins/tally"))
		for _, step := range []string{"count: {by: word, over: all}", "tally: word", "served_tally: word", "fold: {by: word, update: (state ?? 0) + 1}"} {
			b.Run(input.name+"/"+step[:strings.IndexByte(step, ':')], func(b *testing.B) {
				j.t = b
				j.write("job.yaml", "steps:\n  - files: "+input.steps+"\n  - "+step+"\n  - stdout\n")
				var spent time.Duration
				for b.Loop() {
					state := j.drain("--data", b.TempDir()).exits(0).cmd.ProcessState
					spent += state.UserTime() + state.SystemTime()
				}
				b.ReportMetric(float64(spent)/float64(b.N*input.records), "cpu-ns/record")
			})
		}
	}
}
