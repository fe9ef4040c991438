package inspect

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/state"
	"github.com/weir/weir/record"
)

// Request asks the owner of the first hash in a range for the rows in the first part of that range. A running reducer
// answers between two batches, so the part is kept to a few milliseconds of work.
type Request struct {
	Browsing
	Hashes state.Hashes
	// Entries is about how many of the state's entries to go through.
	Entries int64
	// Label is the step's name to put in each row, if any.
	Label string
}

// Result answers a [Request], as far as the hash Upto.
type Result struct {
	Upto uint64
	Rows []RankedRow
	// Order is the field by which the rows are ranked, and Seen counts those that were looked at.
	Order string
	Seen  int64
	Took  time.Duration
}

// RankedRow is a row with its rank: the greatest Window comes first, and within a window the greatest Value.
type RankedRow struct {
	Window int64
	Value  float64
	JSON   []byte
}

func compareRanks(a, b RankedRow) int {
	return cmp.Or(cmp.Compare(b.Window, a.Window), cmp.Compare(b.Value, a.Value))
}

func leading(rows []RankedRow, limit int) []RankedRow {
	slices.SortStableFunc(rows, compareRanks)
	return rows[:min(len(rows), limit)]
}

// Answer returns the rows for a request whose first hash the shard owns.
func (s Shard) Answer(q Request) Result {
	began := time.Now()
	owned := s.State.Groups()
	width := max(1, uint64(owned.Len())*state.GroupHashes*uint64(q.Entries)/uint64(s.State.Entries()+1))
	result := Result{Upto: min(q.Hashes.To, owned.From(q.Hashes.From).To, q.Hashes.From+width), Order: q.Order}
	widen := s.State.Narrow(state.Hashes{From: q.Hashes.From, To: result.Upto})
	defer widen()

	// Rows that rank no higher than cutoff cannot be among the leading ones.
	cutoff := RankedRow{Window: math.MinInt64, Value: math.Inf(-1)}
	var current *record.Block
	var values, scratch []record.Value
	s.eachRow(q.Keys, func(block *record.Block, row int) {
		result.Seen++
		if row == 0 || block != current || len(q.Keys) > 0 {
			if result.Order == "" {
				result.Order = firstNumber(block, s.Plan.Output.By)
			}
			current = block
			values = block.Column(result.Order, &scratch)
		}
		ranked := s.rank(block, row, values[row])
		if compareRanks(ranked, cutoff) >= 0 {
			return
		}
		ranked.JSON = appendRow(nil, block, row, q.Label, s.Zone)
		result.Rows = append(result.Rows, ranked)
		if len(result.Rows) == 2*q.Limit {
			result.Rows = leading(result.Rows, q.Limit)
			cutoff = result.Rows[q.Limit-1]
		}
	})
	result.Took = time.Since(began)
	return result
}

func (s Shard) rank(block *record.Block, row int, value record.Value) RankedRow {
	ranked := RankedRow{Value: -math.MaxFloat64}
	if number, isNumber := value.Number(); isNumber && !number.IsNull() {
		ranked.Value = number.Float64()
	}
	if block.Starts == nil {
		return ranked
	}
	ranked.Window = block.Times[row]
	every, watermark := int64(s.Plan.Output.Every), s.Watermarks.Close
	if every > 0 && watermark != math.MinInt64 && ranked.Window-every >= watermark {
		// Windows after the one that closes next come last, and the earliest of them first.
		ranked.Window = math.MinInt64/2 - ranked.Window/2
	}
	return ranked
}

// firstNumber returns the first field outside the key that holds a number.
func firstNumber(block *record.Block, by []string) string {
	isNumber := func(v record.Value) bool { return v.Kind() == record.KindNumber }
	for i, name := range block.Fields {
		if !slices.Contains(by, name) && slices.ContainsFunc(block.Columns[i][:block.Len], isNumber) {
			return name
		}
	}
	return ""
}
