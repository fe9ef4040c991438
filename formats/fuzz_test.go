package formats

import (
	"testing"

	"github.com/weir/weir/plugin/spi"
)

// fuzzReading wants the same records and dead letters from any bytes, however they are cut into reads and restarts.
func fuzzReading(f *testing.F, options []spi.ReadOptions, samples ...string) {
	for _, sample := range samples {
		f.Add(sample)
	}
	var readings []*spi.Reading
	for _, o := range options {
		readings = append(readings, planReading(f, o))
	}
	f.Fuzz(func(t *testing.T, input string) {
		for _, reading := range readings {
			checkCutsChangeNothing(t, reading, everything, input, 2)
			readAll(t, reading, only("a", "time"), input, nil)
		}
	})
}

func FuzzJSONFraming(f *testing.F) {
	fuzzReading(f, []spi.ReadOptions{{Format: "json"}, {Format: "json", MaxRecord: 32}},
		"{\"a\":1}\n{\"a\":\n[2,{}]}\nx\n", "[\n {\"a\": \"}\\\"\"},\n {\"b\": null}\n]", "{\"a\":{\n{\"a\":2}\n")
}

func FuzzCSV(f *testing.F) {
	fuzzReading(f, []spi.ReadOptions{{Format: "csv"}, {Format: "csv", MaxRecord: 32}, {Format: "tsv", Columns: []string{"a", "b"}}},
		"a,b\r\n1,\"2\n\"\"3\"\r\n4\n", "Title\n\na;b\n1,5;\"x\n", "1\t2\n\t\n", "\xff\xfea\x00,\x00b\x00\n\x001\x00")
}

func FuzzAccessLog(f *testing.F) {
	fuzzReading(f, []spi.ReadOptions{{Format: "access_log"}},
		`1.2.3.4 - ann [01/Jan/2027:00:00:00 +0100] "GET /a\"b HTTP/1.1" 200 5 "-" "curl\x22"`+"\n", `::1 - - [01/Jan/2027:00:00:00 +0000] "-" 400 -`)
}

func FuzzEscapedCSV(f *testing.F) {
	fuzzReading(f, []spi.ReadOptions{{Format: "csv", Escape: `\`}, {Format: "tsv", Escape: `\`, Quote: "none", MaxRecord: 32}},
		"a,b\n\"x\\\"\n\",\\N\nb,a\n1,2", "a\tb\nx\\\ty\t\\\n\n")
}

func FuzzLogs(f *testing.F) {
	fuzzReading(f, []spi.ReadOptions{{Format: "logfmt"}, {Format: "syslog"}, {Format: "syslog", MaxRecord: 32}},
		`a=1 b="x\"y" c`+"\n", "<14>Jan  5 2020 08:00:01 h a[1]: x\n6 <14>a\nb", `<14>1 2024-06-01T10:00:00Z h a - - [i x="\]"] m`)
}

func FuzzLines(f *testing.F) {
	fuzzReading(f, []spi.ReadOptions{{MaxRecord: 8}, {Encoding: "gbk"}}, "a\r\n\nlong, long line\nb", "\xb1\xb1\n\xbe")
}
