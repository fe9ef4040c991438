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
			d.Blocks[3].Columns[0][0] = record.Text(strings.Repeat("z", memberBytes/8))
		}
		deliveries = append(deliveries, d)
	}
	return deliveries
}

// writeAll returns the text of each file, and the rows that were refused. It counts the deliveries that a lane has
// prepared, unless prepared is nil and so there is no lane.
func writeAll(t *testing.T, o Options, deliveries []spi.Delivery, prepared *int) []any {
	o.Path = t.TempDir()
	saved := new(engine)
	planner := sinktest.Planner()
	planner.Input.Removes = true
	plan, err := o.PlanSink(planner)
	expect(t, err, nil)
	w, err := plan.Open(t.Context(), saved.env())
	expect(t, err, nil)
	l := plan.NewLane()
	var hint []byte
	for _, d := range deliveries {
		data, refused := l.Prepare(nil, slices.All(d.Blocks), hint)
		fits := false
		if prepared != nil && data != nil {
			fits, hint = w.(spi.LaneWriter).Fits(data)
		}
		if fits {
			*prepared++
			d.Blocks = nil
			d.Prepared = data
			saved.refused = append(saved.refused, refused...)
		}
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
			prepared := 0
			expect(t, writeAll(t, o, deliveries, &prepared), writeAll(t, o, deliveries, nil))
			if prepared == 0 {
				t.Errorf("no lane had a part in %s, variant %d", format, variant)
			}
		}
	}
}

func TestALaneLearnsTheColumnsOfTheFile(t *testing.T) {
	o := filesIn(t.TempDir(), "csv", 0)
	w := sinktest.Open(t, o, new(engine).env())
	sinktest.Deliver(t, w, spi.Delivery{Sequence: 1, Blocks: sinktest.Blocks(`{"a":1,"b":2}`)}, 0)
	plan, err := o.PlanSink(sinktest.Planner())
	expect(t, err, nil)
	var prepared, hint []byte
	for _, want := range []bool{false, true} {
		var fits bool
		prepared, _ = plan.NewLane().Prepare(nil, slices.All(sinktest.Blocks(`{"b":4,"a":3}`)), hint)
		fits, hint = w.(spi.LaneWriter).Fits(prepared)
		expect(t, fits, want)
	}
	sinktest.Deliver(t, w, spi.Delivery{Sequence: 2, Prepared: prepared, EndsBatch: true}, 2)
	expectFiles(t, o.Path, map[string]string{"part-0000000001.csv": "a,b\n1,2\n3,4\n"})
}

func TestAnotherTextEncodingHasNoLanes(t *testing.T) {
	o := filesIn(t.TempDir(), "json", 0)
	o.Encoding = "utf-16le"
	plan, err := o.PlanSink(sinktest.Planner())
	expect(t, []any{plan.NewLane == nil, err}, []any{true, nil})
}
