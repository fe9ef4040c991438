package formats

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/htmlindex"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

var everything = spi.Projection{All: true}

func only(fields ...string) spi.Projection { return spi.Projection{Fields: fields} }

func planReading(t testing.TB, options spi.ReadOptions) *spi.Reading {
	t.Helper()
	reading, err := options.Plan(&spi.Planner{Registry: spi.Default})
	if err != nil {
		t.Fatal(err)
	}
	return reading
}

// outcome is what reading gave: "LINE JSON" for each record, and "LINE! REASON" for each dead letter.
type outcome struct{ records, dead []string }

func (o *outcome) add(decoder spi.Decoder, chunk *spi.Chunk) {
	for _, refused := range chunk.Refused {
		o.dead = append(o.dead, fmt.Sprintf("%d! %s", refused.Line, refused.Reason))
	}
	reject := func(line int, _ []byte, reason error) {
		o.dead = append(o.dead, fmt.Sprintf("%d! %v", chunk.Line+int64(line), reason))
	}
	decoder.Start(chunk.Data, chunk.Dialect)
	for block := decoder.Next(reject); block != nil; block = decoder.Next(reject) {
		for row := range block.Len {
			_, line := decoder.Record(row)
			o.records = append(o.records, fmt.Sprintf("%d %s", chunk.Line+int64(line), block.Record(row).AppendJSON(nil, time.UTC)))
		}
	}
}

type unevenReader struct {
	io.Reader
	random *rand.Rand
	most   int
}

func (r unevenReader) Read(p []byte) (int, error) {
	return r.Reader.Read(p[:min(len(p), 1+r.random.IntN(r.most))])
}

// readAll reads input in one piece if random is nil, and otherwise in small pieces and with restarts.
func readAll(t testing.TB, reading *spi.Reading, projection spi.Projection, input string, random *rand.Rand) (o outcome) {
	t.Helper()
	var cutter *framing.Cutter
	var source io.Reader
	restart := func(offset int64, saved []byte) {
		var err error
		if cutter, err = framing.NewCutter(reading, projection, offset, saved); err != nil {
			t.Fatal(err)
		}
		if source = strings.NewReader(input[offset:]); random != nil {
			source = unevenReader{source, random, 1 << random.IntN(7)}
		}
	}
	restart(0, nil)
	decoder := reading.NewDecoder(projection)
	var chunk spi.Chunk
	for {
		chunk.Reset()
		err := cutter.Cut(source, &chunk)
		if errors.Is(err, io.EOF) {
			err = cutter.Finish(&chunk)
		}
		if err != nil {
			if spi.IsFatal(err) {
				o.dead = append(o.dead, "fatal: "+err.Error())
			}
			slices.Sort(o.dead)
			return o
		}
		if o.add(decoder, &chunk); random != nil && random.IntN(3) == 0 {
			restart(cutter.Position())
		}
	}
}

// readCase lists records with ' for ", and for each dead letter its line and a part of its reason.
type readCase struct {
	name       string
	options    spi.ReadOptions
	fields     []string
	input      string
	want, dead []string
}

func runReadCases(t *testing.T, format string, cases []readCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			if c.options.Format == "" {
				c.options.Format = format
			}
			reading, projection := planReading(t, c.options), spi.Projection{All: c.fields == nil, Fields: c.fields}
			got := readAll(t, reading, projection, c.input, nil)
			if records, want := strings.Join(got.records, "\n"), strings.ReplaceAll(strings.Join(c.want, "\n"), "'", `"`); records != want {
				t.Errorf("got\n%s\nwant\n%s", records, want)
			}
			if !slices.EqualFunc(got.dead, c.dead, func(got, want string) bool {
				line, reason, _ := strings.Cut(want, " ")
				return strings.HasPrefix(got, line) && strings.Contains(got, reason)
			}) {
				t.Errorf("dead letters are %q, want %q", got.dead, c.dead)
			}
			checkCutsChangeNothing(t, reading, projection, c.input, 20)
		})
	}
}

func checkCutsChangeNothing(t *testing.T, reading *spi.Reading, projection spi.Projection, input string, tries uint64) {
	t.Helper()
	want := readAll(t, reading, projection, input, nil)
	for seed := range tries {
		got := readAll(t, reading, projection, input, rand.New(rand.NewPCG(seed, 1)))
		if !slices.Equal(got.records, want.records) || !slices.Equal(got.dead, want.dead) {
			t.Fatalf("%+v, seed %d: %q gives\n%q\nin pieces, and whole\n%q", reading.Options, seed, input, got, want)
		}
	}
}

func encoded(t testing.TB, label, text string) string {
	t.Helper()
	encoding, _ := htmlindex.Get(label)
	out, err := encoding.NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func TestCutsAndRestartsNeverChangeTheRecords(t *testing.T) {
	jsonPieces := []string{`{"a":1}`, `{"a":1}`, "\n", "\n", "\r\n", "{", "}", "[", "]", ",", `"a":`, `"中"`, `"`, `\`, "  ", "7", "{\n  \"a\": 2\n}"}
	csvPieces := []string{"a,b\n", "x,1\n", "x,1\n", ",", ";", "\n", "\n", "\r\n", "\r", `"`, `"`, `"q"`, "中", " ", "1,5", "a", "b,a\n", `\`}
	syslogPieces := []string{"<14>x", "5 <14>x", "30 <14>", "\n", "\n", "7", " ", "<", "Jan  5 2020 08:00:01 h a: "}
	for _, c := range []struct {
		options spi.ReadOptions
		pieces  []string
	}{
		{spi.ReadOptions{Format: "lines"}, csvPieces},
		{spi.ReadOptions{Format: "json"}, jsonPieces},
		{spi.ReadOptions{Format: "csv"}, csvPieces},
		{spi.ReadOptions{Format: "csv", Columns: []string{"a", "b"}}, csvPieces},
		{spi.ReadOptions{Format: "csv", Escape: `\`}, csvPieces},
		{spi.ReadOptions{Format: "csv", Escape: `\`, Quote: "none"}, csvPieces},
		{spi.ReadOptions{Format: "syslog"}, syslogPieces},
	} {
		t.Run(c.options.Format, func(t *testing.T) {
			random := rand.New(rand.NewPCG(7, 7))
			for range propertyRuns {
				var text strings.Builder
				for range random.IntN(30) {
					text.WriteString(c.pieces[random.IntN(len(c.pieces))])
				}
				options := c.options
				options.Encoding = []string{"utf-8", "utf-8", "gbk", "utf-16le", "iso-2022-jp"}[random.IntN(5)]
				options.MaxRecord = []spi.Size{0, 20, 40}[random.IntN(3)]
				projection := []spi.Projection{everything, only("a")}[random.IntN(2)]
				checkCutsChangeNothing(t, planReading(t, options), projection, encoded(t, options.Encoding, text.String()), 3)
			}
		})
	}
}

var propertyRuns = testserver.Effort(300, 1500)

func TestLines(t *testing.T) {
	runReadCases(t, "lines", []readCase{
		{name: "blank and unended lines", input: "a\n\nb", want: []string{"1 {'line':'a'}", "2 {'line':''}", "3 {'line':'b'}"}},
		{name: "mark and CRLF", input: "\uFEFFa\r\nb\r\n", want: []string{"1 {'line':'a'}", "2 {'line':'b'}"}},
		{name: "joined files", input: "\uFEFFa\n\uFEFFb\n", want: []string{"1 {'line':'a'}", "2 {'line':'b'}"}},
		{name: "gbk", options: spi.ReadOptions{Encoding: "gbk"}, input: "\xd6\xd0\xce\xc4\n\xd6\n", want: []string{"1 {'line':'中文'}"}, dead: []string{"2! `encoding`"}},
		{name: "gbk taken for UTF-8", input: "\xd6\xd0\xce\xc4\nok\n", want: []string{"2 {'line':'ok'}"}, dead: []string{"1! `encoding`"}},
		{name: "a mark beats the option", options: spi.ReadOptions{Encoding: "gbk"}, input: encoded(t, "utf-16be", "\uFEFF中\n😀\n"), want: []string{"1 {'line':'中'}", "2 {'line':'😀'}"}},
		{
			name: "half a surrogate pair", input: "\xff\xfe" + "\x3d\xd8\n\x00" + "\xfd\xff\n\x00" + "\x00\xdea\x00\n\x00" + "b\x00\x3d\xd8",
			want: []string{"2 {'line':'\uFFFD'}"}, dead: []string{"1! ", "3! ", "4! "},
		},
		{name: "UTF-16LE with no mark", input: encoded(t, "utf-16le", "ab\r\nc\nда\n"), dead: []string{"1! utf-16le", "2! utf-16le", "3! utf-16le", "4! utf-16le"}},
		{name: "UTF-16BE with no mark", input: encoded(t, "utf-16be", "ab\n\nc\n"), dead: []string{"1! `encoding`", "2! `encoding`", "3! `encoding`"}},
		{name: "other zero bytes", input: "a\x00\x00\x00b\nbc\x00\n\x00de\n", want: []string{`1 {'line':'a\u0000\u0000\u0000b'}`, `2 {'line':'bc\u0000'}`, `3 {'line':'\u0000de'}`}},
		{name: "too long", options: spi.ReadOptions{MaxRecord: 5}, input: "a\n12345\n123456\nb\n", want: []string{"1 {'line':'a'}", "2 {'line':'12345'}", "4 {'line':'b'}"}, dead: []string{"3! `max_record`"}},
	})
}

func TestAccessLog(t *testing.T) {
	const head = `::1 - - [10/Oct/2024:13:55:36 +0200] `
	row := func(rest string) []string {
		return []string{"1 {'client':'::1','user':null,'time':'2024-10-10T11:55:36Z'," + rest + "}"}
	}
	runReadCases(t, "access_log", []readCase{
		{name: "combined, with more fields", input: head + `"GET /a b?c HTTP/1.1" 200 12 "http://r" "say \"hi\" \xE4\xB8\xAD" "10.0.0.1" 0.03` + "\r\n\n",
			want: row(`'method':'GET','path':'/a b?c','status':200,'bytes':12,'referer':'http://r','agent':'say \'hi\' 中'`)},
		{name: "common, with no request", input: head + `"-" 408 -`, want: row("'method':null,'path':null,'status':408,'bytes':null,'referer':null,'agent':null")},
		{name: "handshake, cut short", input: head + `"\x16\x03 \xff" 400 0 "-" "Mozi`, want: row("'method':null,'path':null,'status':400,'bytes':0,'referer':null,'agent':'Mozi'")},
		{name: "a CR in a line", input: head + "\"GET /\" 200 1\r" + head + "\"GET /\" 200 1\n", dead: []string{"1! CR"}},
		{name: "other lines", input: "hello\n" + head + "\"GET / HTTP/1.1\" OK 1\n10.0.0.7 " + head + "\"GET /\" 200 1\na - - [noon] \"GET /\" 200 1",
			dead: []string{"1! CLIENT", "2! status", "3! CLIENT", "4! noon"}},
	})
}

// liveReader stands for a connection that has sent its bytes and stays open.
type liveReader struct{ io.Reader }

var errWouldBlock = errors.New("would block")

func (r liveReader) Read(p []byte) (int, error) {
	if n, _ := r.Reader.Read(p); n > 0 {
		return n, nil
	}
	return 0, errWouldBlock
}

func TestOneRecordComesOutOfAnOpenConnection(t *testing.T) {
	for _, c := range [][2]string{
		{"csv", "a,b\n1,2\n"}, {"csv", "a;b\r\nx;y\r\n"}, {"csv", "a\nx\n"}, {"csv", "Report\n\na,b\nx,y\n"}, {"tsv", "a\tb\nx\t\n"},
		{"json", "{\"a\":1}\n"}, {"json", "[{\"a\":1}"}, {"json", "{\n \"a\": 1\n}\n"}, {"json", "{\"a\":\"x\n{\"a\":1}\n"},
	} {
		for _, projection := range []spi.Projection{everything, only("a"), only("a", "absent"), only()} {
			reading := planReading(t, spi.ReadOptions{Format: c[0]})
			cutter, _ := framing.NewCutter(reading, projection, 0, nil)
			source := liveReader{strings.NewReader(c[1])}
			var got outcome
			for chunk := new(spi.Chunk); cutter.Cut(source, chunk) == nil; chunk.Reset() {
				got.add(reading.NewDecoder(projection), chunk)
			}
			if len(got.records) != 1 {
				t.Errorf("%q with %v gives %q", c[1], projection, got)
			}
		}
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, options := range map[string]spi.ReadOptions{
		`did you mean "json"`:     {Format: "jsno"},
		`did you mean "gbk"`:      {Encoding: "gkb"},
		"columns: it is for csv":  {Format: "json", Columns: []string{"a"}},
		"separator: \"||\"":       {Format: "csv", Separator: "||"},
		"null: it is for csv":     {Format: "logfmt", Null: []string{"NA"}},
		"quote: \"double\"":       {Format: "csv", Quote: "double"},
		"escape: \";\" may stand": {Format: "csv", Escape: ";"},
		"needs a name of its own": {Format: "csv", Columns: []string{"a", "a"}},
	} {
		if _, err := options.Plan(&spi.Planner{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v, want %s", options, err, want)
		}
	}
}

func blockOf(fields string, values ...record.Value) *record.Block {
	block := new(record.Block)
	block.Reset(strings.Split(fields, ","))
	for row := range slices.Chunk(values, len(block.Fields)) {
		block.Append(row...)
	}
	return block
}

func TestWriting(t *testing.T) {
	text, big := record.Text, record.Int(9007199254740993)
	rows := blockOf("k,n", text("a"), big, text("b,\"c\"\n"), record.Null())
	removed := blockOf("k,n", text("a"), record.Int(1))
	removed.Removed = true
	other := blockOf("n,x", record.Int(2), record.Null(), record.Int(3), text("y"))
	for _, c := range []struct {
		options        spi.WriteOptions
		input          spi.Stream
		blocks         []*record.Block
		want, rejected string
	}{
		{options: spi.WriteOptions{Format: "json"}, blocks: []*record.Block{removed, rows},
			want: `{"k":"a","n":1,"_deleted":true}` + "\n" + `{"k":"a","n":9007199254740993}` + "\n" + `{"k":"b,\"c\"\n","n":null}` + "\n"},
		{options: spi.WriteOptions{Format: "lines"}, blocks: []*record.Block{removed, rows}, want: "a 1 _deleted\na 9007199254740993\n", rejected: "line break"},
		{options: spi.WriteOptions{Format: "csv"}, blocks: []*record.Block{removed, rows, other},
			want: "k,n\na,9007199254740993\n\"b,\"\"c\"\"\n\",\n,2\n", rejected: "`columns`"},
		{options: spi.WriteOptions{Format: "tsv"}, input: spi.Stream{Fields: []string{"n", "k"}, Removes: true},
			blocks: []*record.Block{removed, blockOf("k,n", text("b"), big)}, want: "n\tk\t_deleted\n1\ta\ttrue\n9007199254740993\tb\tfalse\n"},
		{options: spi.WriteOptions{Format: "csv", Columns: []string{"x"}, Header: new(false)}, blocks: []*record.Block{other}, want: "\"\"\ny\n"},
	} {
		writing, err := c.options.Plan(&spi.Planner{Input: c.input})
		if err != nil {
			t.Fatal(err)
		}
		var got []byte
		var rejected string
		encoder := writing.NewEncoder()
		for _, block := range c.blocks {
			got = encoder.Append(got, block, func(_ int, reason error) { rejected += reason.Error() })
		}
		if string(got) != c.want || !strings.Contains(rejected, c.rejected) || c.rejected == "" && rejected != "" {
			t.Errorf("%s: got %q, rejected %q; want %q, %q", c.options.Format, got, rejected, c.want, c.rejected)
		}
	}
}

func benchmarkReading(b *testing.B, options spi.ReadOptions, projection spi.Projection, line func(*rand.Rand) string) {
	b.Helper()
	const lines = 50_000
	var input []byte
	random := rand.New(rand.NewPCG(1, 1))
	for range lines {
		input = append(append(input, line(random)...), '\n')
	}
	reading := planReading(b, options)
	decoder, chunk := reading.NewDecoder(projection), spi.Chunk{Data: make([]byte, 0, spi.ChunkBytes)}
	reject := func(_ int, _ []byte, reason error) { b.Fatal(reason) }
	b.SetBytes(int64(len(input)))
	b.ReportAllocs()
	for b.Loop() {
		cutter, _ := framing.NewCutter(reading, projection, 0, nil)
		for source := bytes.NewReader(input); cutter.Cut(source, &chunk) == nil; chunk.Reset() {
			decoder.Start(chunk.Data, chunk.Dialect)
			for more := true; more; {
				more = decoder.Next(reject) != nil
			}
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*lines), "ns/record")
}

func BenchmarkReadAccessLog(b *testing.B) {
	benchmarkReading(b, spi.ReadOptions{Format: "access_log"}, everything, func(r *rand.Rand) string {
		return fmt.Sprintf(`10.1.2.%d - - [10/Oct/2024:13:55:36 +0200] "GET /page/%d HTTP/1.1" 200 512 "-" "Mozilla/5.0 (X11)"`, r.IntN(256), r.IntN(1e4))
	})
}
