package timetext

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/weir/weir/record"
)

var shanghai, _ = time.LoadLocation("Asia/Shanghai")

func parseJSON(t *testing.T, layout, input string) (int64, error) {
	t.Helper()
	parser, err := NewParser(layout, shanghai)
	if err != nil {
		t.Fatal(err)
	}
	v, err := record.ParseJSON(input)
	if err != nil {
		t.Fatal(err)
	}
	return parser.Parse(v)
}

func TestTimesAreRead(t *testing.T) {
	for _, c := range [][3]string{
		{"", `"2024-01-02T03:04:05Z"`, "2024-01-02T03:04:05Z"},
		{"", `"2024-01-02 11:04:05,25"`, "2024-01-02T03:04:05.25Z"},
		{"", `" 2024/1/2 8:00 "`, "2024-01-02T00:00:00Z"},
		{"", `"2024-02-29"`, "2024-02-28T16:00:00Z"},
		{"", `"2024-01-02T03:04:05.1234567891-0530"`, "2024-01-02T08:34:05.123456789Z"},
		{"", `"2024-01-02 03:04:05 UTC"`, "2024-01-02T03:04:05Z"},
		{"", `"2024-01-02 03:04:05+01"`, "2024-01-02T02:04:05Z"},
		{"", `"20240102T030405Z"`, "2024-01-02T03:04:05Z"},
		{"", `"2024-01-01T24:00:00Z"`, "2024-01-02T00:00:00Z"},
		{"", `1704164645`, "2024-01-02T03:04:05Z"},
		{"", `"1704164645123"`, "2024-01-02T03:04:05.123Z"},
		{"", `1704164645123456`, "2024-01-02T03:04:05.123456Z"},
		{"", `1704164645123456789`, "2024-01-02T03:04:05.123456789Z"},
		{"", `1704164645.123456789`, "2024-01-02T03:04:05.123456789Z"},
		{"", `1704164645123.5`, "2024-01-02T03:04:05.1235Z"},
		{"", `1.704164645e9`, "2024-01-02T03:04:05Z"},
		{"", `-0.5`, "1969-12-31T23:59:59.5Z"},
		{"unix_ms", `1500`, "1970-01-01T00:00:01.5Z"},
		{"unix", `20240102`, "1970-08-23T06:15:02Z"},
		{"%Y%m%d", `20240102`, "2024-01-01T16:00:00Z"},
		{"%-d/%-m/%Y", `"1/3/2024"`, "2024-02-29T16:00:00Z"},
		{"%d/%b/%Y:%H:%M:%S %z", `"02/Jan/2024:03:04:05 +0000"`, "2024-01-02T03:04:05Z"},
		{"", `"2024-03"`, "2024-02-29T16:00:00Z"},
		{"", `202413`, "1970-01-03T08:13:33Z"},
		{"unix_ms", `253402300799`, "1978-01-11T21:31:40.799Z"},
		{"%y%m%d", `"081109"`, "2008-11-08T16:00:00Z"},
		{"%b %d %H:%M %Y", `"march  1  8:05\t2024"`, "2024-03-01T00:05:00Z"},
		{"%m/%d/%y %I%p", `" 3/ 1/69 12am"`, "1969-02-28T16:00:00Z"},
		{"%s.%f", `"1704164645.123456789"`, "2024-01-02T03:04:05.123456789Z"},
		{"%a %b %d %Y %T GMT%z (%Z)", `"Tue Jan 02 2024 04:04:05 GMT+0100 (CET)"`, "2024-01-02T03:04:05Z"},
		{"%F %T %Z", `"2024-01-02 03:04:05 gmt"`, "2024-01-02T03:04:05Z"},
		{"%F %T %Z", `"2024-01-02 08:34:05 GMT+05:30"`, "2024-01-02T03:04:05Z"},
		{"%F %T %Z", `"2024-01-02 00:04:05 -03"`, "2024-01-02T03:04:05Z"},
		{"%F %T %Z", `"1990-01-02 12:04:05 CDT"`, "1990-01-02T03:04:05Z"},
		{"%F %T %Z", `"2024-01-02 11:04:05 CST"`, "2024-01-02T03:04:05Z"},
	} {
		nanos, err := parseJSON(t, c[0], c[1])
		if got := time.Unix(0, nanos).UTC().Format(time.RFC3339Nano); err != nil || got != c[2] {
			t.Errorf("%s by %q is %s, %v; want %s", c[1], c[0], got, err, c[2])
		}
	}
}

func TestDoubtfulTimesAreRefused(t *testing.T) {
	for _, c := range [][3]string{
		{"", `"01/02/2024"`, "either way round; give a `layout`"},
		{"", `20240102`, "`layout`"},
		{"", `"20240102030405"`, "`layout`"},
		{"%F %T %Z", `"2024-01-02 12:04:05 CDT"`, "offset of"},
		{"", `199912.0`, "`layout`"},
		{"", `199912`, "`layout`"},
		{"", `"010203"`, "`layout`"},
		{"", `"01022024"`, "`layout`"},
		{"", `253402300799`, "9999-12-31"},
		{"", `"253402214400000"`, "`layout`"},
		{"", `253402300799999999`, "9999-12-31"},
		{"", `253402300799.999`, "9999-12-31"},
		{"%Y %j", `"2023 366"`, "no such date"},
		{"%G-W%V", `"2023-W53"`, "no such date"},
		{"", `"2023-02-29"`, "no such date"},
		{"", `"2024-01-02T25:00"`, "no such date"},
		{"", `"2024-01-02T03:04:05 PST"`, "neither"},
		{"", `"9999-12-31"`, "outside the years"},
		{"", `99999999999`, "outside the years"},
		{"", `1e30`, "outside the years"},
		{"unix", `9223372036.9`, "outside the years"},
		{"", `null`, "no time"},
		{"", `true`, "cannot read true"},
		{"unix", `"2024-01-02"`, "epoch"},
		{"%F", `"2024-02-30"`, "no such date"},
		{"%F", `"today"`, `does not fit the layout "%F"`},
		{"%F %T %Z", `"2024-01-02 11:04:05 PST"`, "offset of \"PST\""},
	} {
		if _, err := parseJSON(t, c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s by %q gives %v; want an error with %q", c[1], c[0], err, c[2])
		}
	}
}

func TestBadLayoutsAreRefused(t *testing.T) {
	for _, layout := range []string{"yyyy-MM-dd", "2006-01-02", "%Y-%Q", "%Y%", "%H:%i", "%S.%3N", "%:H"} {
		if _, err := NewFormatter(layout, time.UTC); err == nil {
			t.Errorf("%q was accepted for writing", layout)
		}
		if _, err := NewParser(layout, time.UTC); err == nil {
			t.Errorf("%q was accepted", layout)
		}
	}
}

func TestDateWithNoYearIsTheLatestSuchDate(t *testing.T) {
	for _, daysAgo := range []int{0, 30, 300} {
		want := time.Now().In(shanghai).AddDate(0, 0, -daysAgo).Truncate(time.Second)
		got, err := parseJSON(t, "%b %e %T", want.Format(`"Jan _2 15:04:05"`))
		if err != nil || got != want.UnixNano() {
			t.Errorf("%v is read as %v, %v", want, time.Unix(0, got), err)
		}
	}
}

func TestDateWithNoYearGoesByAFrozenClock(t *testing.T) {
	Freeze(new(time.Date(2019, time.December, 31, 12, 0, 0, 0, time.UTC)))
	defer Freeze(nil)
	for text, want := range map[string]int{"Dec 31": 2019, "Jan  1": 2020, "Jan  3": 2019, "Feb 29": 2016} {
		got, err := parseJSON(t, "%b %d", `"`+text+`"`)
		if err != nil || time.Unix(0, got).In(shanghai).Year() != want {
			t.Errorf("%s is read as %v, %v", text, time.Unix(0, got), err)
		}
	}
}

func TestWrittenTimesAreReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for layout, unit := range map[string]int64{"": 1, "unix": 1e9, "unix_ms": 1e6, "unix_ns": 1, "%FT%T.%f%z": 1e3} {
		formatter, _ := NewFormatter(layout, time.UTC)
		parser, _ := NewParser(layout, time.UTC)
		for range 2000 {
			nanos := random.Int64N(math.MaxInt64) - math.MaxInt64/2
			text := string(formatter.Append(nil, nanos))
			if got, err := parser.Parse(record.Text(text)); err != nil || got > nanos || nanos-got >= unit {
				t.Fatalf("%d by %q is %s, and then %d, %v", nanos, layout, text, got, err)
			}
		}
	}
}

func TestUsualTimesAreReadWithoutAllocating(t *testing.T) {
	parser, _ := NewParser("", shanghai)
	for _, v := range []record.Value{record.Int(1704164645123), record.Text("2024-01-02 03:04:05"), record.Text("2024-01-31T03:04:05.1+02:00")} {
		if n := testing.AllocsPerRun(10, func() { _, _ = parser.Parse(v) }); n != 0 {
			t.Errorf("%s takes %v allocations", v, n)
		}
	}
}
