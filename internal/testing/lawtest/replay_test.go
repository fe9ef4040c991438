package lawtest

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/actors"
	_ "github.com/weir/weir/formats/avro"
	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/testing/testserver"
	_ "github.com/weir/weir/receivers"
	_ "github.com/weir/weir/sinks"
)

// replay runs the job for its dead letters alone, and checks how many are left.
func (r *rig) replay(left int64) status.Status {
	r.t.Helper()
	running := r.start(actors.Config{Cores: 2, ReadNothing: true})
	outcome, err := running.Replay(r.t.Context())
	r.must(err)
	if outcome.Left != left {
		r.t.Fatalf("the replay ends with %+v, not %d left: %s", outcome, left, running.letters())
	}
	running.stop()
	var dead int64
	for _, step := range running.Status().Steps {
		dead += step.Dead
	}
	if status := running.Status(); status.DeadLetters != left || dead > left {
		r.t.Errorf("%d letters are left, but the status is %+v", left, status)
	}
	return running.Status()
}

func (r *rig) edit(old, now string) { r.text = strings.Replace(r.text, old, now, 1) }

func TestAReplayCountsEachMendedRecordOnceAndKeepsTheRest(t *testing.T) {
	story := newStory(t, "set: {v: n}", "sum: {of: v, over: all}")
	story.drain(`{"n":1}`, `{"n":"2 kg"}`, `{"n":"lots"}`, `{"n":`)
	story.replay(3)
	story.holds("1")
	story.edit("{v: n}", `{v: 'replace(string(n), " kg", "")'}`)
	story.replay(2)
	status := story.replay(2)
	story.holds("3")
	if read, sum := status.Steps[0].Counts, status.Steps[2].Counts; read != (checkpoint.Counts{In: 4, Dead: 1, Out: 3}) || sum.In != 3 || sum.Dead != 1 {
		t.Errorf("the receiver counts %+v, and the sum %+v", read, sum)
	}
}

func TestALetterOfSomeColumnsIsReplayedOnlyWhileTheyAreAllThatIsRead(t *testing.T) {
	story, folder := newStory(t), strconv.Quote(t.TempDir())
	story.text = "steps:\n  - " + feedStep("in", "json").text + "\n  - files: {path: " + folder + ", format: avro}\n"
	story.drain(`{"n":"2 kg","bonus":10}`)

	story = newRig(t, strings.Replace(jobOf("set: {v: n}", "sum: {of: v, over: all}"), feedStep("in", "json").text, "files: {path: "+folder+", format: avro}", 1))
	story.drain()
	const mended = `number(replace(n, " kg", ""))`
	story.edit("{v: n}", "{v: '"+mended+" + (bonus ?? 0)'}")
	story.replay(1)
	story.edit(" + (bonus ?? 0)", "")
	story.replay(0)
	story.holds("2")
}

func TestAReplayLeavesOutTheSinksAndBranchesThatHadTheRecord(t *testing.T) {
	story := newStory(t)
	story.text = "batch: 10ms\nsteps:\n  - " + feedStep("in", "json").text + "\n  - " + tableStep("all").text + `
  - split: text
  - fork:
      words: [` + "{count: {over: all}}, {" + tableStep("words").text + `}]
      numbers: [{set: {v: word}}, {sum: {of: v, over: all}}, {` + tableStep("out").text + "}]\n"
	story.drain(`{"text":"1 two 4"}`)
	story.edit("{v: word}", `{v: 'word == "two" ? 2 : word'}`)
	story.replay(0)
	story.holds("7")
	if problem := story.mismatch("words", []string{"3"}) + story.mismatch("all", []string{"1 two 4"}); problem != "" {
		t.Error(problem)
	}
}

func TestAReplayReadsInputAgainInTheEncodingThatIsNowGiven(t *testing.T) {
	story := newStory(t, "count: {by: key, over: all}")
	story.drain("{\"key\":\"\xD6\xD0\"}")
	story.edit("format: json", "format: json, encoding: gbk")
	story.replay(0)
	story.holds("中 1")
}

func TestAReplayedPieceKeepsItsEventTime(t *testing.T) {
	story := newStory(t, "time: at", "split: key", "set: {v: word}", "sum: {of: v, over: 1h}")
	story.drain(event("1 x", noon.Add(-30*time.Minute)))
	story.edit("{v: word}", `{v: 'word == "x" ? 10 : word'}`)
	story.replay(0)
	story.drain()
	story.holds("11 11:00:00 12:00:00")
}

func TestAReplayNeverBringsBackARowsOldVersion(t *testing.T) {
	story := newStory(t, "last: {of: n, by: key, over: all}", "set: {double: last * 2}")
	story.drain(`{"key":"a","n":"x"}`, `{"key":"b","n":"y"}`)
	story.drain(`{"key":"a","n":4}`)
	story.replay(1)
	story.holds("a 4 8")
}

func TestAReplayBringsTheRowOfAWindowThatIsGone(t *testing.T) {
	story := newStory(t, "last: {of: n, by: key}", "set: {double: last * 2}", "select: [key, double]")
	running := story.follow()
	running.send(`{"key":"a","n":"x"}`)
	running.settle()
	running.stop()
	story.edit("last * 2", `'last == "x" ? 0 : last * 2'`)
	story.replay(0)
	story.holds("a 0")
}

func TestAReplayLeavesARecordThatSomeOfItsWindowsHaveTaken(t *testing.T) {
	story := newStory(t, "time: {field: at, keep: 10m}", "count: {over: 2h, every: 1h}")
	running := story.follow()
	running.send(event("a", noon.Add(-210*time.Minute)), event("a", noon))
	running.passTime(20 * time.Minute)
	running.send(event("a", noon.Add(-150*time.Minute)))
	running.settle()
	running.hasLetters(1)
	before := fmt.Sprint(running.savedRows("count"))
	_, err := running.Replay(t.Context())
	running.must(err)
	running.settle()
	if running.hasLetters(1); fmt.Sprint(running.savedRows("count")) != before {
		t.Errorf("the rows were %s, and are %s", before, running.savedRows("count"))
	}
}

func TestAReplayThatIsKilledAtAnyMomentCountsEachLetterOnce(t *testing.T) {
	story := newStory(t, "set: {v: n}", "sum: {of: v, over: all}")
	letters := testserver.Effort(5000, 20000)
	story.drain(strings.Split(strings.Repeat(`{"n":"x"} `, letters), " ")...)
	story.edit("{v: n}", "{v: 1}")
	for wait, left := time.Duration(0), int64(1); left > 0; wait += wait/2 + time.Millisecond {
		running := story.start(actors.Config{Cores: 2})
		killer := time.AfterFunc(wait, running.Abort)
		if outcome, err := running.Replay(t.Context()); err == nil {
			left = outcome.Left
		}
		killer.Stop()
		running.close()
	}
	story.drain()
	story.holds(fmt.Sprint(letters))
}
