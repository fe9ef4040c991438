package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	_ "github.com/weir/weir/formats/avro"
	_ "github.com/weir/weir/formats/parquet"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/sinks/internal/sinktest"
)

// lake is a folder, and the job that writes to it next.
type lake struct {
	*testing.T
	*Options
	input  spi.Stream
	engine *engine
	log    bytes.Buffer
}

func eachLake(t *testing.T, test func(l *lake)) {
	for _, format := range []string{"parquet", "avro"} {
		t.Run(format, func(t *testing.T) { test(&lake{T: t, Options: filesIn(t.TempDir(), format, time.Hour)}) })
	}
}

// typed gives the job `columns`, as names and types in turn.
func (l *lake) typed(words ...string) {
	l.Types = nil
	for pair := range slices.Chunk(words, 2) {
		l.Types = append(l.Types, spi.FieldType{Name: pair[0], Type: pair[1]})
	}
}

func (l *lake) tryOpen() (spi.Writer, error) {
	p := sinktest.Planner()
	p.Input = l.input
	plan, err := l.PlanSink(p)
	if err != nil {
		return nil, err
	}
	env := l.engine.env()
	env.Log = slog.New(slog.NewTextHandler(&l.log, nil))
	return plan.Open(l.Context(), env)
}

func (l *lake) open() spi.Writer {
	l.Helper()
	w, err := l.tryOpen()
	expect(l, err, nil)
	l.Cleanup(func() { _ = w.Close() })
	return w
}

// run writes JSON rows as a job with no saved state does, and returns the reasons for those that it refused. A field
// called at is a time.
func (l *lake) run(rows ...string) (reasons []string) {
	l.Helper()
	blocks := sinktest.Blocks(rows...)
	for _, block := range blocks {
		if at := slices.Index(block.Fields, "at"); at >= 0 {
			text, _ := block.Columns[at][0].AsText()
			if instant, err := time.Parse(time.RFC3339Nano, text); err == nil {
				block.Columns[at][0] = record.Time(instant.UnixNano())
			}
		}
	}
	l.engine = new(engine)
	sinktest.Deliver(l, l.open(), spi.Delivery{Sequence: 1, Blocks: blocks, Flush: true}, 1)
	for _, row := range l.engine.refused {
		reasons = append(reasons, row.Reason.Error())
	}
	return reasons
}

// refuses runs one row, which must be refused with these words.
func (l *lake) refuses(row string, words ...string) {
	l.Helper()
	reasons := l.run(row)
	expect(l, len(reasons), 1)
	for _, word := range words {
		if !strings.Contains(reasons[0], word) {
			l.Fatalf("%s is refused with %q, which lacks %q", row, reasons[0], word)
		}
	}
}

func (l *lake) takes(rows ...string) {
	l.Helper()
	expect(l, l.run(rows...), nil)
}

// read returns the distinct schemas of the folder's files, and their rows, in the order of their paths.
func (l *lake) read() (schemas, rows []string) {
	reading, err := spi.ReadOptions{Format: l.Format}.PlanFiles(sinktest.Planner())
	expect(l, err, nil)
	files, _ := contents(l, l.Path)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		file := io.NewSectionReader(strings.NewReader(files[name]), 0, int64(len(files[name])))
		decoder, err := reading.OpenFile(file, spi.Projection{All: true}, nil)
		expect(l, err, nil)
		schemas = append(schemas, fmt.Sprint(decoder.(spi.TypedDecoder).Types())[len("map"):])
		for block, err := decoder.Next(); !errors.Is(err, io.EOF); block, err = decoder.Next() {
			expect(l, err, nil)
			for row := range block.Len {
				rows = append(rows, string(block.Record(row).AppendJSON(nil, time.UTC)))
			}
		}
	}
	return slices.Compact(schemas), rows
}

func (l *lake) wantSchemas(want ...string) {
	l.Helper()
	schemas, _ := l.read()
	expect(l, schemas, want)
}

func (l *lake) wantRows(want ...string) {
	l.Helper()
	_, rows := l.read()
	expect(l, rows, want)
}

func counting(format string, count int) (rows []string) {
	for n := range count {
		rows = append(rows, fmt.Sprintf(format, n))
	}
	return rows
}

func TestAFewWholeNumbersLeaveRoomForFractions(t *testing.T) {
	eachLake(t, func(l *lake) {
		rows := []string{`{"v":7,"l":[1]}`, `{"v":-0.125,"l":[]}`, `{"v":99999999999999999999.000000000000000001,"l":[2.5]}`}
		for _, row := range rows {
			l.takes(row)
		}
		l.wantSchemas("[l:array<decimal> v:decimal]")
		l.wantRows(rows...)
		l.refuses(`{"v":1e-19}`, "`columns: {v: double}`", "another folder")
		l.refuses(`{"v":123456789012345678901}`, "`columns: {v: 'decimal(38,17)'}`")
		l.refuses(`{"v":"many"}`, "`columns: {v: string}`")
		l.refuses(`{"v":"007"}`, "`columns: {v: string}`")
	})
}

func TestAHundredWholeNumbersInAllPartitionsMakeIntegers(t *testing.T) {
	eachLake(t, func(l *lake) {
		l.PartitionBy = []string{"p"}
		l.takes(slices.Concat(counting(`{"p":"a","v":%d,"few":1}`, 99), []string{`{"p":"b","v":1}`})...)
		l.takes(`{"p":"c","v":3.0,"few":0.5}`, `{"p":"c","v":"4"}`)
		l.refuses(`{"p":"d","v":0.5}`, `column "v": 0.5 does not fit the type bigint`, "`columns: {v: decimal}`")
		l.wantSchemas("[few:decimal v:bigint]")
		_, rows := l.read()
		expect(l, rows[100:], []string{`{"v":3,"few":0.5}`, `{"v":4,"few":null}`})
	})
}

func TestAllOfALargeFirstFileDecides(t *testing.T) {
	for _, temporary := range []string{t.TempDir(), filepath.Join(t.TempDir(), "missing")} {
		l := &lake{T: t, Options: filesIn(t.TempDir(), "avro", time.Hour), engine: new(engine)}
		t.Run("", func(t *testing.T) {
			t.Setenv("TMPDIR", temporary)
			w := l.open()
			blocks := sinktest.Blocks(counting(`{"v":%d,"text":"`+strings.Repeat("x", 50_000)+`"}`, 100)...)
			for sequence := range uint64(4) {
				sinktest.Deliver(t, w, spi.Delivery{Sequence: sequence + 1, Blocks: blocks}, 0)
			}
			sinktest.Deliver(t, w, spi.Delivery{Sequence: 5, Blocks: sinktest.Blocks(`{"v":0.5,"late":true}`), Flush: true}, 5)
		})
		schemas, rows := l.read()
		if _, err := os.Stat(temporary); err == nil {
			expect(t, []any{schemas, len(rows), rows[400]}, []any{"[[late:boolean text:string v:decimal]]", 401, `{"v":0.5,"text":null,"late":true}`})
		} else {
			expect(t, []any{schemas, len(rows), len(l.engine.refused)}, []any{"[[text:string v:bigint]]", 400, 1})
		}
	}
}

func TestALaterFieldNeedsItsLineAndThenStays(t *testing.T) {
	eachLake(t, func(l *lake) {
		l.takes(`{"o":{"a":"x"}}`)
		l.takes(`{"o":{"b":null},"none":null}`)
		l.refuses(`{"o":{"b":[true]},"a b":1}`, "later files", "`columns: {o: 'struct<a:string,b:array<boolean>>', 'a b': decimal}`")
		l.refuses(`{"":1}`, "name is empty", "list the other fields")
		l.wantSchemas("[o:struct<a:string>]")
		l.typed("o", "struct<a:string,b:array<boolean>>", "a b", "decimal")
		l.takes(`{"o":{"b":[true]},"a b":1}`)
		l.typed()
		l.takes(`{"a b":2}`)
		l.wantSchemas("[o:struct<a:string>]", "[a b:decimal o:struct<a:string,b:array<boolean>>]")
		expect(l, l.log.String(), "")
	})
}

func TestAColumnOfNullsTakesOnlyTextUntilItIsNamedAsText(t *testing.T) {
	eachLake(t, func(l *lake) {
		l.takes(`{"v":null,"l":[],"word":"a"}`)
		l.takes(`{"v":"x","l":["y"],"word":1}`)
		l.refuses(`{"v":2}`, "first values were all null", "`columns: {v: decimal}`")
		l.refuses(`{"l":[{"k":true}]}`, "`columns: {l: 'array<struct<k:boolean>>'}`")
		l.typed("v", "string")
		l.takes(`{"v":2}`)
		l.wantRows(`{"v":null,"l":[],"word":"a"}`, `{"v":"x","l":["y"],"word":"1"}`, `{"v":"2","l":null,"word":null}`)
	})
}

func TestTimesKeepTheirUnitAndLoseNoDigits(t *testing.T) {
	eachLake(t, func(l *lake) {
		l.takes(`{"at":"1969-12-31T23:59:59.000001Z"}`)
		l.takes(`{"at":"9999-12-31 00:00:00"}`)
		l.refuses(`{"at":"2024-01-01T00:00:00.000000001Z"}`, "`columns: {at: timestamp_ns}`")
		l.refuses(`{"at":20240131}`, "does not fit the type timestamp")
		l.wantRows(`{"at":"1969-12-31T23:59:59.000001Z"}`, `{"at":"9999-12-31T00:00:00Z"}`)
	})
}

func TestColumnsGiveTypesAndConvertToThem(t *testing.T) {
	eachLake(t, func(l *lake) {
		l.typed("i", "INT", "p", "decimal(5, 2)", "f", "float", "d", "date", "t", "timestamp_ms", "w", "timestamp_ntz",
			"b", "boolean", "x", "binary", "m", "map<string,bigint>", "never", "double")
		l.takes(`{"i":"007","p":0.30000000000000004,"f":0.1,"d":"2024-02-29","t":1700000000,"w":"2024-01-01 10:00","b":"True",` +
			`"x":"\\xff00","m":{"k":1},"other":"kept"}`)
		l.wantRows(`{"i":7,"p":0.30,"f":0.1,"d":"2024-02-29","t":"2023-11-14T22:13:20Z","w":"2024-01-01T10:00:00Z","b":true,` +
			`"x":"\\xff00","m":{"k":1},"other":"kept","never":null}`)
		l.typed()
		l.refuses(`{"i":2147483648}`, "`columns: {i: bigint}`")
		l.refuses(`{"p":0.001}`, "decimal(5,2)")
		l.refuses(`{"m":{"k":0.5}}`, `{m: 'map<string,decimal>'}`)
		l.Columns = []string{"i", "f"}
		l.refuses(`{"i":1,"f":0.123456789012}`, "`columns: [i, f: double]`")
		l.takes(`{"i":1,"new":1}`)
		l.wantSchemas("[b:boolean d:date f:float i:int m:map<string,bigint> never:double other:string p:decimal(5,2) " +
			"t:timestamp_ms w:timestamp_ntz x:binary]")
	})
}

func TestBadTypesAreRefusedWhenTheJobIsChecked(t *testing.T) {
	l := &lake{T: t, Options: filesIn(t.TempDir(), "parquet", 0)}
	for _, spelling := range []string{
		"", "money", "decimal(39,1)", "decimal(2,3)", "int(4)", "array<>", "array<int", "map<array<int>,int>", "struct<a:int,a:int>",
		"struct<`a:int>", strings.Repeat("array<", 100) + "int" + strings.Repeat(">", 100),
	} {
		l.typed("v", spelling)
		if _, err := l.tryOpen(); !strings.Contains(fmt.Sprint(err), "is no type") {
			t.Errorf("%q gives %v", spelling, err)
		}
	}
}

func TestTheFilesThatAreThereOutrankColumns(t *testing.T) {
	eachLake(t, func(l *lake) {
		l.typed("v", "bigint")
		l.takes(`{"v":1}`)
		l.typed("v", "double")
		l.takes(`{"v":2}`)
		l.refuses(`{"v":2.5}`, "bigint", "move the folder's files away")
		l.wantSchemas("[v:bigint]")
		expect(l, strings.Contains(l.log.String(), "the folder's files have bigint"), true)
		expect(l, os.RemoveAll(l.Path), nil)
		l.takes(`{"v":2.5}`)
		l.wantSchemas("[v:double]")
	})
}

func TestThePlanGivesTypesAndAddsItsNewFields(t *testing.T) {
	eachLake(t, func(l *lake) {
		l.input = spi.Stream{
			Fields: []string{"n", "sum", "avg"}, Integers: []string{"n"}, Numbers: []string{"sum", "avg"}, Floats: []string{"avg"},
			Identified: true, Removes: true,
		}
		l.takes(counting(`{"n":1,"sum":%d,"avg":9007199254740993}`, 100)...)
		l.input.Fields, l.input.Removes = append(l.input.Fields, "max"), false
		l.takes(`{"n":2,"sum":0.5,"avg":1.5,"max":"z"}`)
		l.wantSchemas("[_deleted:boolean avg:double n:bigint sum:decimal]", "[_deleted:boolean avg:double max:string n:bigint sum:decimal]")
		_, rows := l.read()
		expect(l, rows[100], `{"n":2,"sum":0.5,"avg":1.5,"_deleted":false,"max":"z"}`)
	})
}

func TestTheInputsTypesOutlastACrashUnlessAValueBeliesThem(t *testing.T) {
	eachLake(t, func(l *lake) {
		l.input.TypeOf = func(string) string { return "int" }
		l.engine = new(engine)
		d := spi.Delivery{Sequence: 1, Blocks: sinktest.Blocks(`{"id":1,"v":1}`, `{"id":2,"v":0.5}`)}
		sinktest.Deliver(l, l.open(), d, 0)
		l.input.TypeOf = func(string) string { return "" }
		d.Flush = true
		sinktest.Deliver(l, l.open(), d, 1)
		l.wantSchemas("[id:int v:decimal]")
	})
}

func TestAFolderWithMixedTypesGoesOnWithTheWidest(t *testing.T) {
	eachLake(t, func(l *lake) {
		mixed := l.Path
		for i, spelling := range []string{"bigint", "decimal(38,2)", "decimal(38,1)", "string"} {
			l.Path = l.TempDir()
			l.typed("v", spelling)
			l.takes(`{"v":1}`)
			name := "part-000000000%d." + l.Format
			expect(l, os.Rename(filepath.Join(l.Path, fmt.Sprintf(name, 1)), filepath.Join(mixed, fmt.Sprintf(name, i))), nil)
		}
		l.Path = mixed
		l.typed()
		l.takes(`{"v":3}`)
		l.refuses(`{"v":0.001}`, "later files", "`columns: {v: decimal}`")
		l.typed("v", "decimal")
		l.takes(`{"v":0.001}`)
		l.wantRows(`{"v":1}`, `{"v":1.00}`, `{"v":1.0}`, `{"v":"1"}`, `{"v":3.00}`, `{"v":0.001}`)
		expect(l, strings.Contains(l.log.String(), "several types"), true)
	})
}

func TestADamagedFileIsPassedOver(t *testing.T) {
	eachLake(t, func(l *lake) {
		l.typed("v", "int")
		l.takes(`{"v":1}`)
		l.typed()
		damaged := filepath.Join(l.Path, "part-0000000005."+l.Format)
		expect(l, os.WriteFile(damaged, []byte("PAR1"), 0o600), nil)
		l.takes(`{"v":2}`)
		expect(l, os.Remove(damaged), nil)
		l.wantSchemas("[v:int]")
		expect(l, strings.Contains(l.log.String(), "cannot be read"), true)
	})
}

func TestTheSlowerOfTwoJobsOnANewFolderTakesTheOthersTypes(t *testing.T) {
	eachLake(t, func(l *lake) {
		slow := &lake{T: l.T, Options: l.Options, engine: &engine{instance: "slow"}}
		w, d := slow.open(), spi.Delivery{Sequence: 1, Blocks: sinktest.Blocks(`{"v":1}`)}
		sinktest.Deliver(l, w, d, 0)
		l.takes(counting(`{"v":%d}`, 100)...)
		d.Flush = true
		if _, err := w.Write(l.Context(), &d); err == nil || spi.IsFatal(err) {
			l.Fatalf("got %v, want an error after which the rows come again", err)
		}
		sinktest.Deliver(l, slow.open(), d, 1)
		l.wantSchemas("[v:bigint]")
	})
}

func TestARefusalAtAnyCrashLeavesOneSchema(t *testing.T) {
	eachLake(t, func(l *lake) {
		for crashAt := range 4 {
			l.Path = l.TempDir()
			steps := 0
			step := func() error {
				steps++
				if steps == crashAt+1 {
					return errors.New("crash")
				}
				return nil
			}
			l.engine = &engine{instance: "job", before: step, after: step}
			batches := [][]string{counting(`{"v":%d}`, 100), {`{"v":1}`, `{"v":0.5}`}}
			for l.engine.sequence < 2 {
				if w, err := l.tryOpen(); err == nil {
					next := l.engine.sequence + 1
					_, _ = w.Write(l.Context(), &spi.Delivery{Sequence: next, Blocks: sinktest.Blocks(batches[next-1]...), Flush: true})
					_ = w.Close()
				}
			}
			l.open()
			schemas, rows := l.read()
			expect(l, []any{schemas, len(rows)}, []any{"[[v:bigint]]", 101})
		}
	})
}

func TestALongSumIsRoundedOnlyToADoubleOrAChosenDecimal(t *testing.T) {
	a, _ := record.ParseNumber("1234.5")
	b, _ := record.ParseNumber("0.123456789012345678")
	sum, err := record.Add(a, b)
	expect(t, err, nil)
	eachLake(t, func(l *lake) {
		l.typed("cents", "decimal(9,2)")
		l.engine = new(engine)
		block := &record.Block{}
		block.Reset([]string{"exact", "mixed", "cents"})
		block.Append(sum, sum, sum)
		block.Append(record.Int(1), record.Float(1e-40), record.Float(-0.126))
		sinktest.Deliver(l, l.open(), spi.Delivery{Sequence: 1, Blocks: []*record.Block{block}, Flush: true}, 1)
		l.wantRows(`{"exact":1234.623456789012345678,"mixed":1234.6234567890124,"cents":1234.62}`, `{"exact":1,"mixed":1e-40,"cents":-0.13}`)
		l.refuses(`{"mixed":1234.623456789012345678}`, "does not fit the type double")
	})
}
