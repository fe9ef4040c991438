package transforms

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	_ "github.com/weir/weir/formats"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// parseOutcome has what became of each input row.
type parseOutcome []string

func (o parseOutcome) Emit(block *record.Block, from []int32) {
	for row := range block.Len {
		o[from[row]] += strings.ReplaceAll(string(block.Record(row).AppendJSON(nil, time.UTC)), `"`, "'")
	}
}

func (o parseOutcome) Reject(row int, reason error) { o[row] += reason.Error() }

func TestParseReplacesTheFieldByThoseInIt(t *testing.T) {
	all := spi.Projection{All: true}
	for name, c := range map[string]struct {
		step        Parse
		wanted      spi.Projection
		texts, want []string
	}{
		"json": {Parse{Format: "json"}, all,
			[]string{`{"a":1}`, `{"a":`, `{"z":2,"a":3}`, " ", "{\n\"a\":4}", "{}\n{}"},
			[]string{"{'id':0,'a':1,'z':'outer'}", "invalid JSON", "{'id':2,'z':2,'a':3}", "0 records", "{'id':4,'a':4,'z':'outer'}", "2 records"}},
		"a wanted field that the text lacks keeps its value": {Parse{Format: "json"}, spi.Projection{Fields: []string{"z"}},
			[]string{`{"a":1}`, `{"z":null}`}, []string{"{'id':0,'z':'outer'}", "{'id':1,'z':null}"}},
		"csv": {Parse{Format: "csv", Columns: []string{"a", "b"}}, all,
			[]string{`x,"y`, `1",2`, "a,b", "1;2", ",", "\"x\ny\",2"},
			[]string{"quote", `'a':'1\'','b':'2'`, "'a':'a','b':'b'", "'a':'1','b':'2'", "'a':null,'b':null", `'a':'x\ny','b':'2'`}},
		"access_log": {Parse{Format: "access_log"}, all,
			[]string{"junk", `::1 - - [10/Oct/2024:13:55:36 +0000] "GET / HTTP/1.1" 200 1`}, []string{"cannot parse line", "{'id':1,'client':'::1'"}},
		"objects on one line": {Parse{Format: "json"}, all,
			[]string{`{"a":1}{"a":2}`, `{"a":3}`, `{"a":"}{"a":4}`}, []string{"`many: true`", "{'id':1,'a':3,'z':'outer'}", "`many: true`"}},
		"many": {Parse{Format: "json", Many: true}, all,
			[]string{`{"a":1} {"b":2}`, `[{"a":3}]`, `{"a":4}{"a":`},
			[]string{"{'id':0,'a':1,'z':'outer'}{'id':0,'b':2,'z':'outer'}", "{'id':1,'a':3,'z':'outer'}", "invalid JSON"}},
		"escapes, nulls and text": {Parse{Format: "csv", Columns: []string{"a", "b"}, Escape: `\`, Null: []string{"-"}},
			spi.Projection{All: true, Text: []string{"a"}},
			[]string{`"x\"",-`, "1,5;2,5"}, []string{`'a':'x\'','b':null`, "'a':'1,5','b':'2.5'"}},
		"logfmt": {Parse{Format: "logfmt"}, all, []string{`a=1 z="x y"`, "prose"}, []string{"{'id':0,'a':'1','z':'x y'}", "has none"}},
		"syslog": {Parse{Format: "syslog"}, all, []string{"<11>job: failed\n\tat Main"}, []string{`'message':'failed\n\tat Main'`}},
		"pattern": {Parse{Pattern: `^(?:(?P<n>\d+)|#(?P<n>\w+))(?P<mark>!)?`}, all,
			[]string{"12!", "no", "#ab"}, []string{"{'id':0,'n':'12','mark':'!','z':'outer'}", "does not match", "{'id':2,'n':'ab','mark':null,'z':'outer'}"}},
	} {
		t.Run(name, func(t *testing.T) {
			c.step.Field = "line"
			plan, err := c.step.PlanTransform(&spi.Planner{Zone: time.UTC, Registry: spi.Default})
			if err != nil {
				t.Fatal(err)
			}
			var in record.Block
			in.Reset([]string{"id", "line", "z"})
			for i, text := range c.texts {
				in.Append(record.Int(int64(i)), record.Text(text), record.Text("outer"))
			}
			in.Append(record.Null(), record.Null(), record.Null())
			mapper, _ := plan.New(t.Context(), &spi.TransformEnv{Wanted: c.wanted})
			got := make(parseOutcome, in.Len)
			if err := mapper.Map(&in, got); err != nil || !slices.EqualFunc(got, append(c.want, "line is null"), strings.Contains) {
				t.Errorf("got %q, %v; want %q", got, err, c.want)
			}
		})
	}
}

func TestParseRefusesOptionsThatCannotWork(t *testing.T) {
	for want, step := range map[string]Parse{
		"give a `format`": {}, "not both": {Format: "json", Pattern: "x"}, "needs `columns`": {Format: "csv"},
		"no named group": {Pattern: "(x)"}, "missing closing": {Pattern: "("},
	} {
		if _, err := step.PlanTransform(&spi.Planner{Registry: spi.Default}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%+v gives %v, want %s", step, err, want)
		}
	}
}
