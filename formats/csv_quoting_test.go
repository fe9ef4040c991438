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

func TestStrayQuotesSwallowNoRows(t *testing.T) {
	const pipes = "part\tsize\n\"odd\t3\npipe\t1/2\nbolt 2\"\t5\nnut\t8\n"
	tsv := func(quote spi.Mark) spi.ReadOptions { return spi.ReadOptions{Format: "tsv", Quote: quote} }
	runReadCases(t, "csv", []readCase{
		{name: "tsv", options: tsv(""), input: pipes, want: []string{"5 {'part':'nut','size':'8'}"}, dead: []string{"2! 3 lines"}},
		{name: "no quotes", options: tsv("none"), fields: []string{"part"}, input: pipes,
			want: []string{`2 {'part':'\'odd'}`, "3 {'part':'pipe'}", `4 {'part':'bolt 2\''}`, "5 {'part':'nut'}"}},
		{name: "trusted quotes", options: tsv(`"`), fields: []string{"size"}, input: pipes, want: []string{"2 {'size':'5'}", "5 {'size':'8'}"}},
		{name: "tsv of text, in the last column", options: tsv(""), input: "a\tb\r\nx\t\"p\r\ny\tq\"\r\n", dead: []string{"2! `quote: none`"}},
		{name: "around a ragged row", options: tsv(""), input: "a\tb\n1\t\"p\nragged\n2\tq\"\n", dead: []string{"2! 3 lines"}},
		{name: "tsv of one column", options: tsv(""), input: "a\n\"p\nq\nr\"\n", dead: []string{"2! 3 lines"}},
		{name: "csv with numbers", input: "id,item\n1,\"big\n2,disc 7\"\n", dead: []string{"2! 2 lines"}},
		{name: "csv of text", input: "a,b,c\nx,\"p,k\ny,q,l\nz,r\",m\n", dead: []string{"2! 3 lines"}},
		{name: "ditto marks", input: "who;town\nann;\"\nbob;\"\n", dead: []string{"2! 2 lines"}},
		{name: "real cells of several lines", fields: []string{"to"}, input: "id,to\n1,\"Elm St\nBath,UK\"\nx,\"Hi Al,\"\ny,\"one\ntwo, three\nfour, five\"\n",
			want: []string{`2 {'to':'Elm St\nBath,UK'}`, "4 {'to':'Hi Al,'}", `5 {'to':'one\ntwo, three\nfour, five'}`}},
		{name: "indented code", fields: []string{"k"}, input: "k,sql\nq,\"SELECT\n a,\n b,\n c,d\"\n", want: []string{"2 {'k':'q'}"}},
		{name: "an amount under a date", fields: []string{"on"}, input: "on,note\n2024-01-01,\"Paid\n1,200 EUR\"\n",
			want: []string{"2 {'on':'2024-01-01'}"}},
		{name: "a real one in tsv", options: tsv(""), input: "a\tb\nx\t\"p\nq\"\n", want: []string{`2 {'a':'x','b':'p\nq'}`}},
	})
}

func TestQuoteEscapeAndNull(t *testing.T) {
	const spark = "a,b\n\"5\\\", \\\\\",C:\\new\\\n\"x\\\"\ny\",\"\\d\"\n"
	runReadCases(t, "csv", []readCase{
		{name: "Spark", options: spi.ReadOptions{Escape: `\`}, input: spark,
			want: []string{`2 {'a':'5\', \\','b':'C:\\new\\'}`, `3 {'a':'x\'\ny','b':'\\d'}`}},
		{name: "Spark with no option", input: "a,b\n\"a \\\"b\\\"\",1\n", dead: []string{"2! `escape: \\`"}},
		{name: "Spark's tsv with no option", input: "a\tb\n\"a \\\"b\\\"\"\t1\n", dead: []string{"2! `escape: \\`"}},
		{name: "MySQL", options: spi.ReadOptions{Format: "tsv", Columns: []string{"a", "b"}, Quote: "none", Escape: `\`, Null: []string{`\N`}},
			input: "\\N\t\n\"x\\\ty\\\nz\t\\\\N\\0\n\t\nend\tbreak\\\n\n",
			want:  []string{"1 {'a':null,'b':''}", `2 {'a':'\'x\ty\nz','b':'\\N\u0000'}`, "4 {'a':'','b':''}", `5 {'a':'end','b':'break\n'}`}},
		{name: "PostgreSQL", options: spi.ReadOptions{Format: "tsv", Escape: `\`}, input: "a\tb\nx\\ty\\r\\n\t\\N\n",
			want: []string{`2 {'a':'x\ty\r\n','b':null}`}},
		{name: "nulls", options: spi.ReadOptions{Null: []string{"NA", `""`}}, input: "a;b;c;d\nNA;\"NA\";;\"\"\n",
			want: []string{"2 {'a':null,'b':'NA','c':null,'d':''}"}},
		{name: "another quote", options: spi.ReadOptions{Quote: "~"}, input: "~a~,b\n~x,\n~~y~,\"z\n", want: []string{`2 {'a':'x,\n~y','b':'\'z'}`}},
	})
}

// randomRows returns rows of an id and two cells, which are null or made of the pieces.
func randomRows(random *rand.Rand, pieces []string) *record.Block {
	cell := func() record.Value {
		if random.IntN(10) == 0 {
			return record.Null()
		}
		var text string
		for range random.IntN(4) {
			text += pieces[random.IntN(len(pieces))]
		}
		return record.Text(text)
	}
	block := blockOf("id,y,z")
	for row := range 500 {
		block.Append(record.Text(fmt.Sprint(row)), cell(), cell())
	}
	return block
}

func checkReadsBack(t *testing.T, writeOptions spi.WriteOptions, readOptions spi.ReadOptions, block *record.Block) {
	t.Helper()
	writing, err := writeOptions.Plan(&spi.Planner{})
	if err != nil {
		t.Fatal(err)
	}
	written := string(writing.NewEncoder().Append(nil, block, func(_ int, reason error) { t.Fatal(reason) }))
	reading := planReading(t, readOptions)
	got := readAll(t, reading, everything, written, nil)
	if len(got.records) != block.Len {
		t.Fatalf("%+v gives %d rows and %q", writeOptions, len(got.records), got.dead)
	}
	for row, read := range got.records {
		if want := string(block.Record(row).AppendJSON(nil, time.UTC)); !strings.HasSuffix(read, want) {
			t.Fatalf("%+v gives %s for %s", writeOptions, read, want)
		}
	}
	checkCutsChangeNothing(t, reading, everything, written, 2)
}

func TestCellsReadBackUnderTheSameOptions(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 6))
	pieces := []string{",", "\t", `"`, "'", `\`, `\N`, "NULL", "n", "\n", "\r", " ", "中"}
	for _, format := range []string{"csv", "tsv"} {
		for _, o := range [][3]string{
			{"none", `\`, `\N`}, {`"`, `\`, "NULL"}, {"", `\`, `\N`}, {"'", "", `""`}, {`"`, "", `\N`},
		} {
			writing := spi.WriteOptions{Format: format, Quote: spi.Mark(o[0]), Escape: o[1], Null: o[2]}
			reading := spi.ReadOptions{Format: format, Quote: spi.Mark(o[0]), Escape: o[1], Null: []string{o[2]}}
			checkReadsBack(t, writing, reading, randomRows(random, pieces))
		}
	}
}

func TestACellThatCannotBeSpelledIsRefused(t *testing.T) {
	writing, _ := spi.WriteOptions{Format: "tsv", Quote: "none", Null: "NA", Decimal: "comma"}.Plan(&spi.Planner{})
	block := blockOf("v", record.Text("a\tb"), record.Text("NA"), record.Null(), record.Float(1.5), record.Text(`"1.5`))
	var reasons string
	got := writing.NewEncoder().Append(nil, block, func(row int, reason error) { reasons += fmt.Sprint(row, " ", reason, "\n") })
	const want = "0 v: a value holds the separator or a line break, and `quote` is none; set `escape: \\`\n" +
		"1 v: a value is spelled like `null`, and `quote` is none; choose another `null`\n"
	if string(got) != "v\nNA\n1,5\n\"1.5\n" || reasons != want {
		t.Errorf("got %q and %s", got, reasons)
	}
}
