package formats

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func TestCSVAsPeopleSaveIt(t *testing.T) {
	reading := planReading(t, spi.ReadOptions{Format: "csv"})
	for _, input := range []string{
		"name,amount\nx,1.5\ny,2",
		"name;amount\r\nx;1,5\r\ny;2\r\n",
		"name\tamount\rx\t1.5\ry\t2\r",
		"name|amount\r\r\nx|1.5\r\r\ny|2\r\r\n",
		"sep=;\nname;amount\nx;1,5\ny;2\n",
		"Sales report\nExported on Monday\n\nname,amount\n\nx,1.5\n,\ny,2\n",
		"Sales, January\nname,amount\nx,1.5\ny,2\n",
		"Sales;\n;\nname;amount\nx;1,5\ny;2\n",
		"Report:,Sales,all\nYear:,2024\n\nname,amount\nx,1.5\ny,2\n",
		"name,amount,\nx,1.5,\n\uFEFFname,amount,\ny,2,\n",
		"\u200bname,amount\u200e\nx,1.5\nName,AMOUNT\ny,2\n",
		"name, amount\nx, 1.5\n\"y\", \"2\"\n",
		encoded(t, "utf-16le", "\uFEFF\"name\"\t\"amount\"\r\nx\t1.5\r\ny\t2\r\n"),
	} {
		for _, projection := range []spi.Projection{everything, only("name", "amount")} {
			got := readAll(t, reading, projection, input, nil)
			if len(got.records) != 2 || got.dead != nil ||
				!strings.HasSuffix(got.records[0], `{"name":"x","amount":"1.5"}`) || !strings.HasSuffix(got.records[1], `{"name":"y","amount":"2"}`) {
				t.Errorf("%q with %v gives %q", input, projection, got)
			}
			checkCutsChangeNothing(t, reading, projection, input, 10)
		}
	}
}

func TestCSV(t *testing.T) {
	columns := spi.ReadOptions{Columns: []string{"k", "v"}}
	runReadCases(t, "csv", []readCase{
		{name: "the job's spelling", fields: []string{"amount"}, input: "Name, AMOUNT \nx,1\n", want: []string{"2 {'amount':'1'}"}},
		{name: "repeated and empty names", input: ",a,a,a_2,\n1,2,3,4,5\n", want: []string{"2 {'column_1':'1','a':'2','a_3':'3','a_2':'4','column_5':'5'}"}},
		{name: "quotes", input: "a,b\n\"x\n\"\"y\"\",\",\n5\" nail,\"\"\n", want: []string{`2 {'a':'x\n\'y\',','b':null}`, `4 {'a':'5\' nail','b':null}`}},
		{name: "unclosed quotes", input: "a,b\n1,\"x\n2,y\n3,\"z\"\n4,\"w\n5,v\n", want: []string{"3 {'a':'2','b':'y'}", "4 {'a':'3','b':'z'}", "6 {'a':'5','b':'v'}"}, dead: []string{"2! quote", "5! quote"}},
		{name: "wrong widths", input: "a,b\nx,2,3\n1\n1,2\n", want: []string{"4 {'a':'1','b':'2'}"}, dead: []string{"2! has 3", "3! has 1"}},
		{name: "one column", input: "word\nword\n\"\"\n", want: []string{"2 {'word':'word'}", "3 {'word':null}"}},
		{name: "columns", options: columns, input: "K;V\nbad\n1;2,5\n", want: []string{"3 {'k':'1','v':'2.5'}"}, dead: []string{"2! `columns`"}},
		{name: "columns and two separators", options: columns, input: "1;2,5\n1;2\n", want: []string{"2 {'k':'1','v':'2'}"}, dead: []string{"1! `separator`"}},
		{name: "header and two separators", input: "a;b,c\n1;2,3\n", dead: []string{"fatal: `separator`"}},
		{name: "no header", input: "1,2\n3,4\n", dead: []string{"fatal: `columns`"}},
		{name: "header in gbk", input: "\xd6\xd0,b\n1,2\n", dead: []string{"fatal: `encoding`"}},
		{name: "UTF-16 with no mark", input: "a\x00,\x00b\x00\n\x00", dead: []string{"fatal: utf-16le"}},
		{name: "a workbook", input: "PK\x03\x04\x14\x00\na,b\n1,2\n", dead: []string{"fatal: save the sheet as CSV"}},
		{name: "mixed line ends", input: "a,b\n1,2\r3,4\n", dead: []string{"2! bare CR"}},
		{name: "bare quotes in tsv", options: spi.ReadOptions{Format: "tsv"}, input: "a\tb\n\"Hi\" she said\t1,5\n", want: []string{`2 {'a':'\'Hi\' she said','b':'1,5'}`}},
		{name: "CR and a long row", options: spi.ReadOptions{MaxRecord: 10}, input: "a,b\r1,2\r1,234567890123\r3,4\r", want: []string{"2 {'a':'1','b':'2'}", "4 {'a':'3','b':'4'}"}, dead: []string{"3! `max_record`"}},
	})
}

func TestAFirstRowThatIsNoHeaderIsNotLost(t *testing.T) {
	runReadCases(t, "csv", []readCase{
		{name: "a number", input: "Oslo,7\nRome,9\n", want: []string{"2 {'Oslo':'Rome','7':'9'}"}, dead: []string{"1! `columns`"}},
		{name: "a date", fields: []string{}, input: "2024-05-01;in\n2024-05-02;out\n", want: []string{"2 {}"}, dead: []string{"1! no header"}},
		{name: "one row of text", fields: []string{"city"}, input: "Oslo,north", dead: []string{"1! no header"}},
		{name: "only a header", fields: []string{"city"}, input: "city,7\n"},
		{name: "years", input: "city,2019,2021\nOslo,7,8\n", want: []string{"2 {'city':'Oslo','2019':'7','2021':'8'}"}},
		{name: "numbered columns", input: "k,0,1\nx,7,8\n", want: []string{"2 {'k':'x','0':'7','1':'8'}"}},
		{name: "sizes", input: "k,64,128,256\nx,7,8,9\n", want: []string{"2 {'k':'x','64':'7','128':'8','256':'9'}"}},
		{name: "codes", fields: []string{}, input: "path,200,404\n/,7,8\n", want: []string{"2 {}"}},
		{name: "amounts that rise", fields: []string{}, input: "Ann,30,4100\nBo,7,8\n", want: []string{"2 {}"}, dead: []string{"1! no header"}},
		{name: "dates over numbers", input: "k,1/2/24\nx,7\n", want: []string{"2 {'k':'x','1/2/24':'7'}"}},
	})
}

func TestAHeaderUnlikeTheFirstGivesOneWarning(t *testing.T) {
	reading := planReading(t, spi.ReadOptions{Format: "csv"})
	for _, c := range [][2]string{
		{"city,side\nOslo,north\n", ""}, {"town,SIDE\n", ""}, {"a,b,c\n", ""}, {"Rome,south\n", "Rome,south"}, {"Lima,west\n", ""},
	} {
		readAll(t, reading, everything, c[0], nil)
		if got := reading.Warning(); !strings.Contains(got, c[1]) || c[1] == "" && got != "" {
			t.Errorf("after %q the warning is %q", c[0], got)
		}
	}
}

func TestJoinedFilesKeepTheirColumns(t *testing.T) {
	runReadCases(t, "csv", []readCase{
		{name: "another order", input: "from,to\n1,2\n\uFEFF\"TO\",From\r\n4,3\r\nfrom,to\nto,from\n6,5",
			want: []string{"2 {'from':'1','to':'2'}", "4 {'to':'4','from':'3'}", "7 {'to':'6','from':'5'}"}},
		{name: "a further column", input: "from,to\nto,via,from\n1,2,3\n", want: []string{"3 {'to':'1','via':'2','from':'3'}"}},
		{name: "names in a cell", fields: []string{"to"}, input: "from,to\n1,\"x\nto,from\n\"\nto from,to\n", want: []string{`2 {'to':'x\nto,from\n'}`, "5 {'to':'to'}"}},
		{name: "a renamed column", input: "a,b,c\nb,a,x\n", dead: []string{"2! other columns"}},
		{name: "against `columns`", options: spi.ReadOptions{Columns: []string{"from", "to"}}, input: "to,from\n", dead: []string{"1! other columns"}},
	})
}

// Long inputs make the framer choose among the names, and search in several strides.
func TestManyJoinedFiles(t *testing.T) {
	random, names := rand.New(rand.NewPCG(8, 8)), []string{"user", "zip_code", "Größe"}
	var input strings.Builder
	rows := 0
	for range 30 {
		random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		header := strings.Join(names, ",")
		input.WriteString(strings.Replace(header, "zip_code", []string{"zip_code", "ZIP_CODE"}[min(rows, random.IntN(2))], 1) + "\n")
		for range 1 + random.IntN(1<<random.IntN(12)) {
			fmt.Fprintf(&input, "%s 1,\"%s 1\",%s 1\n", names[0], names[1], names[2])
			rows++
		}
	}
	reading := planReading(t, spi.ReadOptions{Format: "csv"})
	got := readAll(t, reading, only("user"), input.String(), nil)
	if right := strings.Count(strings.Join(got.records, ""), `{"user":"user 1"}`); right != rows || len(got.records) != rows {
		t.Errorf("%d of %d records are right, want %d; %q", right, len(got.records), rows, got.dead)
	}
	checkCutsChangeNothing(t, reading, only("user"), input.String(), 1)
}

func TestARowOfTotalsIsNotAddedUnseen(t *testing.T) {
	const sales = "shop,town,n\nTotal,Paris,2\nShell,Leeds,3\nTOTAL,,5\n"
	runReadCases(t, "csv", []readCase{
		{name: "its label is not read", fields: []string{"n"}, input: sales, want: []string{"2 {'n':'2'}", "3 {'n':'3'}"}, dead: []string{`4! "shop"`}},
		{name: "a sure label", fields: []string{"n"}, input: "shop,n\nBP,2\nGrand Total,2\n", want: []string{"2 {'n':'2'}"}, dead: []string{`3! "shop"`}},
		{name: "a brand or a word", fields: []string{"n"}, input: "k,n\nTotal,2\nsum,3\n", want: []string{"2 {'n':'2'}", "3 {'n':'3'}"}},
		{name: "its label is read", fields: []string{"shop"}, input: sales, want: []string{"2 {'shop':'Total'}", "3 {'shop':'Shell'}", "4 {'shop':'TOTAL'}"}},
	})
}

func TestADoubtfulRowGivesAWarning(t *testing.T) {
	for input, want := range map[string]string{
		"k,n\nBP,2\nTotal,2\n": `"Total,2" is read as data`,
		"k,n\nTotal,2\nBP,2\n": "",
		"k,0.5,0.9\nx,1,2\n":   `"k,0.5,0.9" is taken for a header`,
		"k,2020,2021\nx,1,2\n": "",
		"a,b\nx,y\nb,a\ny,x\n": `"b,a" has all the names`,
	} {
		reading := planReading(t, spi.ReadOptions{Format: "csv"})
		readAll(t, reading, only(), input, nil)
		if got := reading.Warning(); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%q gives the warning %q", input, got)
		}
	}
}

func TestAColumnUsedAsTextIsNotRespelled(t *testing.T) {
	projection := spi.Projection{All: true, Fields: []string{"tags"}, Text: []string{"tags"}}
	got := readAll(t, planReading(t, spi.ReadOptions{Format: "csv"}), projection, "Tags;n\n3,4;3,4\n1.234;1\n", nil)
	if want := `[2 {"tags":"3,4","n":"3.4"} 3 {"tags":"1.234","n":"1"}]`; fmt.Sprint(got.records) != want {
		t.Errorf("got %q", got)
	}
}

func TestDecimalMarksAreNeverGuessed(t *testing.T) {
	for _, c := range [][4]string{
		{";", "", "-1.234,56", "-1234.56"}, {";", "", "1 234,5", "1234.5"}, {";", "", "1,234", "1.234"}, {";", "", "1,234.5", "1234.5"},
		{";", "", "1.234", "`decimal`"}, {";", "", "0.234", "0.234"}, {";", "", "1.5", "1.5"}, {";", "", "1,2,3", "1,2,3"}, {";", "", "01.02.2024", "01.02.2024"},
		{";", "", "−1 234,5", "-1234.5"}, {";", "", "−7", "-7"}, {";", "", "−x", "−x"},
		{";", "comma", "1.234", "1234"}, {";", "comma", "192.168.100.200", "192.168.100.200"}, {";", "point", "1.234", "1.234"},
		{",", "", "1,234", "1,234"}, {",", "point", "1,234", "1234"}, {",", "point", "1,5", "1,5"}, {",", "comma", "1,5", "1.5"},
	} {
		reading := planReading(t, spi.ReadOptions{Format: "csv", Decimal: c[1]})
		got := readAll(t, reading, only("v"), fmt.Sprintf("k%sv\nx%[1]s%q\n", c[0], c[2]), nil)
		if all := strings.Join(append(got.records, got.dead...), ""); all != `2 {"v":"`+c[3]+`"}` && (c[3][0] != '`' || !strings.Contains(all, c[3])) {
			t.Errorf("%q gives %s", c, all)
		}
	}
}

func TestWrittenCellsReadBack(t *testing.T) {
	random, pieces := rand.New(rand.NewPCG(5, 5)), []string{",", "\t", ";", `"`, "\n", "\r", " ", "x", "中"}
	for _, format := range []string{"csv", "tsv"} {
		block := blockOf("id,x;y,z")
		for row := range 2000 {
			cell := func() record.Value {
				return record.Text(pieces[random.IntN(len(pieces))] + pieces[random.IntN(len(pieces))] + pieces[random.IntN(len(pieces))])
			}
			block.Append(record.Text(fmt.Sprint(row)), cell(), cell())
		}
		writing, _ := spi.WriteOptions{Format: format}.Plan(&spi.Planner{})
		got := readAll(t, planReading(t, spi.ReadOptions{Format: format}), everything, string(writing.NewEncoder().Append(nil, block, nil)), nil)
		if len(got.records) != block.Len {
			t.Fatalf("%s gives %d rows and %q", format, len(got.records), got.dead)
		}
		for row, read := range got.records {
			if want := string(block.Record(row).AppendJSON(nil, time.UTC)); !strings.HasSuffix(read, want) {
				t.Fatalf("%s gives %s for %s", format, read, want)
			}
		}
	}
}

func BenchmarkReadCSV(b *testing.B) {
	benchmarkReading(b, spi.ReadOptions{Format: "csv", Columns: []string{"key", "n"}}, only("key", "n"), func(r *rand.Rand) string {
		return fmt.Sprintf("%d,%d", r.IntN(5e6), r.IntN(1000))
	})
}

func BenchmarkWriteCSV(b *testing.B) {
	block := blockOf("key,n")
	for row := range record.BlockRows {
		block.Append(record.Text(fmt.Sprint(row*4001)), record.Int(int64(row*7)))
	}
	writing, _ := spi.WriteOptions{Format: "csv"}.Plan(&spi.Planner{})
	encoder := writing.NewEncoder()
	var out []byte
	b.ReportAllocs()
	for b.Loop() {
		out = encoder.Append(out[:0], block, nil)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*block.Len), "ns/record")
}
