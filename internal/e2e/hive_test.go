//go:build unix

package e2e

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/clients/hive"
	"github.com/weir/weir/internal/testserver"
)

func TestHiveExample(t *testing.T) {
	dsn := testserver.Address(t, "WEIR_TEST_HIVE")
	t.Parallel()
	server, err := hive.Options{DSN: dsn}.Plan()
	must(t, err)
	session, err := server.Connect(t.Context())
	must(t, err)
	defer session.Close()
	run := func(statement string) { must(t, session.Exec(context.Background(), statement)) }
	database := testserver.Name()
	run("CREATE DATABASE " + database)
	defer run("DROP DATABASE " + database + " CASCADE")
	run("USE " + database)
	run("CREATE TABLE sales (city STRING, amount DECIMAL(12,2)) STORED AS TEXTFILE")
	run("INSERT INTO sales VALUES ('Oslo', 0.10), ('Oslo', 0.20), ('Lima', 7), ('Lima', -1)")

	j := copyExample(t, "hive")
	j.env = append(j.env, "WEIR_TOKEN=a-token-for-the-node-of-this-test", "HIVE="+strings.TrimSuffix(dsn, server.Database)+database)
	j.startNode("node")
	for range 2 { // the second run replaces what the first wrote
		newProcess(t, j.dir, j.env, "submit", "--once", "--wait", "--server", strings.TrimSpace(j.read("node/address")), "job.yaml").start().exits(0)
	}
	rows, err := session.Texts(t.Context(), "SELECT concat_ws(' ', city, orders, total) FROM city_sales")
	must(t, err)
	wantRows(t, slices.Concat(rows...), "Oslo 2 0.30", "Lima 1 7.00")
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
