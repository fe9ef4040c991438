package formats

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/formats/internal/json"
	"github.com/weir/weir/plugin/spi"
)

func TestJSON(t *testing.T) {
	q := func(s string) string { return strings.ReplaceAll(s, "'", `"`) }
	cases := []readCase{
		{name: "changing fields", input: q("{'a':1,'b':'x'}\r\n\n{'b':[{}],'a':1.50,'b':2}\n{}"), want: []string{"1 {'a':1,'b':'x'}", "3 {'b':2,'a':1.50}", "4 {}"}},
		{name: "projection", fields: []string{"a"}, input: q("{'x':{'a':[1]},'a':9007199254740993}\n{'b':1}\n"), want: []string{"1 {'a':9007199254740993}", "2 {'a':null}"}},
		{name: "unwanted fields are checked", fields: []string{"a"}, input: q("{'a':1,'b':01}\n{'a':1,'b':'\xd6'}\n{'a':1} x\n7\n"), dead: []string{"1! invalid JSON", "2! `encoding`", "3! more follows", "4! a number"}},
		{name: "array on one line", input: q("[{'a':1},2,{'a':']'}]"), want: []string{"1 {'a':1}", "1 {'a':']'}"}, dead: []string{"1! a number"}},
		{name: "indented array", input: q("[\n  {\n    'a': 1\n  },\n  {\n    'a': 2\n  }\n]\n"), want: []string{"2 {'a':1}", "5 {'a':2}"}},
		{name: "indented objects", input: q("{\n 'a': 1\n}{\n 'a': 2\n}\n{'a':3}\n"), want: []string{"1 {'a':1}", "3 {'a':2}", "6 {'a':3}"}},
		{name: "no part of a broken object is a record", input: q("{\n 'a': 'x,\n 'b': [\n  {'c':1}\n ]\n}\n{\n 'a': 2\n}\n"), want: []string{"7 {'a':2}"}, dead: []string{"1! invalid JSON"}},
		{name: "unclosed element", input: q("[\n {\n  'a': 1,\n {\n  'a': 2\n }\n]"), want: []string{"4 {'a':2}"}, dead: []string{"2! invalid JSON"}},
		{name: "unclosed quote in an array", input: q("[{'a':'x},{'a':'y'},{'a':3}]"), want: []string{"1 {'a':'y'}", "1 {'a':3}"}, dead: []string{"1! invalid JSON"}},
		{name: "long element", options: spi.ReadOptions{MaxRecord: 20}, input: q("[{'a':1},{'a':['}]" + strings.Repeat("x", 70) + "']},{'a':2}]"), want: []string{"1 {'a':1}", "1 {'a':2}"}, dead: []string{"1! `max_record`"}},
		{name: "no line ends", input: q("{'a':1}{'a':'}{'} \t{}\n{'a':2}{\n 'a': 3\n} {'a':4}"), want: []string{"1 {'a':1}", "1 {'a':'}{'}", "1 {}", "2 {'a':2}", "2 {'a':3}", "4 {'a':4}"}},
		{name: "broken ones among them", input: q("{'a':1}{'a':'x}{'a':2}{'a':?}{'a':3}{'a':{'b':1} { 'a':4}{'a'"), want: []string{"1 {'a':1}", "1 {'a':2}", "1 {'a':3}", "1 {'a':4}"}, dead: []string{"1! JSON", "1! JSON", "1! JSON", "1! JSON"}},
		{name: "a line far longer than max_record", options: spi.ReadOptions{MaxRecord: 20}, input: q(strings.Repeat("{'a':1}", 40) + "{'a':'" + strings.Repeat("} {", 30) + "'}{'a':1}"), want: slices.Repeat([]string{"1 {'a':1}"}, 41), dead: []string{"1! `max_record`"}},
		{name: "a long line that is cut off", options: spi.ReadOptions{MaxRecord: 20}, input: q("{'a':[" + strings.Repeat("1,", 30) + "\n{'a':1}\n"), want: []string{"2 {'a':1}"}, dead: []string{"1! `max_record`"}},
		{name: "too deep", input: q("{'a':" + strings.Repeat("[", 1000) + strings.Repeat("]", 1000) + "}\n{}"), want: []string{"2 {}"}, dead: []string{"1! levels"}},
	}
	for _, broken := range []string{"{", "{'a':", "{'a':[", "{'a':1,", "{'a':'x", "[INFO] up", "[1,2]", "1}"} {
		cases = append(cases, readCase{name: "first line " + broken, input: q(broken + "\n{'a':1}\n{'a':2}\n"), want: []string{"2 {'a':1}", "3 {'a':2}"}, dead: []string{"1! JSON"}})
	}
	runReadCases(t, "json", cases)
}

func TestJSONWithEverNewNames(t *testing.T) {
	var input strings.Builder
	for i := range 2 * json.MostKeys {
		fmt.Fprintf(&input, `{"k%d":1,"\u0061%d":2}`+"\n", i, i)
	}
	for i, got := range readAll(t, planReading(t, spi.ReadOptions{Format: "json"}), everything, input.String(), nil).records {
		if want := fmt.Sprintf(`%d {"k%d":1,"a%d":2}`, i+1, i, i); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}

func BenchmarkReadJSON(b *testing.B) {
	options, wanted := spi.ReadOptions{Format: "json"}, only("ts", "host", "callTimes", "status")
	flat := func(r *rand.Rand) string {
		return fmt.Sprintf(`{"ts":%d,"host":"10.1.%d.%d","remote":"10.4.%d.%d","callTimes":%d,"method":%q,"status":200}`,
			1704067200000+r.Int64N(1e6), r.IntN(20), r.IntN(256), r.IntN(20), r.IntN(256), r.IntN(20), []string{"ping", "getUser", "search"}[r.IntN(3)])
	}
	b.Run("flat", func(b *testing.B) { benchmarkReading(b, options, wanted, flat) })
	b.Run("all fields", func(b *testing.B) { benchmarkReading(b, options, everything, flat) })
	b.Run("mixed", func(b *testing.B) {
		benchmarkReading(b, options, wanted, func(r *rand.Rand) string {
			members := []string{`"ts": 1704067200000`, `"host": "北京机房"`, `"note": "a\tb"`, `"tags": {"x": [1, 2.5, "y"]}`, `"status": 200`}
			r.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
			return "{" + strings.Join(members, ", ") + "}"
		})
	})
}
