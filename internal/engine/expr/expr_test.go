package expr

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

var zone = time.FixedZone("", 8*3600)

const sample = `{"status": 503, "path": "/api/x?q=1", "n": "10", "word": "abc", "price": 0.1, "none": null, "count": 3,
	"type": "t", "user": {"name": "Åsa", "tags": ["a", "b"]}, "user-agent": "curl", "a.b": 1, "a": {"b": 2}, "ok": "true",
	"ts": "2024-01-02T03:04:05Z", "xs": [3, 1, null, 2], "zh": "中文字", "paren": "(", "blank": "", "never": "0000-00-00"}`

func sampleBlock(t testing.TB, rows int) *record.Block {
	object, err := record.ParseJSON(sample)
	if err != nil {
		t.Fatal(err)
	}
	b := &record.Block{Len: rows}
	for _, field := range object.Fields() {
		b.Fields, b.Columns = append(b.Fields, field.Name), append(b.Columns, slices.Repeat([]record.Value{field.Value}, rows))
	}
	return b
}

func mustCompile(t testing.TB, source string) *Program {
	t.Helper()
	p, err := Compile(source, zone)
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	return p
}

// cases splits lines of the form `source => wanted`.
func cases(table string) (pairs [][2]string) {
	for line := range strings.Lines(strings.TrimSpace(table)) {
		source, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		pairs = append(pairs, [2]string{source, want})
	}
	return pairs
}

func TestValues(t *testing.T) {
	block := sampleBlock(t, 50)
	for _, c := range cases(`
		status >= 500 && path startsWith "/api" => true
		[price + 0.2, n * 3, 7 / 2, 6 / 2, -7 % 3, -price, 1.50, 0x1F, 1_000, 0b0] => [0.3,30,3.5,3,-1,-0.1,1.50,31,1000,0]
		[9223372036854775807 + count, -18446744073709551616, 0.1234567890123456789] => [9223372036854775810,-18446744073709551616,0.1234567890123456789]
		[2 ** 64, price ^ 2, 4 ** 0.5, 2 ** -1, -2 ** 2, sqrt(16), log10(100), 0.5 ** 100000] => [18446744073709551616,0.01,2,0.5,-4,4,2,0]
		[none + 1, absent * 2, none > 1, none <= 1, !none, none == nil, absent == null] => [null,null,false,false,true,true,true]
		[n > "9", n == 10.0, "007" == 7, word < "b", n < "b", 1 < count < 3, ok && true] => [true,true,false,true,true,false,true]
		[count, type, len(zh), type(count), a.b, a["b"], $env["user-agent"], $env[concat("wo", "rd")]] => [3,"t",3,"number",1,1,"curl","abc"]
		[absent ?? none ?? 5, user?.name, absent?.x, status > 1 ? "y" : "n", if none { 1 } else { 2 }] => [5,"Åsa",null,"y",2]
		[n in [10, 11], word not in ["abc"], "name" in user, status in 500..599, 1 in none] => [true,false,true,true,false]
		[path contains "x?", xs contains 2, none contains "", path matches "^/a", word not endsWith "c"] => [true,true,false,true,false]
		[xs[0], xs[-1], xs[4], xs[-5], xs[1:], xs[:-3], xs[3:1], zh[1], zh[-2:], user.tags[1], xs[0].x] => [3,2,null,null,[1,null,2],[3],[],"文","文字","b",null]
		{k: count, "a b": absent, (word): 1, 12345678901234567890: 2, k: 4} => {"k":4,"a b":null,"abc":1,"12345678901234567890":2}
		let count = count * 2; let y = count + 1; [count, y, $env.count] => [6,7,3]
		path | split("?") | first() | upper() => "/API/X"
		[split("a,,b", ","), split(" a  b "), split("a=b=c", "=", 2), join(xs, "-")] => [["a","","b"],["a","b"],["a","b=c"],"3-1--2"]
		[lower(user.name), trim(" a "), trim("xax", "x"), replace(path, "/", "__"), concat(word, 1, none), concat(xs[:1], [4])] => ["åsa","a","a","__api__x?q=1","abc1",[3,4]]
		[substring(zh, 1, 1), substring(word, -2), index_of(zh, "字"), string(price), trim_prefix(path, "/api")] => ["文","bc",2,"0.1","/x?q=1"]
		[regexp_extract(path, "q=(\\d)"), regexp_extract(path, "(?P<x>z)", "x"), regexp_replace(word, "(b)", "<$1>"), regexp_find(path, "[a-z]+")] => ["1",null,"a<b>c",["api","x","q"]]
		[round(2.675, 2), round(-2.5), round(1250, -2), round(49, -3), floor(-0.1), ceil(99.01), int("-3.9"), int(true), round(1 / 3, 2), abs(-4)] => [2.68,-3,1300,0,-1,100,-3,1,0.33,4]
		[round(18446744073709551616.5), round(1e-9, 2), ceil(1e3), float("1.5")] => [18446744073709551617,0,1000,1.5]
		[min(xs), max(n, 9, none), min(none), sum(xs), is_number(word)] => [1,10,null,6,false]
		[ts + duration("1h30m"), parse_time(ts) - duration("1d"), parse_time(ts) - "2024-01-02 11:04:03.5"] => ["2024-01-02T12:34:05+08:00","2024-01-01T11:04:05+08:00",1.5]
		[seconds(ts), millis(ts), hour(ts), weekday(ts), format_time(ts, "%Y/%m/%d %H"), now() > ts, parse_time(ts) < "2024-01-02"] => [1704164645,1704164645000,11,2,"2024/01/02 11",true,false]
		parse_time("2/1/2024", "%d/%m/%Y") => "2024-01-02T00:00:00+08:00"
		[keys(user), values(a), append(none, 1, 2), sort(xs), reverse(user.tags), unique([1, "1", count]), merge(a, {c: 1})] => [["name","tags"],[2],[1,2],[null,1,2,3],["b","a"],[1,3],{"b":2,"c":1}]
		[to_json(a), from_json("[1.10]"), url_decode("a+%E4%B8%AD"), sha256("")[:8]] => ["{\"b\":2}",[1.10],"a 中","e3b0c442"]
		[map(xs, # * 2), filter(xs, # > 1), any(xs, # > 2), all(xs, # > 0), find([a], .b == 2), map([xs], map(#, [#])[0])] => [[6,2,null,4],[3,2],true,false,{"b":2},[[3]]]
		["0.00" == 0, "12.50" == 12.5, "1.10" == "1.1", "-0" == 0, "1e3" in [1000], "007" in [7], ["2.0"] contains 2, "+7" != 7] => [true,true,false,true,true,false,true,false]
		["True" == true, "FALSE" in [false], "True" == "true", "1" == true, "tRuE" ? 1 : 2] => [true,true,false,false,1]
		["2024-01-02T12:00:00+09:00" < ts, "2024-01-02 11:04:06" > ts, "9999-12-31" > now(), "0001-01-01" < ts, ts >= "2024-01", ts < "!"] => [true,true,true,true,true,true]
		[max("2024-01-02T03:04:05.5Z", ts), min("2024-01-02T05:00:00+02:00", ts), ts == "2024-01-02T03:04:05.0Z"] => ["2024-01-02T03:04:05.5Z","2024-01-02T05:00:00+02:00",false]
		sort(["-", "2024-01-02T05:00:00+02:00", 3, ts, "9999-12-31", "2024-1-1"]) => [3,"2024-1-1","2024-01-02T05:00:00+02:00","2024-01-02T03:04:05Z","9999-12-31","-"]
		[0.100000000000000001 + 0.2, 99999999999999999999.999999999999999999 - 1e-18, 0.000000001 * 0.000000003] => [0.300000000000000001,99999999999999999999.999999999999999998,0.000000000000000003]
		[map(xs[:2], {v: #}), xs[:1] | map({"a b": map([1], {(word): #})}), map([1], {}), map([1], {# + 1})] => [[{"v":3},{"v":1}],[{"a b":[{"abc":1}]}],[{}],[2]]
		[md5(word), sha1(word)[:8], to_base64(zh), from_base64("5Lit5paH5a2X"), from_base64("Pz4_"), from_base64("YQ")] => ["900150983cd24fb0d6963f7d28e17f72","a9993e36","5Lit5paH5a2X","中文字","?>?","a"]
		parse_url("HTTPS://me:pw@Example.COM:8443/a%20b/100%?x=1#top") => {"scheme":"https","host":"example.com","port":8443,"path":"/a%20b/100%","query":"x=1","fragment":"top"}
		[url_param("a=1&b=2", "b"), parse_url(path).path, parse_url(path).host, parse_url("http://[::1]").host, parse_url("/go?to=http://b/").host, url_encode("a b&é")] => ["2","/api/x",null,"::1",null,"a+b%26%C3%A9"]
		[url_param(path, "q"), url_param(path, "x"), url_param("/?a+b=%E4%B8%AD&a+b=2", "a b"), url_param("?off=10%#x", "off"), url_param("?on", "on")] => ["1",null,"中","10%",""]
		[in_cidr("10.1.2.3", "10.0.0.0/8"), in_cidr("::ffff:10.0.0.1", ["::1", "10.9.9.9/8"]), in_cidr("11.0.0.1:80", "10.0.0.0/8"), in_cidr(none, "::/0")] => [true,true,false,false]
		[truncate_time(ts, "day"), truncate_time(ts, "15m"), truncate_time(ts, "week"), truncate_time("2024-06-30", "Quarter")] => ["2024-01-02T00:00:00+08:00","2024-01-02T11:00:00+08:00","2024-01-01T00:00:00+08:00","2024-04-01T00:00:00+08:00"]
		[in_zone(truncate_time(ts, "day", "-05:00"), "UTC"), in_zone(ts, "Asia/Kathmandu"), hour(ts, "UTC"), format_time(ts, "%H %Z", "Europe/Paris")] => ["2024-01-01T05:00:00Z","2024-01-02T08:49:05+05:45",3,"04 CET"]
		parse_time("2024-07-01 12:00", "", "Europe/London") => "2024-07-01T19:00:00+08:00"
		[ts > "", ts <= "2024-01-00", ts >= "2024-01-02T", blank >= "2024-01-01", never >= "2024-01-01", ts < word, ts < blank] => [true,false,true,false,false,true,true]
		in_zone("1970-01-01T00:00:00Z", "Africa/Monrovia") => "1969-12-31T23:15:30-00:44:30"
		false && word > 1 || true => true`) {
		column := mustCompile(t, c[0]).NewEvaluator().Column(block, func(_ int, err error) { t.Fatalf("%s: %v", c[0], err) })
		for _, v := range column {
			if got := string(v.AppendJSON(nil, zone)); got != c[1] {
				t.Errorf("%s\n got %s\nwant %s", c[0], got, c[1])
				break
			}
		}
	}
}

func TestRowErrorsNameTheFieldAndValue(t *testing.T) {
	for _, c := range cases(`
		word * 2 => word is "abc", which is not a number
		1 + word => word is "abc", which is not a number; to join text, use concat
		word + "x" => use concat
		500 < word => word is "abc", which is not a number and cannot be compared with 500
		word > n => word is "abc", which is not a number
		status / (count - 3) => (status / (count - 3)): division by zero
		status && true => status: 503 is a number, not true or false
		year(word) => word: cannot read "abc" as a time
		now() > word => cannot read "abc" as a time
		now() + 1e11 => outside the years
		sqrt(-count) => not a real number
		status ** 100000 => too large
		xs[price] => price is 0.1, which is not a whole number
		word matches paren => missing closing )
		lower(xs) => which is not text
		sum(user.tags) => not a list of numbers
		from_base64(path) => which is not base64
		in_cidr(word, "10.0.0.0/8") => word is "abc", which is not an IP address
		hour(ts, word) => word is "abc", which is not a time zone
		n >= "2024-01-02" => cannot be compared
		(word * 2) ?? 1 => not a number`) {
		var errs []error
		column := mustCompile(t, c[0]).NewEvaluator().Column(sampleBlock(t, 2), func(_ int, err error) { errs = append(errs, err) })
		if len(errs) != 2 || !strings.Contains(errs[0].Error(), c[1]) || !column[1].IsNull() {
			t.Errorf("%s gives %v, %v; want two nulls and errors with %q", c[0], column, errs, c[1])
		}
	}
}

func TestCompileErrors(t *testing.T) {
	for _, c := range append(cases(`
		lowr(a) => did you mean "lower"
		replace(a, "b") => write replace(text, old, new)
		coalesce(a, b) => write a ?? b
		toLower(a) => write lower(text)
		format_time(a, "%H:%i") => has %i, which is no directive; minutes are %M
		in_cidr(a, ["10.0.0.0/33"]) => not a range of addresses
		in_zone(a, "Mars/Olympus") => not a time zone
		truncate_time(a, "fortnight") => not year, quarter
		now(1) => write now()
		a = 1 => unexpected "=" at character 3 of the expression; compare with ==
		a + => ends too soon
		a matches "(" => missing closing )
		format_time(a, "yyyy") => not a layout
		duration("soon") => not a duration
		a + 1 / 0 => division by zero
		a.lower() => no methods
		1..9 => range
		a; b => semicolon`),
		[2]string{" ", "empty"},
		[2]string{strings.Repeat("a+", 40_000) + "a", "bytes long"},
		[2]string{strings.Repeat("-", 2000) + "a", "levels deep"},
		[2]string{strings.Repeat("a < (", 40) + "a" + strings.Repeat(") < a", 40), "parts"},
	) {
		if _, err := Compile(c[0], zone); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.40s gives %v; want an error with %q", c[0], err, c[1])
		}
	}
}

func TestNoFunctionOfAnotherMeaningIsSuggested(t *testing.T) {
	for _, name := range strings.Fields("sinh sign ltrim lpad sha512 md4 atan2 log1p mid sub days flat cot format_date url_escape url_parse last_n duration_ms concat_ws") {
		if _, err := Compile(name+"(a)", zone); err == nil || strings.Contains(err.Error(), "did you mean") {
			t.Errorf("%s gives %v", name, err)
		}
	}
}

func TestExpressionsAreToldFromNames(t *testing.T) {
	for name, want := range map[string]bool{
		"lower(x)": true, "date(ts)": true, "a | lower()": true, "a + b": true, "id%10": true, "a ?? b": true, "tags[0]": true, "price / 100": true,
		"user-agent": false, "km/h": false, "price (EUR)": false, "count(*)": false, "time in ms": false, "growth %": false, "f(x)": false,
	} {
		if got := CheckKey(name, false) != nil; got != want {
			t.Errorf("%q: got %t", name, got)
		}
	}
}

func TestReads(t *testing.T) {
	for source, want := range map[string]spi.Reads{
		`a.b[0].c + (x ?? y ?? z) + $env["u-a"]`: {Only: true, Required: []string{"a.b", "z", "u-a"}, Optional: []string{"x", "y"}},
		`(x ?? 0) + x`:                           {Only: true, Required: []string{"x"}},
		`let v = a; v.b`:                         {Only: true, Required: []string{"a"}},
		`$env[name]`:                             {Required: []string{"name"}},
	} {
		if got := mustCompile(t, source).Reads(); !reflect.DeepEqual(got, want) {
			t.Errorf("%s reads %+v, want %+v", source, got, want)
		}
	}
}

func TestCanonicalSpellingIsStable(t *testing.T) {
	for _, c := range cases(`
		(a+b)*2>=c and not(d) => ((((a + b) * 2) >= c) && (!d))
		lower( $env['x'] )[1:] => lower(x)[1:null]
		a?.b ?? $env["in"] => (a.b ?? $env["in"])
		let x=1.50;{k:[x,$env.x]} => (let $x = 1.50; {"k": [$x, x]})
		any(xs,#>-1)?1:nil => (any(xs, (# > -1)) ? 1 : null)`) {
		if got := mustCompile(t, c[0]).Canonical(); got != c[1] {
			t.Errorf("%s is spelled %s, want %s", c[0], got, c[1])
		}
	}
	for path, source := range map[string]string{"x": "x", "a.b": "a.b", "user-agent": `$env["user-agent"]`, "1": `$env["1"]`} {
		if got := Field(path).Canonical(); got != source || mustCompile(t, source).Canonical() != source {
			t.Errorf("the field %s is spelled %s, want %s", path, got, source)
		}
	}
}

func TestParseCall(t *testing.T) {
	for _, c := range cases(`
		count() => count []
		count(status >= 500) => count [(status >= 500)]
		sum(a * b) => sum [(a * b)]
		max(max(a, b)) => max [max(a, b)]
		quantile(ms, 0.99) => quantile [ms 0.99]`) {
		call, err := ParseCall(c[0], zone)
		var spelled []string
		for _, arg := range call.Arguments {
			spelled = append(spelled, arg.Canonical())
		}
		if got := fmt.Sprint(call.Name, " ", spelled); err != nil || got != c[1] {
			t.Errorf("%s gives %s, %v; want %s", c[0], got, err, c[1])
		}
	}
	if _, err := ParseCall("sum(a) / 2", zone); err == nil {
		t.Error("a quotient was taken for a call")
	}
}

func TestOnlyWhatCannotChangeIsConstant(t *testing.T) {
	for source, want := range map[string]bool{`0.5 + 0.49`: true, `upper("a")`: true, `a`: false, `now()`: false, `len($env)`: false} {
		if _, got := mustCompile(t, source).Constant(); got != want {
			t.Errorf("%s: constant is %v", source, got)
		}
	}
}

func TestRoundingAgreesWithRationals(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		x, places := big.NewRat(random.Int64N(2e6)-1e6, 1e4), random.IntN(6)
		v, _ := mustCompile(t, fmt.Sprintf("round(%s, %d)", x.FloatString(4), places)).Constant()
		want, _ := record.ParseNumber(x.FloatString(places))
		if record.Compare(v, want, zone) != 0 || !v.IsExact() {
			t.Fatalf("round(%s, %d) is %s, want %s", x.FloatString(4), places, v, want)
		}
	}
}

func TestBareFieldSharesTheColumn(t *testing.T) {
	block := sampleBlock(t, 2)
	if column := Field("status").NewEvaluator().Column(block, nil); &column[0] != &block.Columns[0][0] {
		t.Error("the column was copied")
	}
}

var usual = []string{
	`status >= 500 && word != "ping"`, `split(path, "?")[0]`, `concat(lower(user.name), "-", status)`, `round(price * n / 3, 2)`,
	`n in [1, 10]`, `format_time(ts + duration("1h"), "%F")`, `{a: absent ?? 0, b: [count]}`,
}

func TestUsualExpressionsDoNotAllocate(t *testing.T) {
	block := sampleBlock(t, 100)
	for _, source := range usual {
		e := mustCompile(t, source).NewEvaluator()
		if n := testing.AllocsPerRun(10, func() { e.Column(block, nil) }); n != 0 {
			t.Errorf("%s takes %v allocations a block", source, n)
		}
	}
}

func BenchmarkColumn(b *testing.B) {
	block := sampleBlock(b, record.BlockRows)
	for _, source := range usual {
		b.Run(source, func(b *testing.B) {
			e := mustCompile(b, source).NewEvaluator()
			for b.Loop() {
				e.Column(block, nil)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*block.Len), "ns/row")
		})
	}
}

func FuzzCompileAndRun(f *testing.F) {
	for _, source := range usual {
		f.Add(source)
	}
	block := sampleBlock(f, 1)
	f.Fuzz(func(t *testing.T, source string) {
		if p, err := Compile(source, zone); err == nil {
			v := p.NewEvaluator().Column(block, func(int, error) {})[0]
			if _, err := record.ParseJSON(string(v.AppendJSON(nil, zone))); err != nil {
				t.Errorf("the result is not JSON: %v", err)
			}
		}
	})
}
