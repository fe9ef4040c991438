package sql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/plugin/spi"
)

// rivalry is how a table's loose unique key sees some rows, which are known by their places from 1.
type rivalry struct {
	// taken has a place and then a key, for each row of the table that has another key which passes for that row's.
	taken [][]string
	// firsts has the first place of each set of rows that the unique key takes for one.
	firsts [][]string
}

// looseKeyError shows both ways on from a unique key that takes different text for the same.
func looseKeyError(t *table, ix *index, loose []*column) error {
	mends := spell(loose, ", ", func(_ int, c *column) string { return c.mend })
	return fmt.Errorf("its unique key %s compares %s by %s, which takes different keys, such as Key and key, for one; "+
		"set `accept_collation: true` to keep the table as it is and have the later of such keys be dead letters, "+
		"or run: ALTER TABLE %s %s", ix.name, loose[0].name, loose[0].loose, t.quoted, mends)
}

// applySifted is [writer.apply] for a table with a loose unique key. The server would turn the same rows down, but
// text has so many words that differ only in case that finding them by halving would take minutes.
func (w *writer) applySifted(ctx context.Context, c *change, rows []*row) error {
	for len(rows) > 0 {
		var found rivalry
		refusal, err := w.try(ctx, func() (err error) {
			found, err = w.session.rivals(ctx, keysOnly(c), rows)
			return err
		})
		switch half := len(rows) / 2; {
		case err != nil:
			return err
		case refusal != nil && half == 0:
			return w.apply(ctx, c, rows)
		case refusal != nil:
			if err := w.applySifted(ctx, c, rows[:half]); err != nil {
				return err
			}
			return w.applySifted(ctx, c, rows[half:])
		}
		// The others wait for the next round, when the table shows whether it has taken their first.
		var firsts []*row
		firsts, rows = w.sift(rows, found)
		if err := w.apply(ctx, c, firsts); err != nil {
			return err
		}
	}
	return nil
}

// sift refuses the rows whose keys are taken, and parts the rest.
func (w *writer) sift(rows []*row, found rivalry) (firsts, others []*row) {
	for _, taken := range found.taken {
		reason := fmt.Errorf("the table's unique key %s takes this row's key for %q, which is there already",
			w.target.looseKey.name, strings.Join(taken[1:], ", "))
		for r := rows[number(taken[0])-1]; r != nil && !r.refused; r = r.earlier {
			r.refused = true
			w.batch.refused = append(w.batch.refused, spi.RefusedRow{Block: r.block, Row: r.index, Reason: reason})
		}
	}
	isFirst := make([]bool, len(rows))
	for _, first := range found.firsts {
		isFirst[number(first[0])-1] = true
	}
	for i, r := range rows {
		switch {
		case r.refused:
		case isFirst[i]:
			firsts = append(firsts, r)
		default:
			others = append(others, r)
		}
	}
	return firsts, others
}

// needsSifting reports whether a change may meet a loose unique key, to which no two nulls are equal.
func (w *writer) needsSifting(c *change) bool {
	return w.target.looseKey != nil && !c.removes() && !slices.Contains(c.keys, true)
}

// keysOnly returns a change with no columns but the key's.
func keysOnly(c *change) *change {
	return &change{table: c.table, columns: c.columns[:len(c.keys)], keys: c.keys}
}

// takenQuery spells the query for [rivalry.taken]. The rows come from a source named s.
func takenQuery(c *change, source, place, exactMatch string) string {
	keys := spell(c.columns, ", ", func(_ int, key *column) string { return "t." + key.quoted })
	looseMatch := c.match(func(i int, key *column) string { return fmt.Sprintf("t.%s = s.c%d", key.quoted, i) })
	return fmt.Sprintf("SELECT %s, %s FROM %s JOIN %s t ON %s WHERE NOT (%s)",
		place, keys, source, c.table.quoted, looseMatch, exactMatch)
}
