package files

import (
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/sinks/internal/sinktest"
)

// mixedDeliveries mostly have rows of one shape, and now and then one of another, a removal or an unfit value.
func mixedDeliveries(seed uint64) (deliveries []spi.Delivery) {
	random := rand.New(rand.NewPCG(seed, 0))
	usual := `{"n":%d,"p":"%c","text":"a"}`
	odd := []string{
		`{"text":"b","p":"%[2]c","n":%[1]d}`,
		`{"n":%d,"p":"%c","text":"two\nlines"}`,
		`{"n":%d,"p":"%c","more":1}`,
		`{"n":%d,"p":"%c","_deleted":1}`,
		`{"n":%d,"q":"%c","p":"__HIVE_DEFAULT_PARTITION__"}`,
		`{"p":"%[2]c"}`,
	}
	for sequence := range uint64(12) {
		d := spi.Delivery{Sequence: sequence + 1, EndsBatch: sequence%6 == 5}
		for row := range 4 {
			shape := usual
			if random.IntN(5) == 0 {
				shape = odd[random.IntN(len(odd))]
			}
			d.Blocks = append(d.Blocks, sinktest.Blocks(fmt.Sprintf(shape, row, 'a'+random.IntN(2)))...)
		}
		d.Blocks[0].Removed = random.IntN(8) == 0
		if sequence == 3 {
			d.Blocks[3].Columns[0][0] = record.Text(strings.Repeat("z", memberBytes/4))
		}
		deliveries = append(deliveries, d)
	}
	return deliveries
}

// writeAll returns the text of each file, and the rows that were refused. prepare may give a delivery a lane.
func writeAll(t *testing.T, o Options, deliveries []spi.Delivery, prepare func(spi.Writer, *spi.Delivery)) []any {
	o.Path = t.TempDir()
	saved := new(engine)
	planner := sinktest.Planner()
	planner.Input.Removes = true
	plan, err := o.PlanSink(planner)
	expect(t, err, nil)
	w, err := plan.Open(t.Context(), saved.env())
	expect(t, err, nil)
	for _, d := range deliveries {
		prepare(w, &d)
		_, err := w.Write(t.Context(), &d)
		expect(t, err, nil)
	}
	expect(t, w.Close(), nil)
	files, hidden := contents(t, o.Path)
	if compression := compressions[o.Compression]; compression != nil {
		for name, packed := range files {
			reader, err := compression.open(strings.NewReader(packed))
			expect(t, err, nil)
			text, err := io.ReadAll(reader)
			expect(t, []error{err, reader.Close()}, []error{nil, nil})
			files[name] = string(text)
		}
	}
	return []any{numberless(files), hidden, saved.refused}
}

// numberless lists each folder's files in order. The files of one commit take their numbers in any order of folders.
func numberless(files map[string]string) map[string][]string {
	folders := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		folders[path.Dir(name)] = append(folders[path.Dir(name)], files[name])
	}
	return folders
}

func TestLanesChangeNothingInTheFiles(t *testing.T) {
	for i, format := range []string{"json", "lines", "logfmt", "csv", "csv", "tsv", "excel"} {
		for variant := range 3 {
			o := *filesIn("", format, 0)
			o.Compression = []string{"", "gzip", "zstd"}[(i+variant)%3]
			if variant == 1 {
				o.PartitionBy = []string{"p"}
			}
			if i == 4 {
				o.Columns = []string{"text", "n"}
			}
			deliveries := mixedDeliveries(uint64(i*3 + variant))
			want := writeAll(t, o, deliveries, func(spi.Writer, *spi.Delivery) {})
			var lanes [2]spi.Lane
			got := writeAll(t, o, deliveries, func(w spi.Writer, d *spi.Delivery) {
				l := &lanes[d.Sequence%2]
				if *l == nil {
					*l = w.(spi.LaneWriter).NewLane()
				}
				d.Lane = *l
				d.Lane.Prepare(d.Blocks)
			})
			expect(t, got, want)
		}
	}
}

func TestALaneLearnsTheColumnsOfTheFile(t *testing.T) {
	dir := t.TempDir()
	w := sinktest.Open(t, filesIn(dir, "csv", 0), new(engine).env())
	sinktest.Deliver(t, w, spi.Delivery{Sequence: 1, Blocks: sinktest.Blocks(`{"a":1,"b":2}`)}, 0)
	l := w.(spi.LaneWriter).NewLane()
	// The lane is shown other rows than the writer, so the file tells which of the two has encoded each delivery.
	for sequence := range uint64(2) {
		l.Prepare(sinktest.Blocks(`{"b":"lane","a":3}`))
		sinktest.Deliver(t, w, spi.Delivery{Sequence: 2 + sequence, Lane: l, Blocks: sinktest.Blocks(`{"b":"writer","a":3}`)}, 0)
	}
	sinktest.Deliver(t, w, spi.Delivery{Sequence: 3, Flush: true}, 3)
	expectFiles(t, dir, map[string]string{"part-0000000001.csv": "a,b\n1,2\n3,writer\n3,lane\n"})
}

func TestAnotherTextEncodingHasNoLanes(t *testing.T) {
	o := filesIn(t.TempDir(), "json", 0)
	o.Encoding = "utf-16le"
	expect(t, sinktest.Open(t, o, new(engine).env()).(spi.LaneWriter).NewLane(), nil)
}
