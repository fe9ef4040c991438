package filesystem_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	_ "github.com/weir/weir/formats/avro"
	_ "github.com/weir/weir/formats/parquet"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/sinks"
)

// writing stands in for the engine: it keeps the note from one writer to the next.
type writing struct {
	*place
	step     sinks.Files
	sequence uint64
	note     []byte
	// before and after are the errors of each side of a commit.
	before, after error
}

func (p *place) writing() *writing {
	return &writing{place: p, step: sinks.Files{Path: p.url, Roll: new(time.Hour), AWS: p.account, WriteOptions: spi.WriteOptions{Header: new(true)}}}
}

func (w *writing) env() *spi.SinkEnv {
	return &spi.SinkEnv{
		Instance: "job", Note: w.note,
		Refuse: func(_ context.Context, rows []spi.RefusedRow) error {
			expect(w, len(rows), 0)
			return nil
		},
		Commit: func(_ context.Context, sequence uint64, note []byte) error {
			if w.before != nil {
				return w.before
			}
			w.sequence, w.note = sequence, note
			return w.after
		},
	}
}

func blockOf(t testing.TB, lines string) *record.Block {
	block := &record.Block{}
	for line := range strings.Lines(lines) {
		row, err := record.ParseJSON(line)
		must(t, err)
		var names []string
		var values []record.Value
		for _, field := range row.Fields() {
			names, values = append(names, field.Name), append(values, field.Value)
		}
		if block.Len == 0 {
			block.Reset(names)
		}
		block.Append(values...)
	}
	return block
}

// deliver opens a writer, gives it each text of JSON lines as a delivery, and flushes it.
func (w *writing) deliver(texts ...string) error {
	plan, err := w.step.PlanSink(planner())
	must(w, err)
	writer, err := plan.Open(w.Context(), w.env())
	if err != nil {
		return err
	}
	defer writer.Close()
	for i, text := range texts {
		d := spi.Delivery{Sequence: w.sequence + uint64(i+1), Blocks: []*record.Block{blockOf(w, text)}, Flush: i == len(texts)-1}
		if _, err := writer.Write(w.Context(), &d); err != nil {
			return err
		}
	}
	return nil
}

// deliverMany writes deliveries that are each large enough to be compressed by themselves.
func (w *writing) deliverMany(deliveries int) (all string) {
	var texts []string
	for i := range deliveries {
		var text strings.Builder
		for n := range 1100 {
			fmt.Fprintf(&text, `{"p":"a:b","n":%d,"text":"%01000d"}`+"\n", i, n)
		}
		texts = append(texts, text.String())
	}
	must(w, w.deliver(texts...))
	return strings.Join(texts, "")
}

func TestCompressedFilesAreReadBack(t *testing.T) {
	eachPlace(t, allPlaces, func(t *testing.T, p *place) {
		w := p.writing()
		for compression, extension := range map[string]string{"gzip": "gz", "zstd": "zst"} {
			w.step.Compression = compression
			want := w.deliverMany(2)
			expect(t, p.reading("part-*.json."+extension).drain(), want)
		}
		for name, text := range p.contents() {
			expect(t, []any{name, len(text) < 100_000}, []any{name, true})
		}
	})
}

func TestACrashOnEitherSideOfACommitLeavesEachRowOnceAndNothingElse(t *testing.T) {
	eachPlace(t, allPlaces, func(t *testing.T, p *place) {
		w, crash := p.writing(), errors.New("crash")
		w.step.PartitionBy = []string{"p"}
		const first, second = `{"p":"a","n":1}` + "\n", `{"p":"b/c","n":2}` + "\n"
		w.before = crash
		expect(t, errors.Is(w.deliver(first+second), crash), true)
		w.before = nil
		must(t, w.deliver())
		expect(t, p.contents(), map[string]string{})

		w.after = crash
		expect(t, errors.Is(w.deliver(first, second), crash), true)
		w.after = nil
		p.put("p=a/part-0000000001.json", "theirs")
		for range 2 {
			must(t, w.deliver())
			expect(t, p.contents(), map[string]string{
				"p=a/part-0000000001.json": "theirs", "p=a/part-0000000003.json": `{"n":1}` + "\n",
				"p=b%2Fc/part-0000000002.json": `{"n":2}` + "\n",
			})
		}
	})
}

// records decodes the chunks that were read, and forgets them.
func (r *reading) records() (rows []string, refused int) {
	plan, err := r.step.PlanReceiver(planner())
	must(r, err)
	decoder := plan.Reading.NewDecoder(spi.Projection{All: true})
	reject := func(_ int, _ []byte, reason error) { r.Fatal(reason) }
	for _, chunk := range r.chunks {
		decoder.Start(chunk.Data, chunk.Dialect)
		for block := decoder.Next(reject); block != nil; block = decoder.Next(reject) {
			for row := range block.Len {
				rows = append(rows, block.Record(row).String())
			}
		}
		refused += len(chunk.Refused)
	}
	r.chunks = nil
	return rows, refused
}

func TestWholeFileFormatsAreWrittenAndReadOnEverySystem(t *testing.T) {
	eachPlace(t, allPlaces, func(t *testing.T, p *place) {
		for _, format := range []string{"parquet", "avro"} {
			w, r := p.writing(), p.reading(format)
			w.step.Path, w.step.Format, w.step.Compression, r.step.Format = r.step.Path, format, "zstd", format
			want := []string{`{"n":1}`, `{"n":2}`}
			must(t, w.deliver(want...))
			r.drain()
			rows, refused := r.records()
			expect(t, []any{slices.Sorted(slices.Values(rows)), refused}, []any{want, 0})

			whole := p.contents()[format+"/part-0000000001."+format]
			p.put(format+"/late", whole[:len(whole)-3])
			r.drain()
			early, refused := r.records()
			expect(t, refused, 1)
			expect(t, r.drain(), "")
			p.put(format+"/late", whole)
			r.drain()
			rows, refused = r.records()
			expect(t, []any{append(early, rows...), refused}, []any{want, 0})
		}
	})
}

func TestAFolderKeepsItsTypesAndItsOrderOnEverySystem(t *testing.T) {
	eachPlace(t, allPlaces, func(t *testing.T, p *place) {
		for _, format := range []string{"parquet", "avro", "csv"} {
			r := p.reading(format)
			r.step.Format = format
			// Each row is that of a job with no state, in a partition of its own. Only the first job says what v is.
			for i, row := range []string{`{"p":"a","k":"x","v":1.5}`, `{"p":"b","v":2,"k":"y"}`} {
				w := p.writing()
				w.step.Path, w.step.Format, w.step.Compression, w.step.PartitionBy = r.step.Path, format, "gzip", []string{"p"}
				if i == 0 && format != "csv" {
					w.step.Types = spi.Types{{Name: "v", Type: "decimal(4,2)"}}
				}
				must(t, w.deliver(row))
			}
			r.drain()
			rows, _ := r.records()
			want := []string{`{"k":"x","v":1.50}`, `{"k":"y","v":2.00}`}
			if format == "csv" {
				want = []string{`{"k":"x","v":"1.5"}`, `{"k":"y","v":"2"}`}
			}
			expect(t, slices.Sorted(slices.Values(rows)), want)
		}
	})
}
