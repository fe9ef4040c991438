package hive

import (
	"context"
	"net/url"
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

// These tests cover what differs with Spark's Thrift server.

// onSpark returns a fixture that reads its table as JSON, which leaves out nulls.
func onSpark(t *testing.T) *fixture {
	dsn := testserver.Address(t, "WEIR_TEST_SPARK")
	t.Parallel()
	server, err := hive.Options{DSN: dsn}.Plan()
	must(t, err)
	// Spark remembers a table's files for each session, so each statement has its own.
	return newFixture(t, dsn, "SELECT to_json(struct(*)) FROM @", func(statement string) []string {
		session, err := server.Connect(context.Background())
		must(t, err)
		defer session.Close()
		if !strings.HasPrefix(statement, "SELECT") {
			must(t, session.Exec(context.Background(), statement))
			return nil
		}
		rows, err := session.Texts(context.Background(), statement)
		must(t, err)
		return slices.Concat(rows...)
	})
}

// beeline reads the table through the client that comes with Spark.
func (f *fixture) beeline() []string {
	u, err := url.Parse(f.sink.DSN)
	must(f.t, err)
	password, _ := u.User.Password()
	out, err := exec.Command("java", "-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8", "-Duser.home="+f.t.TempDir(),
		"-cp", filepath.Join(testserver.Address(f.t, "WEIR_TEST_SPARK_HOME"), "jars", "*"), "org.apache.hive.beeline.BeeLine",
		"-u", "jdbc:hive2://"+u.Host+u.Path, "-n", u.User.Username(), "-p", password, "--silent=true",
		"--showHeader=false", "--outputformat=tsv2", "-e", strings.ReplaceAll(f.readAll, "@", f.sink.Table)).CombinedOutput()
	if err != nil {
		f.t.Fatal(err, string(out))
	}
	return regexp.MustCompile(`\{".*`).FindAllString(string(out), -1) // a prompt may come first
}

func TestSparksPartitionsStayText(t *testing.T) {
	f := onSpark(t)
	f.sink.PartitionBy = []string{"Part"}
	f.planner.Input.Integers = []string{"id"}
	rows := []string{
		`{"id":9007199254740992,"s":"two\nlines","Part":"a/b "}`,
		`{"id":9007199254740993,"s":"\u0001\t","Part":"'\"; DROP TABLE x; -- \\ ${env:HOME} 100%41 <é>\n."}`,
	}
	f.load(append(rows, `{"id":4,"s":null,"Part":""}`)...)
	f.load(append(rows, `{"id":5,"s":""}`, `{"id":6,"Part":"a/b"}`)...) // the partitions exist by now
	wantRows(t, f.beeline(), append(append(rows, rows...), `{"id":4}`, `{"id":5,"s":""}`)...)
	if len(f.refused) != 1 || !strings.Contains(f.refused[0], "only in spaces at the end") {
		t.Fatal(f.refused)
	}
}

func TestRowsAreTypedToSparksTableOrRefused(t *testing.T) {
	f := onSpark(t)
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
		`13 field "N": another field goes into the same column, as one does whose name differs only in letter case`)
}

func TestSparksTableIsCreatedAlteredAndDropped(t *testing.T) {
	f := onSpark(t)
	f.planner.Input.Fields = []string{"word"}
	f.load(`{"word":"a"}`)
	f.planner.Input = spi.Stream{Fields: []string{"word", "n"}, Integers: []string{"n"}}
	f.load(`{"word":"b","n":2}`)
	f.want(`{"word":"a"}`, `{"word":"b","n":2}`)

	f.exec("DROP TABLE @")
	if _, err := f.tryOpen(); spi.LossOf(err) == spi.NoLoss {
		t.Fatal(err)
	}
	f.exec("CREATE TABLE @ (word STRING) USING parquet CLUSTERED BY (word) INTO 2 BUCKETS")
	_, err := f.tryOpen()
	wantFatal(t, err, "has buckets")
}
