package hive

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/clients/hive"
	suite "github.com/weir/weir/internal/testing/conformance/receivers"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/testserver/hivetest"
	"github.com/weir/weir/plugin/spi"
)

func runOnce(t *testing.T, dsn, statement string) ([]string, error) {
	out := new(suite.Output)
	job := fmt.Sprintf("timezone: Asia/Shanghai\nsteps:\n  - hive: {dsn: %q, query: %q}\n  - json_lines\n", dsn, statement)
	err := suite.Start(t, t.TempDir(), job, actors.Config{Mode: spi.Once, Stdout: out}).End()
	return out.Rows(), err
}

func wantRow(t *testing.T, dsn, statement, want string) {
	t.Helper()
	if rows, err := runOnce(t, dsn, statement); err != nil || !slices.Equal(rows, []string{want}) {
		t.Fatalf("got %s, %v\nwant %s", rows, err, want)
	}
}

func TestColumnsKeepTheirTypes(t *testing.T) {
	hivetest.Each(t, func(t *testing.T, server *hivetest.Server) {
		// json_lines spells times in UTC, which is 8 hours behind the job.
		wantRow(t, server.DSN, "SELECT -127Y t, 32767S s, 1 i, 9007199254740993L n, CAST(1.5 AS DECIMAL(5,2)) price, "+
			"CAST(0.1 AS FLOAT) f, 0.1D d, true ok, CAST(NULL AS INT) missing, NULL void, 'NULL' x, CAST('é' AS VARCHAR(3)) v, "+
			"CAST('ab' AS CHAR(2)) c, unhex('ff') raw, DATE '2024-02-29' `day`, TIMESTAMP '2024-01-01 08:00:00.123456789' `at`, "+
			"INTERVAL '1' DAY span, array(named_struct('a', 1)) list, map('k', 'v') m;",
			`{"t":-127,"s":32767,"i":1,"n":9007199254740993,"price":1.50,"f":0.1,"d":0.1,"ok":true,"missing":null,"void":null,`+
				`"x":"NULL","v":"é","c":"ab","raw":"\\xff","day":"2024-02-29","at":"2024-01-01T00:00:00.123456789Z",`+
				`"span":"1 00:00:00.000000000","list":[{"a":1}],"m":{"k":"v"}}`)
		if server.Major >= 4 {
			wantRow(t, server.DSN, "SELECT CAST('2024-01-01 00:00:00.5 UTC' AS TIMESTAMP WITH LOCAL TIME ZONE) `at`",
				`{"at":"2024-01-01T00:00:00.5Z"}`)
		}
	})
}

func TestSparksColumnsKeepTheirTypes(t *testing.T) {
	wantRow(t, testserver.Address(t, "WEIR_TEST_SPARK"),
		"SELECT 9007199254740993 n, 1.50 price, 0.1f f, true ok, CAST(NULL AS INT) none, 'NULL' s, X'ff' raw, DATE '2024-02-29' day, "+
			"TIMESTAMP '2024-01-01 00:00:00.5Z' at, array(named_struct('a', 1)) list, map('k', 'v') m;",
		`{"n":9007199254740993,"price":1.50,"f":0.1,"ok":true,"none":null,"s":"NULL","raw":"\\xff","day":"2024-02-29",`+
			`"at":"2024-01-01T00:00:00.5Z","list":[{"a":1}],"m":{"k":"v"}}`)
}

func TestAFaultyQueryFailsTheJobWithTheServersReason(t *testing.T) {
	hivetest.Each(t, func(t *testing.T, server *hivetest.Server) {
		_, err := runOnce(t, server.DSN, "SELECT * FROM no_such_table")
		if !strings.Contains(fmt.Sprint(err), "Table not found 'no_such_table'") {
			t.Fatal(err)
		}
	})
}

func TestHiveKeepsItsPromise(t *testing.T) {
	hivetest.EachAlone(t, func(t *testing.T, server *hivetest.Server) {
		suite.Run(t, suite.Target{
			Row: "hive", Kind: suite.Query, Buffers: 12 << 20,
			New: func(t testing.TB) suite.Source { return newSource(t, server) },
		})
	})
}

// newSource queries a table whose one text file is given the messages.
func newSource(t testing.TB, server *hivetest.Server) suite.Source {
	u, err := url.Parse(server.DSN)
	if err != nil {
		t.Fatal(err)
	}
	proxy, dir := testserver.NewProxy(t, u.Host), t.TempDir()
	proxy.Down()
	u.Host = proxy.Address()
	file, err := os.Create(filepath.Join(dir, "lines.txt"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	table := server.Table(t)
	server.Run(t, "CREATE EXTERNAL TABLE "+table+" (line STRING) LOCATION "+hive.Literal(dir))
	return suite.Source{
		Step: "hive", Options: fmt.Sprintf("dsn: %q, query: %q", u, "SELECT * FROM "+table),
		Start: proxy.Up, Stop: proxy.Down,
		Send: func(_ context.Context, messages [][]byte) int {
			if _, err := file.Write(suite.AppendLines(nil, messages)); err != nil {
				return 0
			}
			return len(messages)
		},
	}
}
