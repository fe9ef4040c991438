//go:build unix

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weir/weir/internal/clients/hive"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/testserver/hivetest"
)

func TestHiveExample(t *testing.T) {
	hivetest.Each(t, func(t *testing.T, server *hivetest.Server) {
		database := testserver.Name()
		server.Run(t, "CREATE DATABASE "+database)
		defer server.Run(t, "DROP DATABASE "+database+" CASCADE")
		server.Run(t, "CREATE TABLE "+database+".sales (city STRING, amount DECIMAL(12,2))")
		server.Run(t, "INSERT INTO "+database+".sales VALUES ('Oslo', 0.10), ('Oslo', 0.20), ('Lima', 7), ('Lima', -1)")

		j := copyExample(t, "hive")
		j.env = append(j.env, "WEIR_TOKEN=a-token-for-the-node-of-this-test", "HIVE="+strings.TrimSuffix(server.DSN, "default")+database)
		j.startNode("node")
		for range 2 { // the second run replaces what the first wrote
			newProcess(t, j.dir, j.env, "submit", "--once", "--wait", "--server", strings.TrimSpace(j.read("node/address")), "job.yaml").start().exits(0)
		}
		wantRows(t, server.Run(t, "SELECT * FROM "+database+".city_sales"), "Oslo|2|0.30", "Lima|1|7.00")
		wantRows(t, server.Run(t, "SELECT count(*) FROM "+database+".city_sales"), "2")
	})
}

func TestTimesAndNullsComeBackFromHiveUnchanged(t *testing.T) {
	hivetest.Each(t, func(t *testing.T, server *hivetest.Server) {
		table := server.Table(t)
		rows := []string{`{"t":"2024-03-01T07:30:00.5+08:00","city":"Oslo"}`, `{"t":"1969-12-31T23:59:59+08:00","city":null}`}
		j := newJob(t, fmt.Sprintf(`
timezone: Asia/Shanghai
steps:
  - files: {path: in, format: json}
  - set: {t: parse_time(t)}
  - hive: {dsn: %q, table: %s, partition_by: city, before: DROP TABLE IF EXISTS %[2]s}
`, server.DSN, table))
		j.write("in/a.json", asFile(rows))
		j.once().exits(0)
		j.once().exits(0)
		wantRows(t, server.Run(t, "SELECT t FROM "+table), "2024-03-01 07:30:00.5", "1969-12-31 23:59:59.0")

		j.write("job.yaml", fmt.Sprintf("timezone: Asia/Shanghai\nsteps:\n  - hive: {dsn: %q, query: SELECT * FROM %s}\n  - stdout\n", server.DSN, table))
		wantRows(t, lines(j.once().exits(0).output()), rows...)
	})
}

// currentRows is the query of the manual.
const currentRows = "SELECT %s FROM (SELECT *, row_number() OVER (PARTITION BY %s ORDER BY `_version` DESC NULLS LAST) AS age " +
	"FROM %s) versions WHERE age = 1 AND NOT coalesce(`_deleted`, false)"

func TestHiveFindsTheCurrentVersionOfEachResult(t *testing.T) {
	hivetest.Each(t, func(t *testing.T, server *hivetest.Server) {
		named, unnamed := server.Table(t), server.Table(t)
		j := newJob(t, fmt.Sprintf(`
steps:
  - files: {path: in, format: json}
  - aggregate: {by: user.name, over: all, into: {total: sum(n)}}
  - filter: total != 0
  - hive: {dsn: %q, table: %s}
  - select: total
  - hive: {dsn: %[1]q, table: %[3]s}
`, server.DSN, named, unnamed))
		// The totals go up and down, so that no order of theirs gives the last.
		for i, amounts := range [][3]int{{5, 1, 1}, {4, -1, -1}, {-2, 0, 7}} {
			var records []string
			for user, n := range amounts {
				records = append(records, fmt.Sprintf(`{"user":{"name":"u%d"},"n":%d}`, user, n))
			}
			j.write(fmt.Sprint("in/", i), asFile(records))
			j.drain().exits(0)
		}
		wantRows(t, server.Run(t, fmt.Sprintf(currentRows, "user_name, int(total)", "user_name", named)), "u0|7", "u2|7")
		wantRows(t, server.Run(t, fmt.Sprintf(currentRows, "int(total)", "`_id`", unnamed)), "7", "7")
	})
}

func TestHiveReadsTheParquetOfFiles(t *testing.T) {
	hivetest.Each(t, func(t *testing.T, server *hivetest.Server) {
		j := newJob(t, `
timezone: America/New_York
steps:
  - files: {path: in, format: json}
  - set: {fine: parse_time(fine), coarse: parse_time(coarse)}
  - files:
      path: out
      format: parquet
      columns: {t: tinyint, i: int, n: bigint, f: float, d: double, born: date, fine: timestamp_ns}
`)
		j.write("in/a.json", `{"t":1,"i":2,"n":9007199254740993,"f":0.5,"d":0.1,"price":1.5,"ok":true,"word":"é","born":"2024-02-29",`+
			`"fine":"2024-07-01T12:00:00.123456789Z","coarse":"2024-07-01T12:00:00.5Z","l":["a"],"o":{"k":true}}`+"\n")
		j.once().exits(0)
		coarse, shown := "TIMESTAMP", "2024-07-01 08:00:00.5"
		if server.Major < 4 { // it knows no timestamp but INT96
			coarse, shown = "BIGINT", "1719835200500000"
		}
		table := server.Table(t)
		server.Run(t, "CREATE EXTERNAL TABLE "+table+" (t TINYINT, i INT, n BIGINT, f FLOAT, d DOUBLE, price DECIMAL(38,18), ok BOOLEAN, "+
			"word STRING, born DATE, fine TIMESTAMP, coarse "+coarse+", l ARRAY<STRING>, o STRUCT<k:BOOLEAN>) "+
			"STORED AS PARQUET LOCATION "+hive.Literal(j.path("out")))
		wantRows(t, server.Run(t, "SELECT * FROM "+table),
			"1|2|9007199254740993|0.5|0.1|1.500000000000000000|true|é|2024-02-29|2024-07-01 08:00:00.123456789|"+shown+`|["a"]|{"k":true}`)
	})
}

func TestFilesGoThroughParquetAndAvroUnchanged(t *testing.T) {
	t.Parallel()
	rows := []string{`{"n":9007199254740993,"price":0.1,"o":{"l":["a"]}}`, `{"n":null,"price":2.25,"o":null}`}
	for _, format := range []string{"parquet", "avro"} {
		j := newJob(t, "steps:\n  - files: {path: in, format: json}\n  - files: {path: out, format: "+format+", compression: zstd}\n")
		j.write("in/a.json", asFile(rows))
		j.once().exits(0)
		j.write("job.yaml", "steps:\n  - files: {path: out, format: "+format+"}\n  - stdout\n")
		wantRows(t, lines(j.once().exits(0).output()), rows...)
		whole := j.parts("out")[0]
		j.write("out/cut."+format, whole[:len(whole)-5])
		j.once().exits(3, "cut short")
	}
}
