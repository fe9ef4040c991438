package transforms

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// transcript notes a mapper's output: each row as JSON and each rejection, behind the input row that it came from.
type transcript struct{ lines []string }

func (o *transcript) Emit(b *record.Block, from []int32) {
	for row := range b.Len {
		source := row
		if from != nil {
			source = int(from[row])
		}
		o.lines = append(o.lines, fmt.Sprintf("%d %s", source, b.Record(row).AppendJSON(nil, time.UTC)))
	}
}

func (o *transcript) Reject(row int, reason error) {
	o.lines = append(o.lines, fmt.Sprintf("%d rejected: %v", row, reason))
}

// blockOfObjects makes a block with the fields of the first object.
func blockOfObjects(objects ...string) *record.Block {
	b := &record.Block{}
	for i, text := range objects {
		object, err := record.ParseJSON(text)
		if err != nil {
			panic(err)
		}
		if i == 0 {
			for _, field := range object.Fields() {
				b.Fields, b.Columns = append(b.Fields, field.Name), append(b.Columns, nil)
			}
		}
		var values []record.Value
		for _, name := range b.Fields {
			values = append(values, object.Get(name))
		}
		b.Append(values...)
	}
	return b
}

func mustPlan(t testing.TB, step spi.Transform) spi.TransformPlan {
	t.Helper()
	plan, err := step.PlanTransform(&spi.Planner{Zone: time.UTC})
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func mustStart(t testing.TB, step spi.Transform) spi.Mapper {
	t.Helper()
	mapper, err := mustPlan(t, step).New(t.Context(), &spi.TransformEnv{Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	return mapper
}

func transcribe(t testing.TB, mapper spi.Mapper, in *record.Block) []string {
	t.Helper()
	before, out := record.AppendBlock(nil, in), &transcript{}
	if err := mapper.Map(in, out); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(before, record.AppendBlock(nil, in)) {
		t.Error("the mapper changed its input")
	}
	return out.lines
}

// expectRows runs the step twice, so that anything left over from the first block shows.
func expectRows(t *testing.T, step spi.Transform, in *record.Block, want ...string) {
	t.Helper()
	mapper := mustStart(t, step)
	for range 2 {
		if got := transcribe(t, mapper, in); !slices.Equal(got, want) {
			t.Fatalf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
}

func TestSplitPutsPiecesInPlaceOfTheField(t *testing.T) {
	in := blockOfObjects(`{"word":0,"line":" a,b  c,","z":1}`, `{"line":null}`, `{"line":1.50,"z":2}`, `{"line":[1]}`)
	rejection := "3 rejected: line is [1], which is not text; for a list, use `explode`"
	expectRows(t, &Split{Field: "line", As: "word"}, in,
		rejection, `0 {"word":"a,b","z":1}`, `0 {"word":"c,","z":1}`, `2 {"word":"1.50","z":2}`)
	expectRows(t, &Split{Field: "line", As: "word", Separator: ","}, in,
		rejection, `0 {"word":" a","z":1}`, `0 {"word":"b  c","z":1}`, `2 {"word":"1.50","z":2}`)
	expectRows(t, &Split{Field: "a.b", As: "w", Pattern: `\W`}, blockOfObjects(`{"a":{"b":"x, y"}}`),
		`0 {"a":{"b":"x, y"},"w":"x"}`, `0 {"a":{"b":"x, y"},"w":"y"}`)
}

// wordSink gathers the last column of what it is given, or only counts rows.
type wordSink struct {
	spi.Output
	counting      bool
	words         []string
	rows, largest int
}

func (o *wordSink) Emit(b *record.Block, from []int32) {
	o.rows, o.largest = o.rows+b.Len, max(o.largest, b.Len)
	for row := 0; row < b.Len && !o.counting; row++ {
		word, _ := b.Columns[0][row].AsText()
		o.words = append(o.words, fmt.Sprint(from[row], " ", word))
	}
}

func TestWordsAreThoseOfTheStandardLibrary(t *testing.T) {
	alphabet := []rune("ab\x00\x08\x0e\x1f!中éあ\u0089\u00e0\u200b😭 \t\n\v\f\r\u0085\u00a0\u1680\u2003\u2028\u202f\u205f\u3000")
	random := rand.New(rand.NewPCG(5, 6))
	in := &record.Block{Fields: []string{"line"}, Columns: make([][]record.Value, 1)}
	var want []string
	for row := range 5000 {
		line, letters := make([]rune, random.IntN(1<<random.IntN(9))), 1+random.IntN(len(alphabet))
		for i := range line {
			line[i] = alphabet[random.IntN(letters)]
		}
		if row == 100 {
			line = []rune(strings.Repeat("a ", 10*record.BlockRows))
		}
		in.Append(record.Text(string(line)))
		for _, word := range strings.Fields(string(line)) {
			want = append(want, fmt.Sprint(row, " ", word))
		}
	}
	out := &wordSink{}
	if err := mustStart(t, &Split{Field: "line", As: "word"}).Map(in, out); err != nil || !slices.Equal(out.words, want) {
		t.Errorf("the %d words differ from the %d wanted (error %v)", len(out.words), len(want), err)
	}
	if out.largest > pieceRoom {
		t.Errorf("a block has %d rows", out.largest)
	}
}

func TestExplodeMakesARecordOfEachElement(t *testing.T) {
	expectRows(t, &Explode{Field: "xs"}, blockOfObjects(`{"xs":[1,null],"id":7}`, `{"xs":[]}`, `{}`, `{"xs":"a"}`),
		"3 rejected: xs is \"a\", which is not a list; to cut up text, use `split`", `0 {"xs":1,"id":7}`, `0 {"xs":null,"id":7}`)
}

func TestFilterKeepsWhatIsTrue(t *testing.T) {
	in := blockOfObjects(`{"n":1}`, `{"n":"10"}`, `{"n":"x"}`, `{}`)
	expectRows(t, &Filter{"n > 9"}, in, `2 rejected: n is "x", which is not a number and cannot be compared with 9`, `1 {"n":"10"}`)
	expectRows(t, &Filter{"false"}, in)
	expectRows(t, &Filter{"n"}, blockOfObjects(`{"n":1}`, `{"n":true}`),
		"0 rejected: n: 1 is a number, not true or false; compare it with something", `1 {"n":true}`)
}

func TestSetSeesEarlierFieldsAndRejectsARowOnce(t *testing.T) {
	step := &Set{spi.Assignments{{Name: "b", Value: "a * 2"}, {Name: "a", Value: "a + b + (c ?? 0)"}}}
	expectRows(t, step, blockOfObjects(`{"a":1}`, `{"a":"x"}`, `{"a":2}`),
		`1 rejected: cannot set b: a is "x", which is not a number`, `0 {"a":3,"b":2}`, `2 {"a":6,"b":4}`)
	want := spi.Reads{Only: true, Required: []string{"a"}, Optional: []string{"c"}}
	if got := mustPlan(t, step).Reads; !reflect.DeepEqual(got, want) {
		t.Errorf("it reads %+v, want %+v", got, want)
	}
}

func TestSelectKeepsFieldsInItsOrder(t *testing.T) {
	expectRows(t, &Select{[]string{"z", "a.b", "none"}}, blockOfObjects(`{"a":{"b":1},"y":2,"z":3}`), `0 {"z":3,"a.b":1,"none":null}`)
}

func TestBadOptionsAreRefused(t *testing.T) {
	by := spi.Pairs{{Left: "id", Right: "id"}}
	for want, step := range map[string]spi.Transform{
		"not both":           &Split{Separator: ",", Pattern: ","},
		"pattern: error":     &Split{Pattern: "("},
		"not true or false":  &Filter{`"status > 5"`},
		"b: there is no":     &Set{spi.Assignments{{Name: "a", Value: "1 +"}, {Name: "b", Value: "f(1)"}}},
		"listed twice":       &Select{[]string{"a", "a"}},
		"be one receiver":    &Lookup{By: by},
		`did you mean "ids"`: &Lookup{By: by, From: (&fakeTable{fields: []string{"ids"}}).steps()},
	} {
		if _, err := step.PlanTransform(&spi.Planner{Zone: time.UTC}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%T gives %v; want an error with %q", step, err, want)
		}
	}
}

func proseBlock() *record.Block {
	random := rand.New(rand.NewPCG(7, 8))
	in := &record.Block{Fields: []string{"line"}, Columns: make([][]record.Value, 1)}
	for range 8 * record.BlockRows {
		words := make([]string, 6+random.IntN(9))
		for i := range words {
			if words[i] = "abcdefgh"[:2+random.IntN(7)]; random.IntN(33) == 0 {
				words[i] = "中文"
			}
		}
		in.Append(record.Text(strings.Join(words, " ")))
	}
	return in
}

func TestStepsDoNotAllocateForEachRecord(t *testing.T) {
	in, out := proseBlock(), &wordSink{counting: true}
	for _, step := range []spi.Transform{
		&Split{Field: "line", As: "word"}, &Split{Field: "line", As: "word", Separator: " "}, &Filter{"len(line) > 50"},
		&Set{spi.Assignments{{Name: "x", Value: "upper(line)"}}}, &Select{[]string{"line", "x"}},
		&Lookup{By: spi.Pairs{{Left: "line", Right: "id"}}, From: newFakeTable(`{"id":1,"v":2}`).steps()},
	} {
		mapper := mustStart(t, step)
		if n := testing.AllocsPerRun(3, func() { _ = mapper.Map(in, out) }); n > 2 {
			t.Errorf("%T takes %v allocations a block", step, n)
		}
	}
}

func BenchmarkSplitWords(b *testing.B) {
	in, out, mapper := proseBlock(), &wordSink{counting: true}, mustStart(b, &Split{Field: "line", As: "word"})
	for b.Loop() {
		_ = mapper.Map(in, out)
	}
	b.ReportMetric(float64(b.Elapsed())/float64(out.rows), "ns/word")
}
