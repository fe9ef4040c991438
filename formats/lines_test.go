package formats

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
)

func zeros(n int) string { return strings.Repeat("\x00", n) }

func TestHolesArePassedOver(t *testing.T) {
	both := []string{"1 {'line':'a'}", "2 {'line':'b'}"}
	small := spi.ReadOptions{MaxRecord: 8}
	runReadCases(t, "lines", []readCase{
		{name: "of one byte", input: "\x00a\nb\n", want: both},
		{name: "longer than a record may be", options: small, input: zeros(5001) + "a\n" + zeros(77) + "b\n", want: both},
		{name: "at the end", input: "a\nb\n" + zeros(9), want: both},
		{name: "and nothing else", input: zeros(9)},
		{name: "before a mark", input: zeros(3) + "\uFEFFa\nb\n", want: both},
		{name: "among CRs", input: zeros(3) + "a\r" + zeros(4) + "b\r", want: both},
		{name: "in gbk", options: spi.ReadOptions{Encoding: "gbk"}, input: zeros(7) + "a\n" + zeros(7) + "b\n", want: both},
		{name: "in UTF-16BE", options: spi.ReadOptions{Encoding: "utf-16be"},
			input: zeros(12) + encoded(t, "utf-16be", "a\n"+zeros(3)+"b\n"), want: both},
		{name: "in UTF-16LE", options: spi.ReadOptions{Encoding: "utf-16le"},
			input: zeros(12) + encoded(t, "utf-16le", "一\n"), want: []string{"1 {'line':'一'}"}},
		{name: "in json", options: spi.ReadOptions{Format: "json"},
			input: zeros(40) + "{\"a\":1}\n" + zeros(2) + "{\"a\":2}\n", want: []string{"1 {'a':1}", "2 {'a':2}"}},
		{name: "in csv", options: spi.ReadOptions{Format: "csv"},
			input: zeros(40) + "a,b\n" + zeros(6) + "x,1\n", want: []string{"2 {'a':'x','b':'1'}"}},
		{name: "in logfmt", options: spi.ReadOptions{Format: "logfmt"}, input: zeros(40) + "a=x\n", want: []string{"1 {'a':'x'}"}},
	})
}

func TestLinesMayEndWithCR(t *testing.T) {
	runReadCases(t, "lines", []readCase{
		{name: "all", input: "a\r\rb\r", want: []string{"1 {'line':'a'}", "2 {'line':''}", "3 {'line':'b'}"}},
		{name: "but the last", input: "a\rb", want: []string{"1 {'line':'a'}", "2 {'line':'b'}"}},
		{name: "a stray one is text", input: "1%\r9%\nc\rd\n", want: []string{`1 {'line':'1%\r9%'}`, `2 {'line':'c\rd'}`}},
		{name: "others may follow", options: spi.ReadOptions{MaxRecord: 4}, input: "a\rb\rc\rd\r\n\ne\n", want: []string{
			"1 {'line':'a'}", "2 {'line':'b'}", "3 {'line':'c'}", "4 {'line':'d'}", "5 {'line':''}", "6 {'line':'e'}",
		}},
		{name: "UTF-16", input: encoded(t, "utf-16le", "\uFEFFa\rb\r"), want: []string{"1 {'line':'a'}", "2 {'line':'b'}"}},
		{name: "logfmt", options: spi.ReadOptions{Format: "logfmt"}, input: "a=x\ra=y\r", want: []string{"1 {'a':'x'}", "2 {'a':'y'}"}},
	})
}

func TestLongStreamOfCRLinesFlowsBeforeItEnds(t *testing.T) {
	reading := planReading(t, spi.ReadOptions{})
	cutter, _ := framing.NewCutter(reading, everything, 0, nil)
	source := liveReader{strings.NewReader(strings.Repeat("reading\r", 20_000))}
	var got outcome
	for chunk := new(spi.Chunk); cutter.Cut(source, chunk) == nil; chunk.Reset() {
		got.add(reading.NewDecoder(everything), chunk)
	}
	if len(got.records) != 20_000 {
		t.Errorf("got %d records", len(got.records))
	}
}

func TestMultiline(t *testing.T) {
	dated := spi.ReadOptions{Multiline: `^\d+ `}
	short := spi.ReadOptions{Multiline: `^\d+ `, MaxRecord: 8}
	runReadCases(t, "lines", []readCase{
		{name: "a trace", options: dated, input: "1 up\r\n2 failed\r\n\tat f\r\n\r\nCaused by\r\n3 down", want: []string{
			"1 {'line':'1 up'}", `2 {'line':'2 failed\n\tat f\n\nCaused by'}`, "6 {'line':'3 down'}",
		}},
		{name: "lines ahead of the first", options: dated, input: "x\ny\n1 a\n", want: []string{`1 {'line':'x\ny'}`, "3 {'line':'1 a'}"}},
		{name: "CR", options: dated, input: "1 a\r b\r2 c\r", want: []string{`1 {'line':'1 a\n b'}`, "3 {'line':'2 c'}"}},
		{name: "too long", options: short, input: "1 a\nbcde\n2 a\nbcdef\ng\n3 a\n4 bcdefghijklmnopqrstuvwxyz\n h\n5 a\n",
			want: []string{`1 {'line':'1 a\nbcde'}`, "6 {'line':'3 a'}", "9 {'line':'5 a'}"}, dead: []string{"3! `multiline`", "7! `max_record`"}},
		{name: "bad bytes cost their record", options: dated, input: "1 a\n \xff\n2 \xff\n b\n3 c\n",
			want: []string{"5 {'line':'3 c'}"}, dead: []string{"1! `encoding`", "3! `encoding`"}},
		{name: "syslog", options: spi.ReadOptions{Format: "syslog", Multiline: "^<"},
			input: "\nnoise\n<11>app: failed\n\tat f\n", dead: []string{"2! priority"},
			want: []string{"3 {'time':null,'host':null,'app':'app','pid':null,'msgid':null,'facility':'user','severity':3," +
				`'level':'err','data':null,'message':'failed\n\tat f'}`}},
	})
}

func TestMultilineIsRefusedWhereItCannotApply(t *testing.T) {
	for _, options := range []spi.ReadOptions{{Multiline: "("}, {Format: "json", Multiline: "^{"}, {Format: "csv", Multiline: "^a"}} {
		_, err := options.Plan(&spi.Planner{})
		if err == nil || !strings.HasPrefix(err.Error(), "multiline:") {
			t.Errorf("%+v gives %v", options, err)
		}
	}
}

// joinNaively gives the records and dead letters of lines whose records start with S.
func joinNaively(lines []string, maxRecord int) (want outcome) {
	for first := 0; first < len(lines); {
		end := first + 1
		for end < len(lines) && !strings.HasPrefix(lines[end], "S") {
			end++
		}
		if text := strings.Join(lines[first:end], "\n"); len(text) > maxRecord {
			want.dead = append(want.dead, fmt.Sprint(first+1))
		} else {
			want.records = append(want.records, fmt.Sprintf(`%d {"line":%q}`, first+1, text))
		}
		first = end
	}
	slices.Sort(want.dead)
	return want
}

func TestMultilineAgreesWithANaiveJoin(t *testing.T) {
	random := rand.New(rand.NewPCG(14, 10))
	for range propertyRuns {
		lines := make([]string, 1+random.IntN(25))
		var input strings.Builder
		for i := range lines {
			lines[i] = []string{"S", "S", " "}[random.IntN(3)] + strings.Repeat("x", random.IntN(1<<random.IntN(6)))
			input.WriteString([]string{"", "", "", zeros(2), zeros(30)}[random.IntN(5)] + lines[i] + "\n")
		}
		options := spi.ReadOptions{Multiline: "^S", MaxRecord: spi.Size(4 + random.IntN(40))}
		options.Encoding = []string{"utf-8", "utf-16be"}[random.IntN(2)]
		text := encoded(t, options.Encoding, input.String()[:input.Len()-random.IntN(2)])
		want, got := joinNaively(lines, int(options.MaxRecord)), readAll(t, planReading(t, options), everything, text, random)
		for i, letter := range got.dead {
			got.dead[i], _, _ = strings.Cut(letter, "!")
		}
		if !slices.Equal(got.records, want.records) || !slices.Equal(got.dead, want.dead) {
			t.Fatalf("%+v: %q gives\n%q, want\n%q", options, text, got, want)
		}
	}
}

func TestCutsChangeNothingAmongZerosAndCRs(t *testing.T) {
	pieces := []string{"\x00", "\x00", zeros(2), zeros(25), "\r", "\r", "\r\n", "\n", "a", "a,b", `{"a":1}`, "中"}
	random := rand.New(rand.NewPCG(2, 9))
	for range 2 * propertyRuns {
		var text strings.Builder
		for range random.IntN(25) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		options := []spi.ReadOptions{{}, {}, {Multiline: "^a"}, {Format: "json"}, {Format: "csv"}}[random.IntN(5)]
		options.Encoding = []string{"utf-8", "utf-8", "gbk", "utf-16le", "utf-16be"}[random.IntN(5)]
		options.MaxRecord = []spi.Size{0, 6, 20}[random.IntN(3)]
		checkCutsChangeNothing(t, planReading(t, options), everything, encoded(t, options.Encoding, text.String()), 3)
	}
}
