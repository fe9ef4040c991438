package e2e

import (
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/clients/hive"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
)

// runLakeScript runs a script of testdata/lake on a folder, and returns what it prints.
func runLakeScript(t *testing.T, script, folder string) string {
	var complaints strings.Builder
	python := exec.Command(testserver.Address(t, "WEIR_TEST_PYTHON"), filepath.Join("testdata", "lake", script), folder)
	python.Stderr = &complaints
	output, err := python.Output()
	if err != nil {
		t.Fatal(err, "\n", &complaints)
	}
	return string(output)
}

// lakeRuns are the inputs of three runs. Left to itself, each would give other types or another order of columns.
var lakeRuns = []string{
	`{"id":"a","place":"NL","amount":10,"ok":true,"at":"2024-02-29T12:00:00Z","note":"one","tags":["x"],"o":{"n":1}}`,
	`{"amount":10.5,"at":"1969-12-31T23:59:59.999999Z","id":"b","ok":false,"place":"a/b=c é+%","o":{"n":2},"tags":[],"note":"x, \"y\""}` +
		"\n" + `{"id":"c","place":"NL","amount":null,"ok":true,"at":null,"note":"two","tags":["y","z"]}`,
	`{"note":"three","ok":false,"id":"d","amount":0.04,"at":"2024-03-01T00:00:00.5+01:00","place":null}`,
}

// lakeRows is what those hold, without nulls and with numbers in quotes. The second part of each is not in the csv.
var lakeRows = [][2]string{
	{`{"amount":"10","at":"2024-02-29 12:00:00.000000","id":"a","note":"one",%s"ok":true,"place":"NL"%s}`, `"o":{"n":"1"}, ,"tags":["x"]`},
	{`{"amount":"10.5","at":"1969-12-31 23:59:59.999999","id":"b","note":"x, \"y\"",%s"ok":false,"place":"a/b=c é+%%"%s}`, `"o":{"n":"2"}, ,"tags":[]`},
	{`{"id":"c","note":"two",%s"ok":true,"place":"NL"%s}`, ` ,"tags":["y","z"]`},
	{`{"amount":"0.04","at":"2024-02-29 23:00:00.500000","id":"d","note":"three",%s"ok":false%s}`, ` `},
}

func lakeRowsOf(folder string) (rows []string) {
	for _, row := range lakeRows {
		object, list, _ := strings.Cut(row[1], " ")
		if strings.HasPrefix(folder, "csv") {
			object, list = "", ""
		}
		rows = append(rows, fmt.Sprintf(row[0], object, list))
	}
	return rows
}

// fillLake has three runs write to lake/FORMAT-flat and lake/FORMAT-split, of which the second is partitioned.
func fillLake(t *testing.T) *job {
	j := newJob(t, "")
	nested := regexp.MustCompile(`,"tags":\[.*?\]|,"o":\{.*?\}`)
	// fastavro has no snappy of its own.
	for format, more := range map[string]string{"parquet": "", "avro": ", compression: gzip", "json": "", "csv": ""} {
		j.write("job.yaml", fmt.Sprintf(`
steps:
  - files: {path: in, format: json}
  - set: {at: 'at == nil ? nil : parse_time(at)'}
  - fork:
      flat: [files: {path: lake/%[1]s-flat, format: %[1]s%[2]s}]
      split: [files: {path: lake/%[1]s-split, format: %[1]s%[2]s, partition_by: place}]
`, format, more))
		for _, input := range lakeRuns {
			if format == "csv" {
				input = nested.ReplaceAllString(input, "")
			}
			j.write("in/rows.json", input+"\n")
			j.once().exits(0)
		}
	}
	return j
}

func TestPythonsReadersReadWholeFolders(t *testing.T) {
	testserver.Address(t, "WEIR_TEST_PYTHON")
	t.Parallel()
	types := map[string]string{
		"parquet pyarrow": "decimal128(38, 18) | timestamp[us, tz=UTC] | bool | string | list<element: string>",
		"parquet pandas":  "object | datetime64[us, UTC] | bool | str | object",
		"parquet duckdb":  "DECIMAL(38,18) | TIMESTAMP WITH TIME ZONE | BOOLEAN | VARCHAR | VARCHAR[]",
		"avro fastavro":   "decimal | timestamp-micros | boolean | string | array",
	}
	readings := decode[struct {
		Folder, Reader string
		Types          map[string]string
		Rows           []string
	}](t, runLakeScript(t, "read.py", fillLake(t).path("lake")))
	if len(readings) != 16 {
		t.Errorf("there are %d readings", len(readings))
	}
	for _, r := range readings {
		t.Run(r.Folder+" by "+r.Reader, func(t *testing.T) {
			format, _, _ := strings.Cut(r.Folder, "-")
			if format == "csv" && r.Reader == "pyarrow" { // it takes an empty cell of text for empty text
				r.Rows = lines(strings.ReplaceAll(asFile(r.Rows), `,"place":""`, ""))
			}
			wantRows(t, r.Rows, lakeRowsOf(r.Folder)...)
			if want, typed := types[format+" "+r.Reader]; typed {
				got := []string{r.Types["amount"], r.Types["at"], r.Types["ok"], r.Types["id"], r.Types["tags"]}
				wantRows(t, []string{strings.Join(got, " | ")}, want)
			}
		})
	}
}

// Spark comes without its module for Avro, whose files are tested against Avro's own Java library instead.
func TestSparkReadsWholeFolders(t *testing.T) {
	server, err := hive.Options{DSN: testserver.Address(t, "WEIR_TEST_SPARK")}.Plan()
	must(t, err)
	t.Parallel()
	session, err := server.Connect(t.Context())
	must(t, err)
	defer session.Close()
	j := fillLake(t)
	for format, options := range map[string]string{
		"parquet": "", "json": ", inferTimestamp true", "csv": `, header true, inferSchema true, escape '"'`,
	} {
		object, list := `'o', if(o IS NULL, NULL, named_struct('n', string(double(o.n)))), `, ", 'tags', tags"
		if format == "csv" {
			object, list = "", ""
		}
		for _, folder := range []string{format + "-flat", format + "-split"} {
			must(t, session.Exec(t.Context(), fmt.Sprintf("CREATE OR REPLACE TEMPORARY VIEW lake USING %s OPTIONS (path %s%s)",
				format, hive.Literal(j.path("lake/"+folder)), options)))
			rows, err := session.Texts(t.Context(), "SELECT to_json(named_struct('amount', string(double(amount)), "+
				"'at', date_format(at, 'yyyy-MM-dd HH:mm:ss.SSSSSS'), 'id', id, 'note', note, "+object+"'ok', ok, 'place', place"+
				list+")), concat_ws(' ', typeof(amount), typeof(at), typeof(ok)) FROM lake")
			must(t, err)
			var got []string
			for _, row := range rows {
				got = append(got, strings.ReplaceAll(row[0], `.0"`, `"`))
			}
			wantRows(t, got, lakeRowsOf(folder)...)
			if format == "parquet" {
				wantRows(t, rows[0][1:], "decimal(38,18) timestamp boolean")
			}
		}
	}
}

func TestWeirReadsItsOwnPartitionsBack(t *testing.T) {
	t.Parallel()
	j := fillLake(t)
	for _, format := range []string{"parquet", "avro", "json", "csv"} {
		j.write("job.yaml", fmt.Sprintf("steps:\n  - files: {path: lake/%s-split, format: %[1]s}\n"+
			"  - aggregate: {into: {rows: count(), amount: sum(amount)}, by: place, over: all}\n  - stdout\n", format))
		wantRows(t, lines(j.once().output()),
			`{"place":"NL","rows":2,"amount":10}`, `{"place":"a/b=c é+%","rows":1,"amount":10.5}`, `{"place":null,"rows":1,"amount":0.04}`)
	}
}

func TestOtherLibrariesFilesAreReadAndCopiedWithTheirTypes(t *testing.T) {
	t.Parallel()
	j := newJob(t, "")
	runLakeScript(t, "write.py", j.path("in"))
	run := func(steps ...string) []string {
		j.write("job.yaml", "timezone: America/Santiago\nsteps:\n  - "+strings.Join(steps, "\n  - ")+"\n")
		return lines(j.once().output())
	}
	// Santiago's clocks skip the first of these times, and repeat the second.
	rows := []string{
		`{"id":-2147483648,"price":1.50,"size":2,"day":"2024-02-29","wall":"2024-09-08T01:30:00-03:00","pair":[1,null],"none":null}`,
		`{"id":2147483647,"price":-0.01,"size":10000000000000000,"day":"9999-12-31","wall":"2024-04-06T23:30:00-03:00","pair":[3,4],"none":null}`,
		`{"id":0,"price":null,"size":null,"day":null,"wall":null,"pair":null,"none":null}`,
		`{"id":null,"price":null,"size":null,"day":null,"wall":null,"pair":null,"none":null}`,
	}
	for format, files := range map[string]int{"parquet": 7, "avro": 4} {
		source := fmt.Sprintf(`files: {path: "in/same/*.%s", format: %[1]s}`, format)
		wantRows(t, run(source, "stdout"), slices.Repeat(rows, files)...)
		run(source, "filter: id != 7", "set: {size: 1}", "files: {path: copies/parquet-"+format+", format: parquet}")
	}
	wantRows(t, run("files: {path: in/odd.parquet, format: parquet}", "stdout"), `{"span":"P1M2DT3.5S","clock":"24:00:00"}`)
	for _, r := range decode[struct {
		Reader string
		Types  map[string]string
	}](t, runLakeScript(t, "read.py", j.path("copies"))) {
		if r.Reader == "duckdb" {
			wantRows(t, []string{fmt.Sprint(r.Types)},
				"map[day:DATE id:INTEGER none:BOOLEAN pair:BIGINT[] price:DECIMAL(9,2) size:DECIMAL(38,18) wall:TIMESTAMP]")
		}
	}
}

func TestTheLineInADeadLetterLetsItBeReplayed(t *testing.T) {
	t.Parallel()
	const yaml = "steps:\n  - files: {path: in, format: json}\n  - files:\n      path: out\n      format: parquet\n"
	j := newJob(t, yaml)
	addLine := func() {
		line := regexp.MustCompile("`(columns: .*)`").FindStringSubmatch(j.wantLetters(1)[0].Reason)[1]
		j.write("job.yaml", yaml+"      "+line+"\n")
	}
	j.write("in/1", asFile(numbered(`{"n":%d}`, 1, 100)))
	j.drain().exits(0)
	j.write("in/2", `{"n":1,"$a: b's, c":{"x y":[1.5],"z":true},"tab\t":1}`+"\n")
	j.drain().wait()
	addLine()
	j.weir("dead", "--replay").exits(0)
	j.wantLetters(0)

	j.write("in/3", `{"n":0.5}`+"\n")
	j.drain().wait()
	addLine()
	must(t, os.Rename(j.path("out"), j.path("old")))
	j.weir("dead", "--replay").exits(0)
	j.write("job.yaml", "steps:\n  - files: {path: 'o*/*', format: parquet}\n  - sum: {of: n, over: all}\n  - stdout\n")
	wantRows(t, lines(j.once().output()), `{"sum":5051.5}`)
}

func TestKillsLeaveAFolderWithEachRowOnceUnderOneSchema(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"parquet", "avro"} {
		j := newJob(t, "batch: 20ms\nsteps:\n  - files: {path: in, format: json}\n"+
			"  - files: {path: out, format: "+format+", partition_by: round, roll: 0s}\n")
		// The first round fixes a decimal, which the later ones, all of whole numbers, would not have chosen.
		j.write("in/0", `{"round":0,"n":0.25}`+"\n")
		j.drain().exits(0)
		for round := 1; round <= 4; round++ {
			j.write(fmt.Sprint("in/", round), asFile(numbered(fmt.Sprintf(`{"round":%d,"n":%%d}`, round), 1, 200)))
			moment := []string{logCommitting, logCommitted}[round%2]
			j.command("run", "--drain", "--log-level", "debug").killOnLog(moment, (round+1)/2).wait()
		}
		j.write("in/5", `{"round":5,"n":0.125}`+"\n")
		j.drain().exits(0)
		j.wantLetters(0)
		types := map[string]bool{}
		reading, err := spi.ReadOptions{Format: format}.PlanFiles(new(spi.Planner))
		must(t, err)
		for round := range 6 {
			for _, part := range j.parts(fmt.Sprint("out/round=", round)) {
				file := io.NewSectionReader(strings.NewReader(part), 0, int64(len(part)))
				decoder, err := reading.OpenFile(file, spi.Projection{}, nil)
				must(t, err)
				types[fmt.Sprint(decoder.(spi.TypedDecoder).Types())] = true
			}
		}
		wantRows(t, slices.Collect(maps.Keys(types)), "map[n:decimal]")
		j.write("job.yaml", "steps:\n  - files: {path: out, format: "+format+"}\n  - sum: {of: n, over: all}\n  - stdout\n")
		wantRows(t, lines(j.once().output()), `{"sum":80400.375}`)
	}
}
