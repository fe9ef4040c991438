package receivers_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/actors"
	suite "github.com/weir/weir/internal/testing/conformance/receivers"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers"
)

func generateJob(options, steps string) string {
	return fmt.Sprintf("batch: 10ms\nsteps: [{generate: {%s}}, %s json_lines]", options, steps)
}

// generated runs a job once, and returns its sorted rows and its number of dead letters.
func generated(t *testing.T, options, steps string) (rows []string, dead int64) {
	var output suite.Output
	run := suite.Start(t, t.TempDir(), generateJob(options, steps), actors.Config{Mode: spi.Once, Stdout: &output})
	check(t, run.End())
	return slices.Sorted(slices.Values(output.Rows())), run.Status().DeadLetters
}

func TestGeneratedRecordsAreTheSameAcrossKills(t *testing.T) {
	if promise := suite.Documented(t, "generate"); promise != suite.ExactlyOnce {
		t.Fatalf("this test proves more than %q", promise)
	}
	for kind, fields := range map[string]string{"requests": "client, path, millis", "orders": "product, amount", "words": "line"} {
		options, steps := "kind: "+kind+", count: 3000, rate: 10000, bad: 0.02", "{select: [id, "+fields+"]},"
		want, wantDead := generated(t, options, steps)
		if len(want)+int(wantDead) != 3000 || wantDead < 30 || wantDead > 100 {
			t.Fatalf("%s: %d rows and %d dead letters", kind, len(want), wantDead)
		}
		var output suite.Output
		dir := t.TempDir()
		for kills := range 3 {
			run := suite.Start(t, dir, generateJob(options, steps), actors.Config{Stdout: &output})
			run.Await(func() string { return suite.Unless(len(output.Rows()) > 500*kills, "no rows come") })
			run.Kill()
		}
		run := suite.Start(t, dir, generateJob(options, steps), actors.Config{Stdout: &output})
		check(t, run.End())
		if got := slices.Sorted(slices.Values(output.Rows())); !slices.Equal(got, want) || run.Status().DeadLetters != wantDead {
			t.Errorf("%s: %d rows and %d dead letters, want the %d and %d of one run", kind, len(got), run.Status().DeadLetters, len(want), wantDead)
		}
		if other, _ := generated(t, options+", seed: 1", steps); slices.Equal(other, want) {
			t.Errorf("%s: the seed changes nothing", kind)
		}
	}
}

func TestGeneratedTimesFollowTheRateAndAreNeverAhead(t *testing.T) {
	for mode, options := range map[spi.Mode]string{spi.Follow: "count: 11, rate: 50", spi.Once: "count: 11, rate: 0.5"} {
		var output suite.Output
		job := generateJob(options, "{aggregate: {over: all, into: {first: min(time), last: max(time)}}},")
		check(t, suite.Start(t, t.TempDir(), job, actors.Config{Mode: mode, Stdout: &output}).End())
		var span struct{ First, Last time.Time }
		check(t, json.Unmarshal([]byte(output.Rows()[len(output.Rows())-1]), &span))
		want := map[spi.Mode]time.Duration{spi.Follow: 200 * time.Millisecond, spi.Once: 20 * time.Second}[mode]
		if (span.Last.Sub(span.First)-want).Abs() > 5*time.Millisecond || span.Last.After(time.Now()) {
			t.Errorf("%s: from %v to %v", options, span.First, span.Last)
		}
	}
}

func TestGenerateRefusesWhatCannotBe(t *testing.T) {
	_, err := (&receivers.Generate{Kind: "words", Rate: new(1e12), Bad: 5}).PlanReceiver(nil)
	for _, want := range []string{"bad: 5", "rate: "} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	err = suite.Start(t, t.TempDir(), generateJob("", ""), actors.Config{Mode: spi.Drain}).End()
	if !strings.Contains(fmt.Sprint(err), "needs an end") {
		t.Errorf("a drain with no count gives %v", err)
	}
}

func BenchmarkGenerate(b *testing.B) {
	job := generateJob(fmt.Sprint("kind: words, rate: 0, count: ", b.N), "split, {count: word},")
	check(b, suite.Start(b, b.TempDir(), job, actors.Config{Mode: spi.Once}).End())
}
