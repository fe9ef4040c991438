package actors

import (
	"bytes"
	"slices"
	"strings"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/persistence"
)

// An edit takes effect in a generation's first epoch, which has no input, and so in one commit. For each edge that is new
// or edited, the memo is first made to hold all that the edge has sent. The reducer's rows then go down the new steps,
// and the memo passes on the difference. Edges that are gone are the business of [withdrawal].

// sentBy is how a reducer's rows have gone down an edge so far. It is stored as JSON.
type sentBy struct {
	// Recipe is a hash, as Code and Look are. It is empty for an edge that is new.
	Recipe     string `json:"recipe"`
	Remembered bool   `json:"remembered"`
	// Zone is the job's. Format 1 has neither it nor what follows.
	Zone string `json:"zone,omitempty"`
	// Names is [job.Edge.Names], and Path is set for a sink's rows that are not remembered.
	Names []string  `json:"names"`
	Path  *job.Path `json:"path,omitempty"`
	// Code is [job.Edge.Code]. Look and Key are those of the sink.
	Code string   `json:"code,omitempty"`
	Look string   `json:"look,omitempty"`
	Key  []string `json:"key,omitempty"`
	// Resend says that the sink may hold anything by now.
	Resend bool `json:"resend,omitempty"`
}

func (s sentBy) isFormat1() bool { return s.Recipe != "" && s.Zone == "" }

func (e *edge) key() string { return edgeKey(e.From.Number, e.To().Number, e.Input) }

func (e *edge) sentBy() sentBy {
	now := sentBy{
		Recipe: job.HashRecipe(e.Recipe), Remembered: e.Remembers, Zone: e.p.g.plan.Zone.String(), Names: e.Names, Path: e.Path(),
	}
	if e.Code != "" {
		now.Code = job.HashRecipe(e.Code)
	}
	if e.Sink != nil {
		now.Look, now.Key = job.HashRecipe(e.Sink.Look()), e.Sink.Key
	}
	return now
}

// renamed returns the fields of an old row, with those of a table's key under the names that they have now.
func (s sentBy) renamed(fields, key []string) []string {
	if len(s.Key) != len(key) || slices.Equal(s.Key, key) {
		return fields
	}
	fields = slices.Clone(fields)
	for i, name := range fields {
		if at := slices.Index(s.Key, name); at >= 0 {
			fields[i] = key[at]
		} else if slices.Contains(key, name) {
			fields[i] = "" // another field has taken its name
		}
	}
	return fields
}

// isUnknown reports whether what the sink has got so far says nothing of what it holds.
func (e *edge) isUnknown() bool {
	return e.before.Resend || e.before.Recipe == "" || e.before.Look != "" && e.before.Look != e.sentBy().Look
}

// isUnnamed reports whether a log's readers could not tell which old row a new one replaces.
func (e *edge) isUnnamed() bool {
	return e.Sink != nil && e.Sink.ByFields && !e.before.isFormat1() && (e.Names == nil || e.before.Names == nil)
}

func (e *edge) isRezoned() bool {
	return e.before.Zone != "" && e.before.Zone != e.p.g.plan.Zone.String()
}

// isStale reports whether the reducer's current rows must go down the edge.
func (e *edge) isStale() bool {
	changesMemory := e.Reducer != nil && e.before.Remembered != e.Remembers
	now := e.sentBy()
	recoded := e.before.Code != now.Code && !e.before.isFormat1()
	return e.before.Recipe != now.Recipe || recoded || e.isRezoned() || e.isUnknown() || changesMemory
}

func (r *reducer) identifiedEdges() []*edge {
	return slices.DeleteFunc(slices.Clone(r.pipeline.edges), func(e *edge) bool { return !e.Identified || r.g.plan.Once })
}

// recollect reads how each edge was, and gives the memos the rows that they lack. It comes before the operator is made,
// since the operator of an earlier plan may tidy the state in its own way.
func (r *reducer) recollect(saved stageTime) {
	for _, e := range r.identifiedEdges() {
		e.before = readJSON[sentBy](r.g.view.Get(e.key()))
		if e.isStale() && e.before.Recipe != "" && (e.Sink != nil || e.before.Remembered) {
			if e.memo == nil {
				e.memo = openMemo(e, r.state)
			}
			e.memo.whole, e.memo.edited = true, true
			e.memo.unnamed = e.isUnnamed()
		}
		// A lowered watermark opens windows again whose rows have been sent.
		lacksRows := e.memo != nil && (e.memo.whole || r.at.Watermark < saved.Watermark)
		if lacksRows && e.before.Path != nil {
			trace, err := r.g.plan.Retrace(e.before.Path)
			must(err)
			must(e.memo.retrace(r.g.ctx, trace, saved, saved.Watermark))
			// The state may then be ahead of what was sent.
			if r.g.progress.Unemitted {
				e.memo.doubt()
			}
		}
	}
}

// prime sends a reducer's current rows down each edge that is new or has been edited, and takes back what the edit has
// done away with.
func (r *reducer) prime() {
	edges := r.identifiedEdges()
	r.estimateSent(edges)
	stale := slices.DeleteFunc(slices.Clone(edges), func(e *edge) bool { return !e.isStale() })
	for _, e := range stale {
		switch {
		case e.Sink == nil || e.memo == nil:
		case e.isUnknown():
			e.memo.doubt()
		case e.isRezoned():
			e.memo.doubtIf(hasTime)
		}
	}
	// A reducer that is about to emit is new, and will give all its rows.
	if r.progress == nil {
		r.sendRows(stale, false)
	}
	kept := map[string]bool{}
	for _, e := range edges {
		if change := setJSON(e.key(), "", e.sentBy()); !bytes.Equal(change.Value, r.g.view.Get(e.key()).Value) {
			r.tally.change(change)
		}
		if !e.hasMemo() {
			e.memo = nil
			continue
		}
		e.memo.whole = e.Remembers
		e.memo.edited, e.memo.unnamed = false, false
		e.memo.forgetBefore(e.memo.floor())
		kept[memoPrefix+edgeName(e.To().Number, e.Input)] = true
		kept[e.memo.name] = true
	}
	for _, id := range r.state.AllTables() {
		if strings.HasPrefix(id.Name, memoPrefix) && !kept[id.Name] {
			r.state.Drop(id)
		}
	}
}

// estimateSent fills the memos of the edges that have no path to tell what they have sent: those straight into a
// reducer, and those to sinks in format 1. Open windows count, since a drain may have emitted them.
func (r *reducer) estimateSent(edges []*edge) {
	var unchanged, estimated []*edge
	for _, e := range edges {
		if e.memo == nil || e.before.Recipe == "" || e.before.Remembered || e.before.Path != nil {
			continue
		}
		estimated = append(estimated, e)
		if e.isStale() {
			r.assuming = append(r.assuming, e.memo)
		} else {
			unchanged = append(unchanged, e)
		}
	}
	if len(r.assuming) > 0 {
		r.operator.Rows(true)
		r.assuming = nil
	}
	counts := slices.Clone(r.tally.next.Counts)
	r.pipeline.muted = true
	r.sendRows(unchanged, true)
	r.pipeline.muted, r.tally.next.Counts = false, counts
	for _, e := range estimated {
		if e.Sink != nil {
			e.memo.doubt()
		}
	}
}

func (r *reducer) sendRows(edges []*edge, open bool) {
	if len(edges) == 0 {
		return
	}
	// Steps that lead to no such edge have had these rows, and would make their dead letters again.
	p := r.pipeline
	p.route = map[*node]bool{}
	for _, e := range edges {
		for _, n := range p.root.pathTo(e.To().Handle) {
			p.route[n] = true
		}
	}
	r.operator.Rows(open)
	p.route = nil
}

// resend returns the changes that make reducers send their current rows to a sink.
func resend(view *persistence.View, sink *job.Sink) (changes []persistence.Change) {
	for _, edge := range sink.Inputs {
		if edge.Identified {
			key := edgeKey(edge.From.Number, sink.Number, 0)
			sent := readJSON[sentBy](view.Get(key))
			sent.Resend = true
			changes = append(changes, setJSON(key, "", sent))
		}
	}
	return changes
}
