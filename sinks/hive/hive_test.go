package hive

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	_ "github.com/weir/weir/internal/clients/filesystem/hdfs"
	"github.com/weir/weir/internal/clients/hive"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/testserver/hivetest"
	"github.com/weir/weir/plugin/spi"
)

func TestHiveReadsEveryType(t *testing.T) {
	onEachHive(t, func(t *testing.T, f *fixture) {
		f.exec("CREATE TABLE @ (t TINYINT, s SMALLINT, i INT, n BIGINT, f FLOAT, d DOUBLE, p DECIMAL(5,2), w DECIMAL(38,18), " +
			"b BOOLEAN, x STRING, v VARCHAR(3), c CHAR(3), raw BINARY, `at` TIMESTAMP, `day` DATE, " +
			"l ARRAY<STRUCT<a:INT,d:DATE>>, m MAP<INT,STRING>, o STRUCT<t:TIMESTAMP,l:ARRAY<ARRAY<DOUBLE>>>) STORED AS PARQUET")
		f.load(
			`{"T":"-128","s":32767,"i":-2147483648,"n":9007199254740993,"f":0.5,"d":"0.1","p":-999.990,"w":0.000000000000000001,`+
				`"b":"true","x":"😭\\N","v":"äöü","c":"abc","raw":"hi","at":"1960-01-02 03:04:05.123456789","day":"9999-12-31",`+
				`"l":[{"A":1,"d":"2024-02-29"},null],"m":{"7":{"k":1}},"o":{"t":"2024-01-01T00:00:00+01:00","l":[[1.5],null]}}`,
			`{"p":0.30000000000000004,"b":false,"x":"","l":[],"m":{},"o":{}}`,
			`{"other":null}`, `{"t":128}`)
		const plain = "-128|32767|-2147483648|9007199254740993|0.5|0.1|-999.99|1E-18|true|😭\\N|äöü|abc|hi|" +
			"1960-01-02 03:04:05.123456789|9999-12-31"
		f.want(
			plain+`|[{"a":1,"d":"2024-02-29"},null]|{7:"{\"k\":1}"}|{"t":"2023-12-31 23:00:00","l":[[1.5],null]}`,
			`NULL|NULL|NULL|NULL|NULL|NULL|0.30|NULL|false||NULL|NULL|NULL|NULL|NULL|[]|{}|{"t":null,"l":null}`,
			"NULL"+strings.Repeat("|NULL", 17))
		wantRows(t, f.refused, `3 field "t": 128 does not fit the type tinyint`)

		// A query that takes a job has another reader, which in Hive 4 is vectorized.
		wantRows(t, f.exec("SELECT DISTINCT t, s, i, n, f, d, p, w, b, x, v, c, raw, `at`, `day` FROM @ WHERE n > 0 AND b AND p < 0"), plain)
	})
}

func TestHiveShowsTimesOnTheJobsClock(t *testing.T) {
	hivetest.Each(t, func(t *testing.T, server *hivetest.Server) {
		f := onHive(t, server)
		f.exec("CREATE TABLE @ (zone STRING, `at` TIMESTAMP, `day` DATE) STORED AS PARQUET")
		for _, name := range []string{"UTC", "Asia/Shanghai", "Europe/Paris", "EST"} {
			var err error
			f.planner.Zone, err = time.LoadLocation(name)
			must(t, err)
			f.load(fmt.Sprintf(`{"zone":%q,"at":"2024-07-01T20:00:00.5Z","day":"2024-07-01T20:00:00.5Z"}`, name))
		}
		want := []string{
			"UTC|2024-07-01 20:00:00.5|2024-07-01", "Asia/Shanghai|2024-07-02 04:00:00.5|2024-07-02",
			"Europe/Paris|2024-07-01 22:00:00.5|2024-07-01", "EST|2024-07-01 15:00:00.5|2024-07-01",
		}
		if server.Major >= 4 { // Hive 2 has no time that its own zone skips, and an older calendar
			f.planner.Zone = time.UTC
			f.load(`{"zone":"skipped","at":"2024-03-10T02:30:00Z"}`, `{"zone":"old","at":"1700-01-01T00:00:00Z","day":"1000-01-01"}`)
			want = append(want, "skipped|2024-03-10 02:30:00.0|NULL")
			wantRows(t, f.exec("SELECT concat(`at`, ' ', `day`) FROM @ WHERE zone = 'old'"), "1700-01-01 00:00:00 1000-01-01")
		}
		wantRows(t, f.exec("SELECT * FROM @ WHERE zone != 'old'"), want...)
	})
}

func TestANewTableHasRoomForLaterRows(t *testing.T) {
	onEachHive(t, func(t *testing.T, f *fixture) {
		f.load(`{"Select":true,"price":1.5,"sum":3,"o":{"L":[1]},"odd":{"x y":1},"none":null}`)
		f.load(`{"price":0.000000001,"sum":3.5,"none":7}`)
		f.want(`true|1.500000000000000000|3.000000000000000000|{"L":[1]}|{"x y":1}|NULL`,
			`NULL|1.000000000E-9|3.500000000000000000|NULL|NULL|7`)
	})
}

func TestFieldsGetColumnsThatHiveCanRead(t *testing.T) {
	onEachHive(t, func(t *testing.T, f *fixture) {
		f.sink.PartitionBy = []string{"geo.city"}
		f.load(`{"a b":"1","user.name":"2","user-id":"3","É":"4","x,y=(${z}:`+"`"+`)":"5","geo.city":"6"}`, `{"a b":"7","a_b":"8"}`)
		f.planner.Input.Set = []string{"new.one"}
		f.load(`{"new.one":"9","geo.city":"6"}`)
		wantRows(t, f.exec("SELECT a_b, user_name, `user-id`, `é`, x_y____z____, geo_city, new_one FROM @"),
			"1|2|3|4|5|6|NULL", "NULL|NULL|NULL|NULL|NULL|6|9")
		wantRows(t, f.refused, `1 field "a_b": another field goes into the same column, as one does whose name differs only in letter case`)
	})
}

func TestAnEmptyResultCreatesItsTable(t *testing.T) {
	onEachHive(t, func(t *testing.T, f *fixture) {
		f.planner.Once = true
		f.planner.Input = spi.Stream{
			Fields: []string{"word", "n", "total", "window_end"}, Integers: []string{"n"}, Numbers: []string{"total"},
			Windowed: true, Identified: true,
		}
		must(t, f.plan().After(t.Context(), &f.env))
		wantRows(t, f.exec("DESCRIBE @"), "word|string|", "n|bigint|", "total|decimal(38,18)|", "window_end|timestamp|")
	})
}

func TestTinyBatchesMakeFewFilesAndShowOnlyWhole(t *testing.T) {
	onEachHive(t, func(t *testing.T, f *fixture) {
		dir := t.TempDir()
		f.exec("CREATE EXTERNAL TABLE @ (n INT) STORED AS PARQUET LOCATION " + hive.Literal(dir))
		w := f.open()
		var shown, pending []string
		for n := 1; n <= 600; n++ {
			pending = append(pending, fmt.Sprint(n))
			f.write(w, fmt.Sprintf(`{"n":%d}`, n))
			if n%300 == 0 {
				f.want(shown...)
				must(t, f.flush(w))
				shown, pending = append(shown, pending...), nil
			}
		}
		f.want(shown...)
		if files, _ := filepath.Glob(filepath.Join(dir, "[^._]*")); len(files) != 2 {
			t.Fatal(files)
		}
	})
}

func TestCountIsOfTheRowsAndNotOfOldStatistics(t *testing.T) {
	onEachHive(t, func(t *testing.T, f *fixture) {
		f.load(`{"n":1}`, `{"n":2}`)
		wantRows(t, f.exec("SELECT count(*) FROM @"), "2")

		f.exec("DROP TABLE @")
		f.exec("CREATE EXTERNAL TABLE @ (n INT) PARTITIONED BY (p INT) STORED AS PARQUET LOCATION " + hive.Literal(t.TempDir()))
		f.reset()
		f.load(`{"n":1,"p":1}`, `{"n":2}`)
		f.exec("ANALYZE TABLE @ PARTITION (p) COMPUTE STATISTICS")
		// A start tells the server of the last commit's partitions again, which a new instance does not have.
		f.reset()
		f.load(`{"n":3}`) // one partition without statistics would make Hive count the rows of all
		wantRows(t, f.exec("SELECT count(*) FROM @"), "3")
	})
}

func TestADroppedTableTakesItsRowsAlong(t *testing.T) {
	onEachHive(t, func(t *testing.T, f *fixture) {
		f.load(`{"word":"a"}`)
		w := f.open()
		f.write(w, `{"word":"b"}`)
		must(t, w.(spi.Looker).Look(t.Context()))
		f.exec("DROP TABLE @")
		if err := w.(spi.Looker).Look(t.Context()); spi.LossOf(err) == spi.NoLoss {
			t.Fatalf("the look gave %v", err)
		}
		if f.flush(w) == nil {
			t.Fatal("a file was finished in the dropped table")
		}
		if _, err := f.tryOpen(); spi.LossOf(err) == spi.NoLoss {
			t.Fatal(err)
		}
		f.reset()
		f.load(`{"word":"c"}`)
		f.want("c")
	})
}

func TestAnEditOfTheTableIsNoLoss(t *testing.T) {
	onEachHive(t, func(t *testing.T, f *fixture) {
		f.load(`{"word":"a"}`)
		f.exec("DROP TABLE @")
		f.sink.Table += "_next"
		f.open()
		f.load(`{"word":"b"}`)
		f.want("b")
		f.exec("DROP TABLE @")
		if _, err := f.tryOpen(); spi.LossOf(err) == spi.NoLoss {
			t.Fatal(err)
		}
	})
}

func TestNoTableIsCreatedOverTheFilesOfADroppedOne(t *testing.T) {
	onEachHive(t, func(t *testing.T, f *fixture) {
		const create = "CREATE EXTERNAL TABLE @ (word STRING) STORED AS PARQUET" // as earlier releases did
		f.exec(create)
		f.load(`{"word":"a"}`)
		f.exec("DROP TABLE @")
		f.reset()
		_, err := f.open().Write(t.Context(), f.delivery(`{"word":"a"}`))
		wantFatal(t, err, "still holds part-0000000001.parquet")

		f.exec(create)
		f.load(`{"word":"b"}`)
		f.want("a", "b")
	})
}

func TestATableInAnotherDatabaseInHDFS(t *testing.T) {
	onEachHive(t, func(t *testing.T, f *fixture) {
		database := testserver.Name()
		f.exec("CREATE DATABASE " + database + " LOCATION " + hive.Literal(testserver.Address(t, "WEIR_TEST_HDFS")+"/"+database))
		defer f.exec("DROP DATABASE " + database + " CASCADE")
		f.sink.Table = database + ".words"
		f.sink.PartitionBy = []string{"p"}
		for range 2 {
			f.exec("DROP TABLE IF EXISTS @")
			f.reset()
			f.load(`{"word":"a","p":"x/y 100%"}`, `{"word":"b","p":"z"}`)
			f.load(`{"word":"c","p":"x/y 100%"}`)
			f.want("a|x/y 100%", "b|z", "c|x/y 100%")
		}
	})
}

func TestAnUnfitTableIsRefusedBeforeAnyWrite(t *testing.T) {
	onEachHive(t, func(t *testing.T, f *fixture) {
		gone := filepath.Join(t.TempDir(), "gone")
		f.planner.Input = spi.Stream{Fields: []string{"word"}, Removes: true}
		for definition, words := range map[string]string{
			"(word STRING) STORED AS TEXTFILE":                                            "is stored as Text, and weir writes Parquet",
			"(word STRING) STORED AS ORC":                                                 "is stored as Orc",
			"(word STRING) CLUSTERED BY (word) INTO 2 BUCKETS STORED AS PARQUET":          "has buckets",
			"(words STRING, `_deleted` BOOLEAN) STORED AS PARQUET":                        `has no column for the field "word"`,
			"(word STRING) STORED AS PARQUET":                                             "needs a column `_deleted`",
			"(word STRING) PARTITIONED BY (p DATE) STORED AS PARQUET":                     "is partitioned by p, which the rows lack",
			"(word STRING, `_deleted` BOOLEAN) STORED AS PARQUET LOCATION '" + gone + "'": "this machine does not see",
		} {
			f.exec("CREATE EXTERNAL TABLE @ " + definition)
			must(t, os.RemoveAll(gone))
			_, err := f.tryOpen()
			wantFatal(t, err, words)
			f.exec("DROP TABLE @")
		}
		f.exec("CREATE TABLE @_base (word STRING)")
		defer f.exec("DROP TABLE @_base")
		f.exec("CREATE VIEW @ AS SELECT * FROM @_base")
		_, err := f.tryOpen()
		f.exec("DROP VIEW @")
		wantFatal(t, err, "is a view")

		f.sink.Before = []string{"SELECT 1;", "DORP TABLE x"}
		wantFatal(t, f.plan().Before(t.Context(), nil), "statement 2 of `before`: Error while compiling statement: FAILED: ParseException")
	})
}

func TestAnEditAddsColumnsToEachPartitionOfOurOwnTable(t *testing.T) {
	onEachHive(t, func(t *testing.T, f *fixture) {
		f.sink.PartitionBy = []string{"p"}
		f.planner.Input.Fields = []string{"word", "p"}
		f.load(`{"word":"a","p":"old"}`)
		f.planner.Input = spi.Stream{Fields: []string{"word", "n", "ok", "p"}, Integers: []string{"n"}}
		must(t, f.plan().Verify(t.Context()))
		f.load(`{"word":"b","n":2,"ok":true,"p":"old"}`, `{"word":"c","n":3,"ok":false,"p":"new"}`)
		f.want("a|NULL|NULL|old", "b|2|true|old", "c|3|false|new")
	})
}

func TestAnEditShowsTheStatementForAnothersTable(t *testing.T) {
	onEachHive(t, func(t *testing.T, f *fixture) {
		f.exec("CREATE TABLE @ (word STRING) PARTITIONED BY (p STRING) STORED AS PARQUET")
		f.load(`{"word":"a","p":"old"}`)
		f.planner.Input = spi.Stream{Fields: []string{"word", "n", "ok", "p"}, Integers: []string{"n"}}
		refusal := f.plan().Verify(t.Context())
		wantFatal(t, refusal, "ADD COLUMNS (`n` BIGINT, `ok` STRING) CASCADE")
		_, statement, _ := strings.Cut(refusal.Error(), "run: ")
		f.exec(statement)
		must(t, f.plan().Verify(t.Context()))
		f.load(`{"word":"b","n":2,"ok":true,"p":"old"}`)
		f.want("a|NULL|NULL|old", "b|2|true|old")
	})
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
	_, err := sink.PlanSink(new(spi.Planner))
	if got := fmt.Sprint(err); strings.Count(got, "\n") != 2 || strings.Contains(got, "hunter2") {
		t.Fatal(got)
	}
}
