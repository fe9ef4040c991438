package kafka_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/weir/weir/actors"
	suite "github.com/weir/weir/internal/testing/conformance/receivers"
	"github.com/weir/weir/internal/testing/testserver/kafkatest"
	"github.com/weir/weir/plugin/spi"
	_ "github.com/weir/weir/receivers/kafka"
)

// rig is a simulated cluster, and a job that reads from it.
type rig struct {
	*kafkatest.Cluster
	*reading
}

// reading is a job that reads from some brokers. It keeps its state and its output through all its runs.
type reading struct {
	t       *testing.T
	brokers string
	dir     string
	out     *suite.Output
	// steps stand between the receiver and the sink.
	steps string
	// cores is 0 for the machine's.
	cores int
}

// newRig has a topic t of so many partitions.
func newRig(t *testing.T, partitions int32, options ...kfake.Opt) *rig {
	t.Parallel()
	return rigOn(t, kafkatest.StartBehindProxies(t, append(options, kfake.SeedTopics(partitions, "t"))...))
}

func rigOn(t *testing.T, c *kafkatest.Cluster) *rig {
	return &rig{c, newReading(t, c.Address)}
}

func newReading(t *testing.T, brokers string) *reading {
	return &reading{t: t, brokers: brokers, dir: t.TempDir(), out: &suite.Output{}}
}

func (r *reading) start(mode spi.Mode, options string) *suite.Running {
	r.t.Helper()
	text := fmt.Sprintf("batch: 20ms\nsteps:\n  - kafka: {brokers: %q, discover: 50ms, %s}\n%s  - json_lines\n", r.brokers, options, r.steps)
	return suite.Start(r.t, r.dir, text, actors.Config{Mode: mode, Stdout: r.out, Cores: r.cores})
}

func (r *reading) run(options string) *suite.Running { return r.start(spi.Follow, options) }

func (r *reading) drain(options string) {
	r.t.Helper()
	must(r.t, r.start(spi.Drain, options).End())
}

// fails wants a drain to end with an error that has all the texts.
func (r *reading) fails(options string, texts ...string) {
	r.t.Helper()
	wantError(r.t, r.start(spi.Drain, options).End(), texts...)
}

// differs compares all rows so far with these lines, in any order.
func (r *reading) differs(lines ...string) string {
	var want []string
	for _, line := range lines {
		want = append(want, fmt.Sprintf(`{"line":%q}`, line))
	}
	got := slices.Sorted(slices.Values(r.out.Rows()))
	slices.Sort(want)
	return suite.Unless(slices.Equal(got, want), fmt.Sprintf("got %d rows %.300s, want %d: %.300s", len(got), fmt.Sprint(got), len(want), fmt.Sprint(want)))
}

func (r *reading) want(lines ...string) {
	r.t.Helper()
	if problem := r.differs(lines...); problem != "" {
		r.t.Fatal(problem)
	}
}

func (r *reading) await(job *suite.Running, lines ...string) {
	r.t.Helper()
	job.Await(func() string { return r.differs(lines...) })
}

func (r *rig) addPartition() {
	r.t.Helper()
	answers, err := kadm.NewClient(r.Client()).CreatePartitions(r.t.Context(), 1, "t")
	must(r.t, err)
	must(r.t, answers.Error())
}

// reported returns a group's offset in a partition of t, or -1.
func (r *rig) reported(group string, partition int32) int64 {
	client := r.Client()
	defer client.Close()
	offsets, _ := kadm.NewClient(client).FetchOffsets(r.t.Context(), group)
	if offset, found := offsets.Lookup("t", partition); found {
		return offset.At
	}
	return -1
}

// awaitTrouble waits until the job's status holds a text, or no longer does.
func awaitTrouble(job *suite.Running, text string, shown bool) {
	job.Await(func() string {
		health := job.Status().Steps[0].Health
		return suite.Unless((!health.DownSince.IsZero() && strings.Contains(health.LastError, text)) == shown, fmt.Sprintf("%q shown: want %t", text, shown))
	})
}

func numbered(prefix string, from, to int) (lines []string) {
	for n := from; n < to; n++ {
		lines = append(lines, fmt.Sprint(prefix, n))
	}
	return lines
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Fatalf("got the error %v, want one with %q", err, text)
		}
	}
}
