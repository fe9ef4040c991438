package groups_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	_ "github.com/weir/weir/formats/avro"
	_ "github.com/weir/weir/formats/parquet"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

var everything = spi.Projection{All: true}

func eachFormat(t *testing.T, test func(t *testing.T, format string)) {
	for _, format := range []string{"parquet", "avro"} {
		t.Run(format, func(t *testing.T) { test(t, format) })
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantRows(t testing.TB, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %d rows:\n%.3000s\nwant %d:\n%.3000s", len(got), strings.Join(got, "\n"), len(want), strings.Join(want, "\n"))
	}
}

// blockOf reads JSON, in which the field `at` is a time.
func blockOf(t testing.TB, row string) *record.Block {
	object, err := record.ParseJSON(row)
	must(t, err)
	block := &record.Block{Len: 1}
	for _, field := range object.Fields() {
		if text, ok := field.Value.AsText(); ok && field.Name == "at" {
			at, err := time.Parse(time.RFC3339Nano, text)
			must(t, err)
			field.Value = record.Time(at.UnixNano())
		}
		block.Fields, block.Columns = append(block.Fields, field.Name), append(block.Columns, []record.Value{field.Value})
	}
	return block
}

// series is the files of one encoder.
type series struct {
	t        testing.TB
	encoder  spi.FileEncoder
	files    [][]byte
	current  []byte
	rejected []string
}

func newSeries(t testing.TB, options spi.WriteOptions, input spi.Stream) *series {
	writing, err := options.PlanFiles(&spi.Planner{Input: input})
	must(t, err)
	return &series{t: t, encoder: writing.NewEncoder()}
}

func (s *series) addBlock(block *record.Block) {
	for next := 0; ; s.finish() {
		s.current, next = s.encoder.Append(s.current, block, next, func(_ int, reason error) { s.rejected = append(s.rejected, reason.Error()) })
		if next == block.Len {
			return
		}
	}
}

func (s *series) add(rows ...string) *series {
	for _, row := range rows {
		s.addBlock(blockOf(s.t, row))
	}
	return s
}

func (s *series) spill() *series {
	s.current = s.encoder.Spill(s.current)
	return s
}

func (s *series) finish() [][]byte {
	file, err := s.encoder.Finish(s.current)
	must(s.t, err)
	if s.current = nil; len(file) > 0 {
		s.files = append(s.files, file)
	}
	return s.files
}

func write(t testing.TB, format string, rows ...string) *series {
	return newSeries(t, spi.WriteOptions{Format: format}, spi.Stream{}).add(rows...)
}

// read makes a new cutter for each chunk, as a job would that was killed after each.
func read(t testing.TB, options spi.ReadOptions, projection spi.Projection, files ...[]byte) (rows, refused []string) {
	reading, err := options.PlanFiles(new(spi.Planner))
	must(t, err)
	decoder := reading.NewDecoder(projection)
	for _, file := range files {
		for saved := []byte(nil); ; {
			var chunk spi.Chunk
			cutter := framing.NewFileCutter(reading, bytes.NewReader(file), int64(len(file)), projection, saved)
			if err = cutter.Finish(&chunk); errors.Is(err, io.EOF) {
				break
			}
			must(t, err)
			decoder.Start(chunk.Data, nil)
			reject := func(_ int, _ []byte, reason error) { t.Fatal(reason) }
			for block := decoder.Next(reject); block != nil; block = decoder.Next(reject) {
				for row := range block.Len {
					rows = append(rows, string(block.Record(row).AppendJSON(nil, time.UTC)))
				}
			}
			for _, r := range chunk.Refused {
				refused = append(refused, fmt.Sprintf("%d: %s", r.Line, r.Reason))
			}
			saved = cutter.Save()
		}
	}
	return rows, refused
}

func readAll(t testing.TB, format string, files ...[]byte) []string {
	t.Helper()
	rows, refused := read(t, spi.ReadOptions{Format: format}, everything, files...)
	wantRows(t, refused)
	return rows
}

var varied = []string{
	`{"z":9007199254740993,"a b":"é\n\u0001","price":-0.05,"ratio":0.30000000000000004,"ok":true,"at":"1969-12-31T23:59:59.999999Z","tags":["x",null],"o":{"y":[[1],[],null],"x":{"k":"v"}}}`,
	`{"z":-9223372036854775808,"a b":"","price":12345678901234567890.1,"ratio":1e+300,"ok":false,"at":"2024-02-29T12:00:00Z","tags":[],"o":{"y":null,"x":null}}`,
	`{"z":null,"a b":null,"price":null,"ratio":null,"ok":null,"at":null,"tags":null,"o":null}`,
}

func TestValuesAndTheirOrderSurviveEveryCodec(t *testing.T) {
	eachFormat(t, func(t *testing.T, format string) {
		for _, codec := range []string{"", "none", "gzip", "zstd"} {
			s := newSeries(t, spi.WriteOptions{Format: format, Codec: codec}, spi.Stream{})
			wantRows(t, readAll(t, format, s.add(varied...).finish()...), varied...)
		}
	})
}

func TestAColumnHoldsEveryValueOfItsFirstFile(t *testing.T) {
	eachFormat(t, func(t *testing.T, format string) {
		for _, c := range [][2]string{
			{`null 9007199254740993 0.250`, `null 9007199254740993 0.25`},
			{`18446744073709551616 1e3`, `18446744073709551616 1000`},
			{`3 0.1234567890123`, `3 0.1234567890123`},
			{`123456789012345678901234567890 0.5`, `123456789012345678901234567890.00000000 0.50000000`},
			{`1 0.1234567890123456789012345`, `1 0.1234567890123456789012345`},
			{`1e30 5`, `1e+30 5`},
			{`9007199254740993 1e-300`, `"9007199254740993" "1e-300"`},
			{`1e999 7 "x" true {"a":[1]}`, `"1e999" "7" "x" "true" "{\"a\":[1]}"`},
			{`{} {"a":1} {"b":[2.5]}`, `{"a":null,"b":null} {"a":1,"b":null} {"a":null,"b":[2.5]}`},
			{`{} null`, `"{}" null`},
		} {
			rows := func(values string) (rows []string) {
				for value := range strings.FieldsSeq(values) {
					rows = append(rows, `{"v":`+value+`}`)
				}
				return rows
			}
			files := write(t, format, rows(c[0])...).finish()
			wantRows(t, readAll(t, format, files[0]), rows(c[1])...)
		}
		nanos := []string{`{"at":"2024-01-01T00:00:00Z"}`, `{"at":"1960-01-01T00:00:00.000000001Z"}`}
		wantRows(t, readAll(t, format, write(t, format, nanos...).finish()...), nanos...)
	})
}

func TestRemovalsAndChosenColumns(t *testing.T) {
	eachFormat(t, func(t *testing.T, format string) {
		removed := blockOf(t, `{"a":{"b":1},"c":2}`)
		removed.Removed = true
		s := newSeries(t, spi.WriteOptions{Format: format}, spi.Stream{Removes: true}).add(`{"a":{"b":1}}`)
		s.addBlock(removed)
		wantRows(t, readAll(t, format, s.finish()...), `{"a":{"b":1},"c":null,"_deleted":false}`, `{"a":{"b":1},"c":2,"_deleted":true}`)

		s = newSeries(t, spi.WriteOptions{Format: format, Columns: []string{"c", "a.b"}}, spi.Stream{}).add(`{"a":{"b":1},"d":3}`)
		s.addBlock(removed)
		wantRows(t, readAll(t, format, s.finish()...), `{"c":null,"a.b":1}`)
	})
}

func TestSchemasStayBounded(t *testing.T) {
	object := func(from, n int) string {
		var members []string
		for i := range n {
			members = append(members, fmt.Sprintf(`"k%d":1`, from+i))
		}
		return "{" + strings.Join(members, ",") + "}"
	}
	s := write(t, "avro", `{}`, object(0, 10_001), object(0, 6000), object(6000, 6000))
	if files := s.finish(); len(s.rejected) != 3 || len(files) != 1 {
		t.Fatalf("%d files, and rejected %q", len(files), s.rejected)
	}
	wantRows(t, readAll(t, "avro", s.files[0]), object(0, 6000))
	wantRows(t, readAll(t, "parquet", write(t, "parquet", `{"o":`+object(0, 300)+`}`).finish()...), fmt.Sprintf(`{"o":%q}`, object(0, 300)))
}

func numbered(from, to int) (rows []string) {
	for n := from; n < to; n++ {
		rows = append(rows, fmt.Sprintf(`{"n":%d,"text":"%0*d","list":[%d,%d]}`, n, 100, n, n, -n))
	}
	return rows
}

func TestReadingGoesOnFromAnyChunkWithOnlyTheWantedFields(t *testing.T) {
	eachFormat(t, func(t *testing.T, format string) {
		rows := numbered(0, 16_000)
		files := write(t, format, rows[:11_000]...).spill().add(rows[11_000:]...).finish()
		wantRows(t, readAll(t, format, files...), rows...)
		options := spi.ReadOptions{Format: format}
		got, _ := read(t, options, spi.Projection{Fields: []string{"list"}}, files...)
		wantRows(t, got[15_999:], `{"list":[15999,-15999]}`)
		got, _ = read(t, options, spi.Projection{}, files...)
		wantRows(t, got[15_999:], `{}`)
	})
}

func TestALongRowIsADeadLetter(t *testing.T) {
	eachFormat(t, func(t *testing.T, format string) {
		files := write(t, format, `{"s":"a"}`, `{"s":"`+strings.Repeat("x", 200)+`"}`, `{"s":"b"}`).finish()
		rows, refused := read(t, spi.ReadOptions{Format: format, MaxRecord: 100}, everything, files...)
		wantRows(t, append(rows, refused...), `{"s":"a"}`, `{"s":"b"}`, "2: the row is longer than `max_record`, 100 bytes")
	})
}

func TestDamageCostsOnlyItsGroup(t *testing.T) {
	eachFormat(t, func(t *testing.T, format string) {
		rows := numbered(0, 30)
		s := write(t, format, rows[:10]...).spill()
		start := len(s.current)
		end := len(s.add(rows[10:20]...).spill().current)
		file := s.add(rows[20:]...).finish()[0]
		file[(start+end)/2] ^= 0x55
		got, refused := read(t, spi.ReadOptions{Format: format}, everything, file)
		wantRows(t, got, slices.Concat(rows[:10], rows[20:])...)
		if len(refused) != 1 || !strings.HasPrefix(refused[0], "11: 10 rows from here on cannot be read") {
			t.Fatal(refused)
		}
	})
}

type failingFile struct{}

func (failingFile) ReadAt([]byte, int64) (int, error) { return 0, io.ErrClosedPipe }

func TestAnUnfinishedOrUnreadableFileIsNotYetDamaged(t *testing.T) {
	eachFormat(t, func(t *testing.T, format string) {
		file := write(t, format, varied...).finish()[0]
		reading, err := spi.ReadOptions{Format: format}.PlanFiles(new(spi.Planner))
		must(t, err)
		if err := framing.NewFileCutter(reading, failingFile{}, 100, everything, nil).Cut(new(spi.Chunk)); !errors.Is(err, io.ErrClosedPipe) {
			t.Fatal(err)
		}
		for _, size := range []int{0, 2, 50, len(file) - 20, len(file) - 1} {
			cutter, chunk := framing.NewFileCutter(reading, bytes.NewReader(file), int64(size), everything, nil), new(spi.Chunk)
			if err := cutter.Cut(chunk); !errors.Is(err, framing.ErrCutShort) {
				t.Fatalf("at %d bytes: %v", size, err)
			}
			if must(t, cutter.Finish(chunk)); len(chunk.Refused) != 1 || !strings.Contains(chunk.Refused[0].Reason, "cut short") {
				t.Fatalf("at %d bytes: %v", size, chunk.Refused)
			}
		}
	})
}

// maul reads a file with random bytes changed, which must neither panic nor take much memory.
func maul(t *testing.T, format string, file []byte, times int) {
	random := rand.New(rand.NewPCG(1, 2))
	var before, after runtime.MemStats
	for range times {
		damaged, at := bytes.Clone(file), random.IntN(len(file))
		if damaged[at] = byte(random.Uint32()); random.IntN(3) == 0 {
			copy(damaged[at:], "\xfe\xff\xff\xff\x07")
		}
		runtime.ReadMemStats(&before)
		read(t, spi.ReadOptions{Format: format}, everything, damaged)
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 300<<20 {
			t.Fatalf("damage at byte %d took %d bytes of memory", at, after.TotalAlloc-before.TotalAlloc)
		}
	}
}

func TestAnyDamageIsSurvived(t *testing.T) {
	eachFormat(t, func(t *testing.T, format string) {
		maul(t, format, newSeries(t, spi.WriteOptions{Format: format, Codec: "none"}, spi.Stream{}).add(varied...).finish()[0], testserver.Effort(200, 1000))
	})
}

func TestOnlyFilesCanCarryTheFormats(t *testing.T) {
	eachFormat(t, func(t *testing.T, format string) {
		p := new(spi.Planner)
		_, stream := spi.ReadOptions{Format: format}.Plan(p)
		_, messages := framing.PlanMessages(spi.ReadOptions{Format: format}, p)
		_, output := spi.WriteOptions{Format: format}.Plan(p)
		_, encoding := spi.WriteOptions{Format: format, Encoding: "gbk"}.PlanFiles(p)
		_, columns := spi.ReadOptions{Format: format, Columns: []string{"a"}}.PlanFiles(p)
		if got := fmt.Sprint(stream, messages, output, encoding, columns); strings.Count(got, "only `files`") != 3 || strings.Count(got, "leave this out") != 2 {
			t.Fatal(got)
		}
	})
}

func BenchmarkFormats(b *testing.B) {
	block := new(record.Block)
	block.Reset([]string{"n", "word", "price", "at"})
	price, _ := record.ParseNumber("12.50")
	for n := range int64(record.BlockRows) {
		block.Append(record.Int(n), record.Text(fmt.Sprint("word", n)), price, record.Time(n*1e9))
	}
	for _, format := range []string{"parquet", "avro"} {
		encode := func() []byte {
			s := write(b, format)
			for range 200 {
				s.addBlock(block)
			}
			return s.finish()[0]
		}
		file := encode()
		reading, err := spi.ReadOptions{Format: format}.PlanFiles(new(spi.Planner))
		must(b, err)
		var chunk spi.Chunk
		for name, run := range map[string]func(){"write": func() { encode() }, "read": func() {
			for cutter := framing.NewFileCutter(reading, bytes.NewReader(file), int64(len(file)), everything, nil); cutter.Cut(&chunk) == nil; {
				chunk.Reset()
			}
		}} {
			b.Run(format+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					run()
				}
				b.ReportMetric(float64(b.N*200*block.Len)/b.Elapsed().Seconds(), "rows/s")
			})
		}
	}
}
