package elasticsearch

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// job stands in for the engine around one sink.
type job struct {
	testing.TB
	sink           Sink
	input          spi.Stream
	name, instance string
	note           []byte
	commitErr      error
	writer         spi.Writer
	// ahead is added to the writer's clock after it has opened.
	ahead time.Duration
	// real is the zero value for a fake.
	real realServer
}

func newJob(t testing.TB, url string) *job {
	return &job{
		TB: t, name: "Job", instance: "one", input: spi.Stream{Identified: true},
		sink: Sink{URL: url, Index: "weir-test-" + strings.ToLower(rand.Text())},
	}
}

func (j *job) plan() (spi.SinkPlan, error) {
	return j.sink.PlanSink(&spi.Planner{Job: j.name, Zone: time.FixedZone("", 8*3600), Input: j.input})
}

// restart makes the next write open a new writer.
func (j *job) restart() { j.writer = nil }

func (j *job) try(d spi.Delivery) (spi.Receipt, error) {
	if j.writer == nil {
		plan, err := j.plan()
		expect(j, err, nil)
		w, err := plan.Open(j.Context(), &spi.SinkEnv{
			Log: slog.New(slog.DiscardHandler), Instance: j.instance, Note: j.note,
			Commit: func(_ context.Context, _ uint64, note []byte) error {
				if j.commitErr == nil {
					j.note = note
				}
				return j.commitErr
			},
		})
		if err != nil {
			return spi.Receipt{}, err
		}
		j.Cleanup(func() { _ = w.Close() })
		w.(*writer).watch.now = func() time.Time { return time.Now().Add(j.ahead) }
		j.writer = w
	}
	return j.writer.Write(j.Context(), &d)
}

// batch writes a whole batch, and returns the rows that were refused.
func (j *job) batch(sequence uint64, blocks ...*record.Block) []spi.RefusedRow {
	j.Helper()
	receipt, err := j.try(spi.Delivery{Sequence: sequence, Blocks: blocks, EndsBatch: true})
	expect(j, err, nil)
	expect(j, receipt.Durable >= sequence, true)
	return receipt.Refused
}

func (j *job) request(method, path, body string) []byte {
	j.Helper()
	return j.fetch(method, j.sink.URL+"/"+path, body)
}

func (j *job) fetch(method, url, body string) []byte {
	j.Helper()
	request, _ := http.NewRequest(method, url, strings.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	expect(j, err, nil)
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	if response.StatusCode/100 != 2 {
		j.Fatalf("%s %s: %s", method, url, answer)
	}
	return answer
}

var marks = regexp.MustCompile(`,"weir_job":"\w+","weir_instance":"\w+"`)

// expectIn checks the documents of an index, without their marks.
func (j *job) expectIn(index string, want ...string) {
	j.Helper()
	var got []string
	for _, source := range j.sourcesIn(index) {
		got = append(got, marks.ReplaceAllString(source, ""))
	}
	expect(j, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

func (j *job) expectDocuments(want ...string) {
	j.Helper()
	j.expectIn(j.sink.Index, want...)
}

func expect[T any](t testing.TB, got, want T) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("got\n%.2000v\nwant\n%.2000v", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func expectError(t testing.TB, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got error %v, want one with %q", err, part)
	}
}

// plain makes a block of one record from a JSON object.
func plain(text string) *record.Block {
	v, err := record.ParseJSON(text)
	if err != nil {
		panic(err)
	}
	block := &record.Block{Len: 1}
	for _, field := range v.Fields() {
		block.Fields, block.Columns = append(block.Fields, field.Name), append(block.Columns, []record.Value{field.Value})
	}
	return block
}

func row(id, text string) *record.Block {
	block := plain(text)
	block.IDs = []string{id}
	return block
}

func removal(block *record.Block) *record.Block {
	block.Removed = true
	return block
}
