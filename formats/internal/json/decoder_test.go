package json

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/formats/internal/swar"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

var jsonSamples = []string{
	`{"ts":1704067200000,"host":"10.1.2.3","a":7,"b":"ping"}`,
	`{"a": -0.5e+3, "b": "中\u6587\n\ud83d\ude00", "c": [true, false, null, {"a": 1, "a": 2}]}`,
	`{"a":12345678,"b":1234567890123456,"a_name_of_more_than_sixteen_bytes":12345678901234567890,"\u0061":0}`,
	`{"a":"` + strings.Repeat("x", swar.WindowReach-8) + `","b":"` + strings.Repeat("y", swar.WindowReach+8) + `"}`,
}

// checkAgainstParseJSON reads text after each sample, so that keys are foreseen both rightly and wrongly.
func checkAgainstParseJSON(t *testing.T, text string) {
	t.Helper()
	if strings.ContainsAny(text, "\n\uFEFF") || strings.Trim(text, " \t\r") == "" {
		return
	}
	want, err := record.ParseJSON(text)
	valid := err == nil && want.Kind() == record.KindObject
	spell := func(v record.Value) string { return string(v.AppendJSON(nil, time.UTC)) }
	for _, projection := range []spi.Projection{{All: true}, {Fields: []string{"a", "b"}}, {}} {
		decoder := newDecoder(projection, 1<<20)
		decoder.RefuseCrowdedLines()
		for _, sample := range jsonSamples {
			decoder.StartLines([]byte(sample))
			decoder.Next(nil)
			decoder.StartLines([]byte(text + strings.Repeat("\n", swar.WindowSize)))
			block := decoder.Next(func(int, []byte, error) {})
			if (block != nil) != valid {
				t.Fatalf("%q is accepted: %v; ParseJSON gives %v", text, block != nil, err)
			}
			if !valid {
				continue
			}
			if whole, _ := decoder.Record(0); spell(whole) != spell(want) || projection.All && spell(block.Record(0)) != spell(want) {
				t.Fatalf("%q gives %v and %v", text, whole, block.Record(0))
			}
			for i, name := range projection.Fields {
				if got := block.Columns[i][0]; spell(got) != spell(want.Get(name)) {
					t.Fatalf("%q gives %s = %v", text, name, got)
				}
			}
		}
	}
}

func FuzzJSONDecoder(f *testing.F) {
	for _, sample := range jsonSamples {
		f.Add(sample)
	}
	f.Fuzz(checkAgainstParseJSON)
}

func TestJSONDecoderAgreesWithParseJSONOnDamagedRecords(t *testing.T) {
	const alphabet = "{}[]\",:\\ \t019-+.eEutn!#\x00\x1f\x7f\x80\xe4\xff"
	random := rand.New(rand.NewPCG(3, 3))
	for range testserver.Effort(1000, 5000) {
		text := jsonSamples[random.IntN(len(jsonSamples))]
		for range 1 + random.IntN(2) {
			at, pick := random.IntN(len(text)), random.IntN(len(alphabet))
			text = text[:at] + alphabet[pick:pick+random.IntN(2)] + text[at+random.IntN(2):]
		}
		checkAgainstParseJSON(t, text)
	}
}
