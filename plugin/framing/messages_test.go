package framing_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

var allFields = spi.Projection{All: true}

func planMessages(t testing.TB, options spi.ReadOptions, meta ...string) *spi.Reading {
	reading, err := framing.PlanMessages(options, &spi.Planner{Zone: time.UTC}, meta...)
	if err != nil {
		t.Fatal(err)
	}
	return reading
}

// unpack returns "ORIGIN JSON" for each record, with ' for ", and "ORIGIN!" for each dead letter, sorted.
func unpack(t testing.TB, reading *spi.Reading, chunk *spi.Chunk) (got []string) {
	for _, refused := range chunk.Refused {
		got = append(got, spi.Origin("m", refused.Line)+"!")
	}
	reject := func(line int, _ []byte, _ error) { got = append(got, spi.Origin("m", int64(line))+"!") }
	decoder := reading.NewDecoder(allFields)
	decoder.Start(chunk.Data, chunk.Dialect)
	for block := decoder.Next(reject); block != nil; block = decoder.Next(reject) {
		for row := range block.Len {
			whole, line := decoder.Record(row)
			text := string(whole.AppendJSON(nil, time.UTC))
			if inBlock := string(block.Record(row).AppendJSON(nil, time.UTC)); inBlock != text {
				t.Errorf("the block has %s, and a dead letter would have %s", inBlock, text)
			}
			got = append(got, spi.Origin("m", int64(line))+" "+strings.ReplaceAll(text, `"`, "'"))
		}
	}
	slices.Sort(got)
	return got
}

func TestEachMessageIsReadOnItsOwn(t *testing.T) {
	const logLine = `1.2.3.4 - - [01/Jan/2027:00:00:00 +0000] "GET / HTTP/1.1" 200 5`
	for name, c := range map[string]struct {
		options  spi.ReadOptions
		messages []string
		want     string
	}{
		"lines": {
			spi.ReadOptions{}, []string{"a", "b\r\n", "c\nd", "", "\xff", "e\n"},
			"m:1 {'line':'a'}|m:2 {'line':'b'}|m:3 {'line':'c'}|m:3 {'line':'d'}|m:4 {'line':''}|m:5!|m:6 {'line':'e'}",
		},
		"json": {
			spi.ReadOptions{Format: "json"},
			[]string{`{"a":`, `{"a":2}`, `[{"a":3},{"b":3}]`, "{\n \"a\": 4\n}", "", `7`, ` {"a":7}`, "{\"a\":8}\nx", `[{"a":9}`},
			"m:1!|m:2 {'a':2}|m:3 {'a':3}|m:3 {'b':3}|m:4 {'a':4}|m:6!|m:7 {'a':7}|m:8 {'a':8}|m:8!|m:9 {'a':9}",
		},
		"csv with a header in each": {
			spi.ReadOptions{Format: "csv"}, []string{"a,b\n1,2", "b;c\n3;4\n", "5,6", " "},
			"m:1 {'a':'1','b':'2'}|m:2 {'b':'3','c':'4'}|m:3!",
		},
		"csv with columns": {
			spi.ReadOptions{Format: "csv", Columns: []string{"a", "b"}}, []string{`1,"2`, "3,4", "\"5\n6\",7", "8", "9;0"},
			`m:1!|m:2 {'a':'3','b':'4'}|m:3 {'a':'5\n6','b':'7'}|m:4!|m:5 {'a':'9','b':'0'}`,
		},
		"tsv": {spi.ReadOptions{Format: "tsv", Columns: []string{"a", "b"}}, []string{"1,\t2"}, "m:1 {'a':'1,','b':'2'}"},
		"access_log": {
			spi.ReadOptions{Format: "access_log"}, []string{"x", logLine},
			"m:1!|m:2 {'client':'1.2.3.4','user':null,'time':'2027-01-01T00:00:00Z','method':'GET','path':'/','status':200,'bytes':5,'referer':null,'agent':null}",
		},
		"encodings": {
			spi.ReadOptions{Encoding: "gbk"}, []string{"\xb1\xb1", "\xef\xbb\xbf京", "\xff\xfea\x00", "\xbe\xa9"},
			"m:1 {'line':'北'}|m:2 {'line':'京'}|m:3 {'line':'a'}|m:4 {'line':'京'}",
		},
		"too long": {
			spi.ReadOptions{MaxRecord: 4}, []string{"abcd", "abcde", "abcdefgh\nab"}, "m:1 {'line':'abcd'}|m:2!|m:3 {'line':'ab'}|m:3!",
		},
	} {
		reading := planMessages(t, c.options)
		packer, chunk := framing.NewPacker(reading, allFields), new(spi.Chunk)
		for i, message := range c.messages {
			packer.Add(chunk, int64(i+1), []byte(message))
		}
		if got := strings.Join(unpack(t, reading, chunk), "|"); got != c.want {
			t.Errorf("%s: got\n%s\nwant\n%s", name, got, c.want)
		}
	}
}

func TestMetaStaysWithItsMessageAcrossBlocksAndJoinedChunks(t *testing.T) {
	reading := planMessages(t, spi.ReadOptions{Format: "json"}, "_n")
	packer := framing.NewPacker(reading, allFields)
	packer.FromZero = true
	var chunks [2]spi.Chunk
	var want []string
	for n := range 3 * record.BlockRows {
		body, origin := fmt.Sprintf(`{"_n":"theirs","n":%d}`, n), fmt.Sprint("m:", n)
		switch {
		case n%7 == 3:
			body, want = "{", append(want, origin+"!")
		case n%1500 == 1499:
			body = "[" + body + "]"
			fallthrough
		default:
			want = append(want, fmt.Sprintf("%s {'_n':%d,'n':%d}", origin, n/2, n))
		}
		packer.Add(&chunks[n/2000], int64(n), []byte(body), record.Int(int64(n/2)))
	}
	joined := spi.Chunk{Data: append(chunks[0].Data, chunks[1].Data...), Dialect: append(chunks[0].Dialect, chunks[1].Dialect...)}
	if slices.Sort(want); !slices.Equal(unpack(t, reading, &joined), want) {
		t.Errorf("got %.20q", unpack(t, reading, &joined))
	}
}

func TestStreamGoesByLinesAndRefusesWhatBrokeOff(t *testing.T) {
	reading := planMessages(t, spi.ReadOptions{Format: "csv"})
	var chunk spi.Chunk
	r := io.MultiReader(strings.NewReader("a,b\n1,2\n3,4,5\n6,7\n8,"), iotest.ErrReader(io.ErrUnexpectedEOF))
	err := framing.NewPacker(reading, allFields).AddStream(&chunk, r, nil)
	if got := strings.Join(unpack(t, reading, &chunk), "|"); err == nil || got != "m:2 {'a':'1','b':'2'}|m:3!|m:4 {'a':'6','b':'7'}|m:5!" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestChunkFillsWithMetaToo(t *testing.T) {
	packer, chunk := framing.NewPacker(planMessages(t, spi.ReadOptions{}, "_key"), allFields), new(spi.Chunk)
	if packer.Add(chunk, 1, nil, record.Text(strings.Repeat("k", spi.ChunkBytes))); !chunk.Full() {
		t.Error("the chunk is not full")
	}
}

func TestShortMessagesArePackedWithoutAllocating(t *testing.T) {
	packer, body := framing.NewPacker(planMessages(t, spi.ReadOptions{Format: "json"}, "_n"), allFields), []byte(`{"a":1}`)
	chunk := spi.Chunk{Data: make([]byte, 0, 1<<12), Dialect: make([]byte, 0, 1<<12)}
	if n := testing.AllocsPerRun(100, func() { packer.Add(&chunk, 1, body, record.Int(1)) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzNoMessageSpoilsTheNext(f *testing.F) {
	var readings []*spi.Reading
	for _, options := range []spi.ReadOptions{
		{}, {Format: "json"}, {Format: "csv"}, {Format: "csv", Columns: []string{"a", "b"}}, {Format: "access_log"}, {Encoding: "gbk"},
	} {
		options.MaxRecord = 64
		readings = append(readings, planMessages(f, options, "_n"))
	}
	f.Add([]byte(`{"a":[1,`), []byte(`{"a":2}`))
	f.Add([]byte("a,b\n1,\"2"), []byte("3,4\r"))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		for _, reading := range readings {
			var apart []string
			var together spi.Chunk
			for i, message := range [][]byte{first, second} {
				var alone spi.Chunk
				for _, chunk := range []*spi.Chunk{&alone, &together} {
					framing.NewPacker(reading, allFields).Add(chunk, int64(i+1), message, record.Int(int64(i)))
				}
				apart = append(apart, unpack(t, reading, &alone)...)
			}
			if got := unpack(t, reading, &together); !slices.Equal(got, apart) {
				t.Fatalf("%+v: together %q, apart %q", reading.Options, got, apart)
			}
		}
	})
}

func TestBlocksAreNumberedByRowAndDamageIsADeadLetter(t *testing.T) {
	var chunk spi.Chunk
	for _, values := range [][]int64{{1, 2}, {}, {3}, {4}} {
		var block record.Block
		block.Reset([]string{"n"})
		for _, n := range values {
			block.Append(record.Int(n))
		}
		chunk.Data = record.AppendBlock(chunk.Data, &block)
	}
	chunk.Data = chunk.Data[:len(chunk.Data)-1]
	if got := strings.Join(unpack(t, spi.BlockReading(), &chunk), "|"); got != "m {'n':1}|m:1 {'n':2}|m:2 {'n':3}|m:3!" {
		t.Errorf("got %s", got)
	}
}
