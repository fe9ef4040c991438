package elasticsearch

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/weir/weir/record"
)

// manyRows has enough for two lanes.
func manyRows(text string) (blocks []*record.Block) {
	for n := range 2 * laneActions {
		blocks = append(blocks, row(fmt.Sprint(n), text))
	}
	return blocks
}

func TestOnlyDocumentsThatBringNoNewFieldGoInLanes(t *testing.T) {
	f := newFake(t, latest)
	j := newJob(t, f.URL)
	for i, c := range []struct {
		text     string
		requests int
	}{
		{`{"n":1,"o":{"a":1,"b":null}}`, 1},
		{`{"n":2,"o":[{"a":2}]}`, 2},
		{`{"n":3,"o":{"b":3}}`, 1},
		{`{"n":4,"o":{"b":4},"none":null}`, 2},
	} {
		f.sent = nil
		expect(t, len(j.batch(uint64(i+1), manyRows(c.text)...)), 0)
		expect(t, []any{c.text, len(f.sent)}, []any{c.text, c.requests})
	}
}

func TestTheFaultsOfOneLaneLoseNoDocument(t *testing.T) {
	f := newFake(t, latest)
	j := newJob(t, f.URL)
	j.batch(1, row("0", `{"n":1}`))
	statuses := []int{413, 0, 429}
	f.intercept = func(r *http.Request) (status int, _ any) {
		if r.URL.Path == "/_bulk" && len(statuses) > 0 {
			status, statuses = statuses[0], statuses[1:]
		}
		return status, nil
	}
	rows := manyRows(`{"n":2}`)
	rows[laneActions] = row("unfit", `{"n":"text"}`)
	refused := j.batch(2, rows...)
	expect(t, []int{len(refused), refused[0].Block}, []int{1, laneActions})
	stored := 0
	for _, document := range f.documents {
		if string(document.Source) == `{"n":2}` {
			stored++
		}
	}
	expect(t, stored, len(rows)-1)
}
