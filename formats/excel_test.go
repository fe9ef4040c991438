package formats

import (
	"encoding/csv"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func writeExcel(t *testing.T, options spi.WriteOptions, block *record.Block) (written string, reason error) {
	t.Helper()
	options.Format = "excel"
	writing, err := options.Plan(&spi.Planner{Zone: time.FixedZone("", 7200)})
	if err != nil {
		t.Fatal(err)
	}
	return string(writing.NewEncoder().Append(nil, block, func(_ int, err error) { reason = err })), reason
}

func TestExcelKeepsTextAsText(t *testing.T) {
	for want, texts := range map[string][]string{
		"*":    {"plain", "Zoë", "item7", "-", "42", "-3.50", "0.25", "a,b;c", `say "hi"`, "two\nlines"},
		"'*":   {"=A1*2", "+SUM(1)", "-2+3", "@SUM(A1)", "-cmd|x!A1", " =1", "\t=1", "＝1", strings.Repeat("7", 300)},
		`="*"`: {"@ann", "- to do", "--help", "0042", "4006381333931", "12E3", "3/4", "2024-03-01", "10:30", "SEPT2", "5%", "$5", "(7)", "+49 30 1234", "True", "#N/A", " 8"},
	} {
		for _, text := range texts {
			written, _ := writeExcel(t, spi.WriteOptions{}, blockOf("v", record.Text(text)))
			rows, err := csv.NewReader(strings.NewReader(written)).ReadAll()
			if err != nil || len(rows) != 2 || rows[1][0] != strings.Replace(want, "*", text, 1) {
				t.Errorf("%q is written as %q", text, written)
			}
		}
	}
}

func TestExcelTakesNoTextOfTypedInputForANumber(t *testing.T) {
	writing, _ := spi.WriteOptions{Format: "excel"}.Plan(&spi.Planner{Input: spi.Stream{Typed: true}})
	got := writing.NewEncoder().Append(nil, blockOf("v", record.Text("1.10"), record.Float(1.5)), nil)
	if want := "\uFEFFv\r\n" + `"=""1.10"""` + "\r\n1.5\r\n"; string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestExcelKeepsNumbersAndTimes(t *testing.T) {
	block := blockOf("=n,2024,id,at,ok,none",
		record.Int(-5), record.Float(0.5), record.Int(9007199254740993), record.Time(15e8), record.Bool(true), record.Null())
	for want, options := range map[string]spi.WriteOptions{
		"\uFEFF'=n,\"=\"\"2024\"\"\",id,at,ok,none\r\n-5,0.5,\"=\"\"9007199254740993\"\"\",1970-01-01 02:00:01.5,true,\r\n": {},
		"\uFEFF-5;\"0,5\"\r\n": {Separator: ";", Header: new(false), Columns: []string{"=n", "2024"}},
		"-5;0.5\r\n":           {Separator: ";", Header: new(false), Columns: []string{"=n", "2024"}, Decimal: "point", Encoding: "gbk"},
	} {
		if got, reason := writeExcel(t, options, block); got != want || reason != nil {
			t.Errorf("got %q and %v, want %q", got, reason, want)
		}
	}
	const tooLong = "longer than the 32,767 characters"
	long := blockOf("v", record.Text(strings.Repeat("😀", 32767/2+1)), record.Text("x"))
	if got, reason := writeExcel(t, spi.WriteOptions{}, long); got != "\uFEFFv\r\nx\r\n" || !strings.Contains(fmt.Sprint(reason), tooLong) {
		t.Errorf("a long cell gives %.40q and %v", got, reason)
	}
}
