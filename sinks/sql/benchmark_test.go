package sql

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/testserver/sqltest"
	"github.com/weir/weir/record"
)

// deliveryBlocks makes a delivery of about a megabyte, as the engine's are.
const deliveryBlocks = 48

// BenchmarkChangedRows changes every row of a table that the sink has created, and then of its twin by the server's
// bulk route: its own client loads a file into a temporary table and upserts from that, in one transaction. "of-bulk"
// is the sink's share of that rate. WEIR_BENCH_ROWS replaces the million.
func BenchmarkChangedRows(b *testing.B) {
	for _, server := range sqltest.Servers {
		b.Run(string(server), func(b *testing.B) {
			db := server.New(b)
			d, count := newDriver(b, db, totals("word")), cmp.Or(number(os.Getenv("WEIR_BENCH_ROWS")), 1_000_000)
			round := 0
			both := func() (sink, bulk time.Duration) {
				round++
				blocks, file := changedRows(b, count, round)
				began := time.Now()
				d.deliverAll(blocks)
				if sink = time.Since(began); round == 1 {
					db.Exec("CREATE TABLE twin " + db.Pick("LIKE t", "(LIKE t INCLUDING ALL)"))
				}
				began = time.Now()
				loadInBulk(db, file)
				return sink, time.Since(began)
			}
			both()
			var sink, bulk time.Duration
			for b.Loop() {
				s, k := both()
				sink, bulk = sink+s, bulk+k
			}
			for _, table := range []string{"t", "twin"} {
				db.Want("SELECT count(*), min(n) FROM "+table, fmt.Sprint(count, "|", round))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(count*b.N)/sink.Seconds(), "rows/s")
			b.ReportMetric(bulk.Seconds()/sink.Seconds(), "of-bulk")
		})
	}
}

// BenchmarkKeylessTable changes every row of a table that has no index.
func BenchmarkKeylessTable(b *testing.B) {
	for _, server := range sqltest.Servers {
		b.Run(string(server), func(b *testing.B) {
			db := server.New(b)
			db.Exec("CREATE TABLE t (word varchar(50), n int)")
			d, count := newDriver(b, db, totals("word")), cmp.Or(number(os.Getenv("WEIR_BENCH_ROWS")), 200_000)
			first, _ := changedRows(b, count, 0)
			second, _ := changedRows(b, count, 1)
			d.deliverAll(first)
			for b.Loop() {
				d.deliverAll(second)
				first, second = second, first
			}
			db.Want("SELECT count(*) FROM t", strconv.Itoa(count))
			b.ReportMetric(float64(count*b.N)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}

func (d *driver) deliverAll(blocks []*record.Block) {
	for len(blocks) > 0 {
		n := min(len(blocks), deliveryBlocks)
		must(d.t, d.deliver(blocks[:n]...))
		blocks = blocks[n:]
	}
}

// changedRows returns the same rows as blocks and in a file. Their keys are in no order, as a reducer's are.
func changedRows(b *testing.B, count, round int) (blocks []*record.Block, file string) {
	var text []byte
	for i := range count {
		if i%record.BlockRows == 0 {
			blocks = append(blocks, new(record.Block))
			blocks[len(blocks)-1].Reset([]string{"word", "n"})
		}
		word := fmt.Sprintf("w%08x", uint32(i)*2654435761)
		blocks[len(blocks)-1].Append(record.Text(word), record.Int(int64(round+i)))
		text = fmt.Appendf(text, "%s\t%d\n", word, round+i)
	}
	file = filepath.Join(b.TempDir(), "rows.tsv")
	must(b, os.WriteFile(file, text, 0o600))
	return blocks, file
}

func loadInBulk(db *sqltest.Database, file string) {
	const upsert = "INSERT INTO twin (word, n, _row) SELECT word, n, word FROM loaded "
	db.Exec("BEGIN", "CREATE TEMPORARY TABLE loaded (word varchar(50), n bigint)", db.Pick(
		"LOAD DATA LOCAL INFILE '"+file+"' INTO TABLE loaded; "+upsert+"ON DUPLICATE KEY UPDATE word = VALUES(word), n = VALUES(n)",
		`\copy loaded FROM '`+file+"'\n"+upsert+"ON CONFLICT (_row) DO UPDATE SET word = excluded.word, n = excluded.n"), "COMMIT")
}
