package hive

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/clients/hive"
	"github.com/weir/weir/plugin"
)

func TestValuesAndPartitionsStayText(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.sink.PartitionBy, f.input.Integers = []string{"Part"}, []string{"id"}
	rows := []string{
		`{"id":9007199254740992,"s":"two\nlines","Part":"a/b"}`,
		`{"id":9007199254740993,"s":"\u0001\t","Part":"'\"; DROP TABLE x; -- \\ ${env:HOME} 100%41 <é>\n."}`,
		`{"id":3,"s":"\\N","Part":".."}`,
	}
	f.load(append(rows, `{"id":4,"s":null,"Part":""}`)...)
	f.load(append(rows, `{"id":5,"s":""}`)...) // the partitions exist by now
	wantRows(t, f.beeline(), append(append(rows, rows...), `{"id":4}`, `{"id":5,"s":""}`)...)
}

func TestRowsAreTypedToTheTableOrRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.exec("CREATE TABLE @ (t TINYINT, n BIGINT, f FLOAT, d DOUBLE, p DECIMAL(5,2), v VARCHAR(3), b BOOLEAN, x BINARY, at TIMESTAMP, wall TIMESTAMP_NTZ, " +
		"l ARRAY<STRUCT<a:INT,on:DATE>>, m MAP<INT,STRING>, day DATE, hour INT) USING parquet PARTITIONED BY (day, hour)")
	f.load(
		`{"T":"-128","n":1e3,"f":0.5,"d":"0.1","p":-999.990,"v":"äöü","b":"true","x":"hi","at":"1960-01-02 03:04:05.123456","wall":"2024-01-01T00:00:00+01:00",`+
			`"l":[{"A":1,"on":"9999-12-31"},null],"m":{"7":{"k":1}},"day":"2024-02-29T10:00:00Z","hour":"07","other":null}`,
		`{"p":0.30000000000000004,"l":[],"m":{}}`,
		`{"t":128}`, `{"n":1.5}`, `{"d":9007199254740993}`, `{"p":1000}`, `{"p":0.001}`, `{"v":"abcd"}`, `{"at":"soon"}`,
		`{"l":[{"z":1}]}`, `{"m":{"x":1}}`, `{"hour":"late"}`, `{"other":1}`, `{"n":1,"N":2}`)
	f.want(`{"t":-128,"n":1000,"f":0.5,"d":0.1,"p":-999.99,"v":"äöü","b":true,"x":"aGk=","at":"1960-01-02T03:04:05.123Z","wall":"2023-12-31T23:00:00.000",`+
		`"l":[{"a":1,"on":"9999-12-31"},null],"m":{"7":"{\"k\":1}"},"day":"2024-02-29","hour":7}`, `{"p":0.30,"l":[],"m":{}}`)
	wantRows(t, f.refused,
		`2 field "t": 128 does not fit the type tinyint`, `3 field "n": 1.5 does not fit the type bigint`,
		`4 field "d": 9007199254740993 does not fit the type double`, `5 field "p": 1000 does not fit the type decimal(5,2)`,
		`6 field "p": 0.001 does not fit the type decimal(5,2)`, `7 field "v": "abcd" does not fit the type varchar(3)`,
		`8 field "at": "soon" does not fit the type timestamp`, `9 field "l": the type struct<a:int,on:date> has no place for the field "z"`,
		`10 field "m": "x" does not fit the type int`, `11 field "hour": "late" does not fit the type int`,
		"12 field \"other\": the table has no such column; add one, or leave the field out with `select`",
		`13 field "N": another field has the same name but for its letter case, which Hive ignores`)
}

func TestANewTableHasRoomForLaterRows(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.load(`{"a` + "`" + ` b":true,"price":1.5,"sum":3,"o":{"l":[1]},"odd":{"x y":1},"none":null}`)
	f.load(`{"price":0.000000001,"sum":3.5,"none":7}`)
	f.want(`{"a`+"`"+` b":true,"price":1.500000000000000000,"sum":3.000000000000000000,"o":{"l":[1.000000000000000000]},"odd":"{\"x y\":1}"}`,
		`{"price":1.000000000E-9,"sum":3.500000000000000000,"none":"7"}`)
	f.exec("DROP TABLE @")
	_, err := f.tryOpen()
	wantFatal(t, err, "--reset")
}

func TestAnEmptyResultCreatesItsTable(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	input := plugin.Stream{Fields: []string{"word", "n", "total", "window_end"}, Integers: []string{"n"}, Numbers: []string{"total"}, Windowed: true}
	plan, err := f.sink.PlanSink(&plugin.Planner{Input: input})
	must(t, err)
	must(t, plan.After(t.Context(), &f.env))
	columns, err := f.session.Texts(t.Context(), "DESCRIBE "+f.sink.Table)
	must(t, err)
	wantRows(t, []string{fmt.Sprint(columns)}, "[[word string ] [n bigint ] [total decimal(38,18) ] [window_end timestamp ]]")
}

func TestTinyBatchesMakeFewFilesAndShowOnlyWhole(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	dir := t.TempDir()
	f.exec("CREATE EXTERNAL TABLE @ (n INT) STORED AS PARQUET LOCATION " + hive.Literal(dir))
	w := f.open()
	var shown, pending []string
	for n := 1; n <= 600; n++ {
		pending = append(pending, fmt.Sprintf(`{"n":%d}`, n))
		if f.write(w, pending[len(pending)-1]); n%300 == 0 {
			f.want(shown...)
			must(t, f.flush(w))
			shown, pending = append(shown, pending...), nil
		}
	}
	f.want(shown...)
	if files, _ := filepath.Glob(filepath.Join(dir, "[^._]*")); len(files) != 2 {
		t.Fatal(files)
	}
}

func TestAPartitionIsAddedAfterACrashOrADrop(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.exec("CREATE TABLE @ (n INT) PARTITIONED BY (p STRING) STORED AS PARQUET")
	proxy := f.proxy()
	w := f.open()
	f.write(w, `{"n":1,"p":"a"}`)
	proxy.Down()
	if err := f.flush(w); err == nil || plugin.IsFatal(err) {
		t.Fatal(err)
	}
	f.want()
	proxy.Up()
	w = f.open()
	f.want(`{"n":1,"p":"a"}`)

	f.exec("ALTER TABLE @ DROP PARTITION (p='a')")
	proxy.Cut() // as when an idle session times out
	f.write(w, `{"n":2,"p":"a"}`)
	must(t, f.flush(w))
	f.want(`{"n":2,"p":"a"}`)

	f.exec("ALTER TABLE @ ADD PARTITION (p='b') LOCATION " + hive.Literal(t.TempDir()))
	f.write(w, `{"n":3,"p":"b"}`)
	wantFatal(t, f.flush(w), "SET LOCATION")
}

func TestAnUnfitTableIsRefusedBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	gone := filepath.Join(t.TempDir(), "gone")
	f.input = plugin.Stream{Fields: []string{"word"}, Removes: true}
	for definition, words := range map[string]string{
		"(word STRING) STORED AS TEXTFILE":                                      "is stored as Text, and weir writes Parquet",
		"(word STRING) USING parquet CLUSTERED BY (word) INTO 2 BUCKETS":        "has buckets",
		"(words STRING, _deleted BOOLEAN) USING parquet":                        `has no column for the field "word"`,
		"(word STRING) USING parquet":                                           "needs a column `_deleted`",
		"(word STRING, day DATE) USING parquet PARTITIONED BY (day)":            "is partitioned by day, which the rows lack",
		"(word STRING, _deleted BOOLEAN) USING parquet LOCATION '" + gone + "'": "this machine does not see",
	} {
		f.exec("CREATE TABLE @ " + definition)
		must(t, os.RemoveAll(gone))
		_, err := f.tryOpen()
		wantFatal(t, err, words)
		f.exec("DROP TABLE @")
	}
	f.sink.Before = []string{"SELECT 1;", "DORP TABLE x"}
	plan, err := f.sink.PlanSink(new(plugin.Planner))
	must(t, err)
	wantFatal(t, plan.Before(t.Context(), nil), "statement 2 of `before`: [PARSE_SYNTAX_ERROR]")
}

func TestHivesOwnDescriptionIsUnderstood(t *testing.T) {
	described := parseDescription([][]string{
		{"# col_name            ", "data_type           ", "comment"}, {""},
		{"word                ", "map<string,decimal(9,2)>", ""}, {"u", "uniontype<int,string>"}, {""},
		{"# Partition Information"}, {"# col_name", "data_type", "comment"}, {""}, {"day", "string"}, {""},
		{"# Detailed Table Information"}, {"Location:           ", "hdfs://nn/t"}, {"Table Type:         ", "MANAGED_TABLE"},
		{"Table Parameters:"}, {"", "transactional       ", "true                "}, {""},
		{"# Storage Information"}, {"InputFormat:        ", "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat"}, {"Num Buckets:", "-1"},
	})
	stored := described.stored()
	got := fmt.Sprint(namesOf(described.keys()), len(stored), stored[0].Parts[1].Scale, described.facts["location"], " ", described.storageProblem())
	wantRows(t, []string{got}, "[day] 1 2hdfs://nn/t is transactional, so only Hive itself can add files to it")
}

func TestBadOptionsAreAllReported(t *testing.T) {
	sink := Hive{Options: hive.Options{DSN: "mysql://u:hunter2@db"}, Table: "${x}", PartitionBy: []string{"a", "A"}}
	_, err := sink.PlanSink(new(plugin.Planner))
	if got := fmt.Sprint(err); strings.Count(got, "\n") != 2 || strings.Contains(got, "hunter2") {
		t.Fatal(got)
	}
}

func TestNewFilesOutdateTheStatisticsOfAManagedTable(t *testing.T) {
	statements := func(kind string, keys [][]string, subfolders ...string) []string {
		description := append(append([][]string{{"n", "int"}}, keys...), []string{"# Detailed Table Information"}, []string{"Table Type:  ", kind})
		return (&writer{target: &target{quoted: "t"}, table: parseDescription(description)}).statisticsStatements(subfolders)
	}
	byDay := [][]string{{"# Partition Information"}, {"day", "string"}}
	wantRows(t, statements("EXTERNAL_TABLE", nil))
	wantRows(t, statements("MANAGED_TABLE   ", nil), "ALTER TABLE t UPDATE STATISTICS SET ('numRows'='-1')")
	wantRows(t, statements("MANAGED_TABLE", byDay, "day=mon", "day=__HIVE_DEFAULT_PARTITION__"),
		"ALTER TABLE t PARTITION (`day`='mon') UPDATE STATISTICS SET ('numRows'='-1')")
}

func TestAnEditAddsColumnsOnlyToOurOwnTable(t *testing.T) {
	t.Parallel()
	verify := func(f *fixture) error {
		plan, err := f.sink.PlanSink(&plugin.Planner{Input: f.input})
		must(t, err)
		return plan.Verify(t.Context())
	}
	f := newFixture(t)
	f.input.Fields = []string{"word"}
	f.load(`{"word":"a"}`)
	f.input.Fields, f.input.Integers = []string{"word", "n", "ok"}, []string{"n"}
	must(t, verify(f))
	f.load(`{"word":"b","n":2,"ok":true}`)
	f.want(`{"word":"a"}`, `{"word":"b","n":2,"ok":true}`)

	other := newFixture(t)
	other.exec("CREATE TABLE @ (word STRING) USING parquet")
	other.input = f.input
	refusal := verify(other)
	wantFatal(t, refusal, "ADD COLUMNS (`n` BIGINT, `ok` STRING)")
	_, statement, _ := strings.Cut(refusal.Error(), "run: ")
	other.exec(statement)
	must(t, verify(other))
}
