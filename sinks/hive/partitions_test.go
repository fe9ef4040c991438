package hive

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/weir/weir/internal/clients/hive"
	"github.com/weir/weir/internal/testing/testserver/hivetest"
	"github.com/weir/weir/plugin/spi"
)

func TestPartitionsStayText(t *testing.T) {
	onEachHive(t, func(t *testing.T, f *fixture) {
		f.sink.PartitionBy = []string{"Part"}
		f.planner.Input.Integers = []string{"id"}
		var rows, want []string
		for id, text := range []string{"a/b", `'"; DROP TABLE x; -- \ ${env:HOME} 100%41 <é>` + "\n.", "..", " ends ", "中文", "NULL"} {
			quoted, err := json.Marshal(text)
			must(t, err)
			rows = append(rows, fmt.Sprintf(`{"id":%d,"Part":%s}`, id, quoted))
			want = append(want, fmt.Sprint(id, "|", text))
		}
		f.load(rows...)
		f.load(rows...) // a start checks the partitions of the last commit, and finds that these exist
		f.want(append(want, want...)...)
	})
}

func TestPartitionsOfEveryTypeAndOfNull(t *testing.T) {
	onEachHive(t, func(t *testing.T, f *fixture) {
		f.exec("CREATE TABLE @ (n INT) PARTITIONED BY (d DATE, i INT, m DECIMAL(5,2), s STRING) STORED AS PARQUET")
		rows := []string{`{"n":1,"d":"2024-02-29T10:00:00Z","i":"07","m":1.50,"s":"a"}`, `{"n":2,"s":"b"}`, `{"n":3,"s":"it's; -- $1"}`, `{"n":4,"s":""}`}
		f.load(append(rows, `{"n":5,"s":"a\\"}`)...)
		wantRows(t, f.refused, `4 d is null, and Hive cannot add that partition beside the value "a\\"`)
		f.load(rows...)
		want := []string{"1|2024-02-29|7|1.50|a", "2|NULL|NULL|NULL|b", "3|NULL|NULL|NULL|it's; -- $1", "4|NULL|NULL|NULL|NULL"}
		// Where the key is text, Hive shows the name of the partition of null, as it does after its own INSERT.
		wantRows(t, f.exec("SELECT n, d, i, m, nullif(s, '__HIVE_DEFAULT_PARTITION__') FROM @"), append(want, want...)...)
	})
}

func TestNoBooleanPartitionIsWrittenThatHiveMisreads(t *testing.T) {
	hivetest.Each(t, func(t *testing.T, server *hivetest.Server) {
		f := onHive(t, server)
		f.exec("CREATE TABLE @ (n INT) PARTITIONED BY (b BOOLEAN) STORED AS PARQUET")
		if server.Major == 2 {
			_, err := f.tryOpen()
			wantFatal(t, err, "reads false there as true")
			return
		}
		f.load(`{"n":1,"b":true}`, `{"n":2,"b":false}`, `{"n":3}`)
		f.want("1|true", "2|false")
		wantRows(t, f.refused, "2 b is null, and Hive would read that partition as true")
	})
}

func TestThePartitionOfNullBringsNoDroppedOneBack(t *testing.T) {
	onEachHive(t, func(t *testing.T, f *fixture) {
		f.exec("CREATE EXTERNAL TABLE @ (n INT) PARTITIONED BY (p INT) STORED AS PARQUET LOCATION " + hive.Literal(t.TempDir()))
		w := f.open()
		f.write(w, `{"n":1,"p":1}`)
		must(t, f.flush(w))
		f.exec("ALTER TABLE @ DROP PARTITION (p=1)")
		f.write(w, `{"n":2}`)
		must(t, f.flush(w))
		f.want("2|NULL")
	})
}

func TestPartitionsThatDifferOnlyInSpacesAtTheEnd(t *testing.T) {
	onEachHive(t, func(t *testing.T, f *fixture) {
		f.exec("CREATE TABLE @ (n INT) PARTITIONED BY (p STRING) STORED AS PARQUET")
		f.load(`{"n":1,"p":"a"}`, `{"n":2,"p":"b "}`, `{"n":3,"p":"a "}`)
		w := f.open()
		f.write(w, `{"n":4,"p":"b"}`, `{"n":5,"p":"b "}`)
		must(t, f.flush(w))
		f.want("1|a", "2|b ", "5|b ")
		const advice = " only in spaces at the end, and Hive cannot keep both; take those off with trim()"
		wantRows(t, f.refused, `2 the partition "a " differs from "a"`+advice, `0 the partition "b" differs from "b "`+advice)

		// This twin comes after the writer has listed the partitions.
		f.exec("ALTER TABLE @ ADD PARTITION (p='c ')")
		f.write(w, `{"n":6,"p":"c"}`)
		wantFatal(t, f.flush(w), "RENAME TO PARTITION")
		f.exec("ALTER TABLE @ PARTITION (p='c ') RENAME TO PARTITION (p='d')")
		f.open()
		f.want("1|a", "2|b ", "5|b ", "6|c")
	})
}

func TestAPartitionIsAddedAfterACrashOrADrop(t *testing.T) {
	onEachHive(t, func(t *testing.T, f *fixture) {
		f.exec("CREATE TABLE @ (n INT) PARTITIONED BY (p STRING) STORED AS PARQUET")
		proxy, commit := f.proxy(), f.env.Commit
		f.env.Commit = func(ctx context.Context, sequence uint64, note []byte) error {
			proxy.Down()
			return commit(ctx, sequence, note)
		}
		w := f.open()
		f.write(w, `{"n":1,"p":"a"}`)
		if err := f.flush(w); err == nil || spi.IsFatal(err) {
			t.Fatal(err)
		}
		f.want()
		proxy.Up()
		f.env.Commit = commit
		w = f.open()
		f.want("1|a")

		f.exec("ALTER TABLE @ DROP PARTITION (p='a')")
		proxy.Cut() // as when an idle session times out
		f.write(w, `{"n":2,"p":"a"}`)
		must(t, f.flush(w))
		f.want("2|a")

		f.exec("ALTER TABLE @ ADD PARTITION (p='b') LOCATION " + hive.Literal(t.TempDir()))
		f.write(w, `{"n":3,"p":"b"}`)
		wantFatal(t, f.flush(w), "SET LOCATION")
	})
}
