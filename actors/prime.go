package actors

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
)

// sentBy is how a reducer's rows have gone down an edge so far. It is stored as JSON.
type sentBy struct {
	// Recipe is a hash, since options may hold what a variable gave them.
	Recipe     string `json:"recipe"`
	Remembered bool   `json:"remembered"`
}

// prime sends a reducer's current rows down each edge that is new or has been edited, and takes back what the edit has
// done away with. It happens in a generation's first epoch, which has no input.
func (r *reducer) prime() {
	var stale []*edge
	for _, e := range r.pipeline.edges {
		key, sum := stepKey(r.plan.Number, underEdge+edgeName(e.Edge)), sha256.Sum256([]byte(e.Recipe))
		before, now := readJSON[sentBy](r.g.view.Get(key)), sentBy{hex.EncodeToString(sum[:]), e.Remembers}
		if !e.Identified || before == now {
			continue
		}
		stale = append(stale, e)
		r.tally.change(setJSON(key, "", now))
		if before.Remembered && e.memo == nil {
			e.memo = openMemo(e, r.state)
		} else if e.memo != nil && before.Recipe != "" && !before.Remembered {
			r.assuming = append(r.assuming, e.memo)
		}
	}
	if len(r.assuming) > 0 {
		// Open windows count, since a drain may have emitted them.
		r.operator.Rows(true)
		r.assuming = nil
	}
	if len(stale) > 0 {
		r.pipeline.only = func(e *edge) bool { return slices.Contains(stale, e) }
		r.operator.Rows(false)
		r.pipeline.only = nil
	}
	remembered := map[string]bool{}
	for _, e := range r.pipeline.edges {
		if remembered[memoName(e.Edge)] = e.Remembers; !e.Remembers {
			e.memo = nil
		}
	}
	for _, id := range r.state.AllTables() {
		if strings.HasPrefix(id.Name, memoPrefix) && !remembered[id.Name] {
			r.state.Drop(id)
		}
	}
}
