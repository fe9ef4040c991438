package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// rangeReaders stands in for the job's other cores.
type rangeReaders struct {
	read func(ctx context.Context, request []byte, chunk *spi.Chunk) ([]byte, error)
	// early, if set, says whether a range is read as it starts. Otherwise it is read when it is waited for.
	early func() bool
	// fails, if set, says whether a range cannot be read.
	fails                func() bool
	started, open, taken int
}

func (*rangeReaders) Ahead() int { return 4 }
func (*rangeReaders) Nodes() int { return 1 }

func (r *rangeReaders) Start(request []byte) spi.Range {
	r.started++
	r.open++
	started := &testRange{readers: r, request: request}
	if r.early != nil && r.early() {
		started.Wait(context.Background())
	}
	return started
}

type testRange struct {
	readers         *rangeReaders
	request, result []byte
	chunk           spi.Chunk
}

func (t *testRange) Wait(ctx context.Context) []byte {
	if t.request != nil && (t.readers.fails == nil || !t.readers.fails()) {
		t.result, _ = t.readers.read(ctx, t.request, &t.chunk)
	}
	t.request = nil
	return t.result
}

func (t *testRange) Take(chunk *spi.Chunk) {
	chunk.Data = t.chunk.Data
	chunk.Dialect = t.chunk.Dialect
	t.readers.open--
	t.readers.taken++
}

func (t *testRange) Discard() { t.readers.open-- }

// story reads to the end, with a restart whenever restarts says so. It returns each record and each dead letter with
// its origin, and then where each split stands.
func (j *job) story(restarts func() bool) (records, letters, places []string) {
	for chunk := new(spi.Chunk); ; chunk.Reset() {
		j.start()
		err := j.reader.Read(context.Background(), chunk)
		if errors.Is(err, io.EOF) {
			break
		}
		must(j, err)
		for _, p := range chunk.Positions {
			j.positions[p.Split] = p.Value
		}
		for _, refused := range chunk.Refused {
			letters = append(letters, fmt.Sprint(spi.Origin(chunk.Source, refused.Line), refused.Reason))
		}
		reject := func(line int, raw []byte, _ error) {
			letters = append(letters, spi.Origin(chunk.Source, chunk.Line+int64(line))+string(raw))
		}
		decoder := j.reader.reading.NewDecoder(j.projection)
		decoder.Start(chunk.Data, chunk.Dialect)
		for block := decoder.Next(reject); block != nil; block = decoder.Next(reject) {
			for row := range block.Len {
				whole, line := decoder.Record(row)
				origin := spi.Origin(chunk.Source, chunk.Line+int64(line))
				records = append(records, string(record.AppendValue([]byte(origin), whole)))
			}
		}
		if restarts() {
			j.restart()
		}
	}
	j.restart()
	for _, saved := range j.positions {
		var p position
		must(j, p.decode(saved))
		places = append(places, fmt.Sprint(p.path(), p.Offset, p.Read, string(p.state), p.Done))
	}
	clear(j.positions)
	slices.Sort(letters)
	slices.Sort(places)
	return records, letters, places
}

func TestRangesChangeNoRecordLineOrPosition(t *testing.T) {
	pad := strings.Repeat("x", 400)
	long := strings.Repeat("y", 20<<10)
	cases := []struct {
		name, format, start string
		// usual has a %d. One of odd comes about once in two ranges.
		usual     string
		odd       []string
		maxRecord spi.Size
		// rarelyFits is for input in which most lines start no record.
		rarelyFits bool
	}{
		{name: "lines", format: "lines", start: "\uFEFF", usual: "%d " + pad + "\r\n",
			odd: []string{long + "\n", "\x00\x00\x00\x00after a hole\n", "\xff\n", "\n\n"}},
		{name: "json", format: "json", usual: `{"n":%d,"pad":"` + pad + "\"}\n",
			odd: []string{"{\"cut\":\n", "\n\n", "no object\n", `{"a":1}{"a":2}` + "\n", `{"a":"` + long + "\"}\n"}},
		{name: "an array", format: "json", start: "[\n", usual: ` {"n":%d,"pad":"` + pad + "\"},\n",
			odd: []string{"{\"last\":1}\n]\n[\n"}, maxRecord: 1 << 20},
		{name: "indented objects", format: "json", usual: "{\n \"n\": %d,\n \"in\": [\n{\"pad\":\"" + pad + "\"}\n]\n}\n",
			rarelyFits: true},
		{name: "csv", format: "csv", start: "first,second\n", usual: "%d," + pad + "\n",
			odd: []string{"second,first\n", "first,second\n", "1,\"stray\n", "1,2,3\n", "1," + long + "\n"}},
		{name: "quoted rows", format: "csv", start: "first,second\n", usual: "%d,\"a\n" + pad + "\nb\"\n",
			rarelyFits: true},
		{name: "some quoted rows", format: "csv", start: "first,second\n",
			usual: "%d," + pad + "\n1,\"a\n" + pad[:200] + "\nb\"\n"},
	}
	for seed, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, uint64(seed)))
			j := newJob(t, "")
			j.mode = spi.Once
			j.options.ReadOptions = spi.ReadOptions{Format: c.format, MaxRecord: cmp.Or(c.maxRecord, 16<<10)}
			for i, size := range []int{5 * rangeBytes, 1000, 2 * rangeBytes, rangeBytes / 2} {
				text := []byte(c.start)
				for n := 0; len(text) < size; n++ {
					if len(c.odd) > 0 && random.IntN(2*rangeBytes/len(c.usual)) == 0 {
						text = append(text, c.odd[random.IntN(len(c.odd))]...)
					}
					text = fmt.Appendf(text, c.usual, n)
				}
				j.write(fmt.Sprint(i), string(text[:len(text)-i%2])) // Some lack the last line end.
			}
			readers := j.ranges
			j.ranges = nil
			records, letters, places := j.story(func() bool { return false })

			j.ranges = readers
			readers.fails = func() bool { return random.IntN(10) == 0 }
			gotRecords, gotLetters, gotPlaces := j.story(func() bool { return random.IntN(8) == 0 })
			if !slices.Equal(gotRecords, records) || len(records) < 1000 {
				t.Errorf("got %d records, which are not the %d without ranges", len(gotRecords), len(records))
			}
			if !slices.Equal(gotLetters, letters) {
				t.Errorf("got the dead letters %.200q, want %.200q", gotLetters, letters)
			}
			if !slices.Equal(gotPlaces, places) {
				t.Errorf("got the positions %q, want %q", gotPlaces, places)
			}
			if readers.started == 0 || readers.taken == 0 && !c.rarelyFits {
				t.Errorf("%d of %d ranges were taken", readers.taken, readers.started)
			}
		})
	}
}

// paddedLines returns lines of 100 bytes that start with a label and their number.
func paddedLines(label string, count int) []string {
	lines := make([]string, count)
	for n := range lines {
		lines[n] = fmt.Sprintf("%s%0*d", label, 99-len(label), n)
	}
	return lines
}

func TestRangesLeaveTheReaderOnlyTheStartOfEachFile(t *testing.T) {
	j := newJob(t, "")
	lines := paddedLines("a", 2*rangeBytes/100)
	for _, name := range []string{"a", "b", "c"} {
		j.write(name, name+strings.Join(lines, "\n")+"\n")
	}
	got, _ := j.look()
	if len(got) != 3*len(lines) || j.ranges.started != 6 || j.ranges.taken != 6 {
		t.Errorf("read %d lines, and took %d of %d ranges", len(got), j.ranges.taken, j.ranges.started)
	}
}

func TestRangesThatNeverFitAreSoonGivenUp(t *testing.T) {
	const size = 40
	j := newJob(t, "")
	j.ranges.fails = func() bool { return true }
	lines := paddedLines("a", size*rangeBytes/100)
	j.write("a", strings.Join(lines, "\n")+"\n")
	if got, _ := j.look(); !slices.Equal(got, lines) || j.ranges.started > size/2 {
		t.Errorf("read %d lines, and started %d ranges", len(got), j.ranges.started)
	}
}

func TestRangesOfAnotherGenerationAreNeverTaken(t *testing.T) {
	old, fresh := paddedLines("old", 5*rangeBytes/100), paddedLines("new", 5*rangeBytes/100)
	rotations := map[string]func(j *job){
		"by renaming": func(j *job) { j.move("a.log", "a.log.1") },
		"by copying": func(j *job) {
			j.write("a.log.1", j.text("a.log"))
			must(j, os.Truncate(j.at("a.log"), 0))
		},
	}
	for name, rotate := range rotations {
		// Each bit says whether one of the ranges is read before the rotation.
		for _, early := range []int{0b0000, 0b0101, 0b1011, 0b1111} {
			t.Run(fmt.Sprintf("%s %04b", name, early), func(t *testing.T) {
				j := newJob(t, "a.log")
				j.ranges.early = func() bool { return early>>(j.ranges.started-1)&1 == 1 }
				j.write("a.log", strings.Join(old, "\n")+"\n")
				var got []string
				for j.ranges.taken == 0 {
					lines, err := j.chunk()
					must(t, err)
					got = append(got, lines...)
				}
				rotate(j)
				j.append("a.log", strings.Join(fresh, "\n")+"\n")
				for range 2 {
					lines, _ := j.look()
					got = append(got, lines...)
				}
				if !slices.Equal(got, slices.Concat(old, fresh)) {
					t.Errorf("read %d lines, which are not the %d old and then the new", len(got), len(old))
				}
			})
		}
	}
}
