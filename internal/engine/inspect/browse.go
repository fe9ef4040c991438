package inspect

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/keyed"
)

// Browsing asks for [Results].
type Browsing struct {
	Query
	// Limit is the most rows wanted. By default they are ranked by their first result that is a number.
	Limit int
	Order string
}

// Results is the leading rows of a step.
type Results struct {
	Step string `json:"step"`
	// By names the fields of the rows' key, and Order the field by which they are ranked.
	By    []string `json:"by"`
	Order string   `json:"order,omitempty"`
	// Rows has the window that closes next, then earlier ones, then later ones; within each, the greatest come first.
	Rows []json.RawMessage `json:"rows"`
	// Seen is how many rows were looked at, and Share which part of the state that was, from 0 to 1.
	Seen  int64   `json:"seen"`
	Share float64 `json:"share"`
}

// Asker gets a request answered by whoever has that part of a reducer's state.
type Asker func(r *job.Reducer, q Request) (Result, error)

// scan goes through the ranges that a query needs, until take returns false. take also gets the number of hashes that
// each result covers.
func (ask Asker) scan(r *job.Reducer, q Request, take func(result Result, hashes uint64) bool) error {
	const aimedAt, mostEntries = 3 * time.Millisecond, 1 << 16
	q.Entries = 1 << 10
	for _, wanted := range q.hashes(r) {
		q.Hashes = wanted
		for q.Hashes.From < q.Hashes.To {
			result, err := ask(r, q)
			if err != nil || !take(result, result.Upto-q.Hashes.From) {
				return err
			}
			q.Hashes.From = result.Upto
			// Every part must be ranked by the field that the first has chosen.
			q.Order = cmp.Or(q.Order, result.Order)
			if result.Took < aimedAt/2 {
				q.Entries = min(2*q.Entries, mostEntries)
			} else if result.Took > 2*aimedAt {
				q.Entries = q.Entries/2 + 1
			}
		}
	}
	return nil
}

// Lines returns the rows of a query that names keys, as JSON lines.
func (ask Asker) Lines(plan *job.Plan, query Query) ([]byte, error) {
	chosen, err := query.reducers(plan)
	if err != nil {
		return nil, err
	}
	var lines []byte
	for _, r := range chosen {
		request := Request{Browsing: Browsing{Query: query}, Label: labelOf(r, chosen)}
		err := ask.scan(r, request, func(result Result, _ uint64) bool {
			for _, row := range result.Rows {
				lines = append(lines, row.JSON...)
				lines = append(lines, '\n')
			}
			return true
		})
		if err != nil {
			return nil, err
		}
	}
	return lines, nil
}

// Browse returns the leading rows of the first step that a query names. Unless the query names keys, it spends only a
// few hundredths of a second on them, so of a large state it sees a part.
func (ask Asker) Browse(plan *job.Plan, b Browsing) (Results, error) {
	// On a busy machine one pause may use up the budget, so a small state gets a few turns whatever they take.
	const budget, leastTurns = 40 * time.Millisecond, 4
	chosen, err := b.reducers(plan)
	if err != nil {
		return Results{}, err
	}
	r := chosen[0]
	b.Limit = max(b.Limit, 1)
	results := Results{Step: r.Handle, By: append([]string{}, r.Output.By...), Rows: []json.RawMessage{}}
	var rows []RankedRow
	var took time.Duration
	turns := 0
	began := time.Now()
	err = ask.scan(r, Request{Browsing: b}, func(result Result, hashes uint64) bool {
		rows = leading(append(rows, result.Rows...), b.Limit)
		results.Order = cmp.Or(results.Order, result.Order)
		results.Seen += result.Seen
		results.Share += float64(hashes) / (1 << 32)
		took += result.Took
		turns++
		isWorthMore := took < budget || results.Seen < int64(b.Limit) && turns < keyed.KeyGroups
		// Under back-pressure each turn waits behind the reducer's mailbox.
		hasTime := time.Since(began) < time.Second
		return isWorthMore && hasTime || turns < leastTurns || len(b.Keys) > 0
	})
	if len(b.Keys) > 0 {
		results.Share = 1
	}
	for _, row := range rows {
		results.Rows = append(results.Rows, row.JSON)
	}
	return results, err
}
