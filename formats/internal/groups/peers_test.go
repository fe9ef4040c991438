package groups_test

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/clients/hive"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
)

func filesAt(t *testing.T, pattern string) (files [][]byte) {
	names, err := filepath.Glob(pattern)
	if len(names) == 0 {
		t.Fatal("there is no", pattern, err)
	}
	for _, name := range names {
		file, err := os.ReadFile(name)
		must(t, err)
		files = append(files, file)
	}
	return files
}

// folderOf writes the varied rows in every codec.
func folderOf(t *testing.T, format string) string {
	dir := t.TempDir()
	types := spi.Types{{Name: "z", Type: "bigint"}, {Name: "price", Type: "decimal(38,2)"}, {Name: "o", Type: "struct<y:array<array<bigint>>,x:struct<k:string>>"}}
	for _, codec := range []string{"none", "snappy", "gzip", "zstd"} {
		file := newSeries(t, spi.WriteOptions{Format: format, Codec: codec, Types: types}, spi.Stream{}).add(varied...).finish()[0]
		must(t, os.WriteFile(filepath.Join(dir, codec+"."+format), file, 0o644))
	}
	return dir
}

func TestParquetFromArrow(t *testing.T) {
	files := filesAt(t, "testdata/arrow-*.parquet")
	for _, file := range files {
		rows := readAll(t, "parquet", file)
		wantRows(t, rows, readAll(t, "parquet", files[0])...)
		wantRows(t, rows[197:],
			`{"n":197,"big":18446744073709551418,"word":"wörd2","even":false,"tenth":19.7,"price":-1.97,"day":"9999-12-31","at":"1969-12-31T23:56:42.999Z","clock":"01:00:00.5","raw":"\\xff00","id":"00000000-0000-0000-0000-0000000000c5","map":{"0":[{"a":1},null],"1":[{"a":1},null]}}`,
			`{"n":198,"big":18446744073709551417,"word":"wörd3","even":true,"tenth":19.8,"price":-1.98,"day":"9999-12-31","at":"1969-12-31T23:56:41.999Z","clock":"01:00:00.5","raw":"\\xff00","id":"00000000-0000-0000-0000-0000000000c6","map":{}}`,
			`{"n":199,"big":null,"word":null,"even":null,"tenth":null,"price":null,"day":null,"at":null,"clock":null,"raw":null,"id":null,"map":null}`)
		maul(t, "parquet", file, testserver.Effort(60, 300))
	}
}

func TestParquetToAndFromSpark(t *testing.T) {
	server, err := hive.Options{DSN: testserver.Address(t, "WEIR_TEST_SPARK")}.Plan()
	must(t, err)
	session, err := server.Connect(t.Context())
	must(t, err)
	defer session.Close()
	ours := folderOf(t, "parquet")
	rows, err := session.Texts(t.Context(), "SELECT to_json(struct(*), map('timestampFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS')) FROM parquet."+hive.Name(ours))
	must(t, err)
	wantRows(t, slices.Concat(rows...), slices.Repeat([]string{
		`{"z":9007199254740993,"a b":"é\n\u0001","price":-0.05,"ratio":0.30000000000000004,"ok":true,"at":"1969-12-31 23:59:59.999999","tags":["x",null],"o":{"y":[[1],[],null],"x":{"k":"v"}}}`,
		`{"z":-9223372036854775808,"a b":"","price":12345678901234567890.10,"ratio":1.0E300,"ok":false,"at":"2024-02-29 12:00:00.000000","tags":[],"o":{}}`,
		`{}`,
	}, 4)...)

	for codec, legacy := range map[string]bool{"snappy": false, "lz4": true, "zstd": true} {
		theirs := filepath.Join(t.TempDir(), "out")
		must(t, session.Exec(t.Context(), fmt.Sprint("SET spark.sql.parquet.writeLegacyFormat=", legacy)))
		must(t, session.Exec(t.Context(), fmt.Sprintf("INSERT OVERWRITE DIRECTORY %s USING parquet OPTIONS (compression '%s') "+
			"SELECT *, map('k', array(named_struct('a', 1))) m FROM parquet.%s", hive.Literal(theirs), codec, hive.Name(filepath.Join(ours, "none.parquet")))))
		var want []string
		for _, row := range varied {
			row = strings.Replace(row, "890.1,", "890.10,", 1)
			want = append(want, strings.TrimSuffix(row, "}")+`,"m":{"k":[{"a":1}]}}`)
		}
		wantRows(t, readAll(t, "parquet", filesAt(t, theirs+"/part-*")...), want...)
	}
}

func TestAvroToAndFromItsJavaLibrary(t *testing.T) {
	jars := filepath.Join(testserver.Address(t, "WEIR_TEST_SPARK_HOME"), "jars", "*")
	dir := folderOf(t, "avro")
	var complaints bytes.Buffer
	java := exec.Command("java", "-XX:TieredStopAtLevel=1", "-cp", jars, "testdata/Recode.java", dir)
	java.Stderr = &complaints
	out, err := java.Output()
	if err != nil {
		t.Fatal(err, &complaints)
	}
	wantRows(t, strings.Split(strings.TrimSpace(string(out)), "\n"), slices.Repeat([]string{
		`{"z": 9007199254740993, "a_b": "é\n\u0001", "price": -0.05, "ratio": 0.30000000000000004, "ok": true, "at": "1969-12-31T23:59:59.999999Z", "tags": ["x", null], "o": {"y": [[1], [], null], "x": {"k": "v"}}}`,
		`{"z": -9223372036854775808, "a_b": "", "price": 12345678901234567890.10, "ratio": 1.0E300, "ok": false, "at": "2024-02-29T12:00:00Z", "tags": [], "o": {"y": null, "x": null}}`,
		`{"z": null, "a_b": null, "price": null, "ratio": null, "ok": null, "at": null, "tags": null, "o": null}`,
	}, 4)...)
	const fields = `{"suit":"HEARTS","price":-0.010,"day":"1969-12-31","at":"1970-01-01T00:00:01.5Z","any":{"f":0.1},"next":`
	wantRows(t, readAll(t, "avro", filesAt(t, dir+"/java-*")...), slices.Repeat([]string{fields + fields + "null}}"}, 5)...)
}

// DuckDB packs the deltas of 32-bit integers in 33 bits where they need that. It wrote the file by
//
//	COPY (SELECT (CASE WHEN i % 2 = 0 THEN 2147483647 - i ELSE -2147483648 + i END)::INT n FROM range(3000) t(i))
//	TO 'duckdb-deltas.parquet' (FORMAT parquet, PARQUET_VERSION V2, COMPRESSION uncompressed)
func TestParquetDeltasThatAreWiderThanTheirType(t *testing.T) {
	var want []string
	for i := 0; i < 3000; i += 2 {
		want = append(want, fmt.Sprintf(`{"n":%d}`, math.MaxInt32-i), fmt.Sprintf(`{"n":%d}`, math.MinInt32+i+1))
	}
	wantRows(t, readAll(t, "parquet", filesAt(t, "testdata/duckdb-deltas.parquet")[0]), want...)
}
