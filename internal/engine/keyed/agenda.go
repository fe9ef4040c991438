package keyed

import (
	"iter"

	"github.com/google/btree"
)

// Agenda says when to look at each of some spans again, so that a batch looks only at the spans that are due. It is
// kept in memory, and is for tables what [Timers] is for keys.
type Agenda struct{ tree *btree.BTreeG[appointment] }

type appointment struct {
	at   int64
	span bounds
}

func (a appointment) less(other appointment) bool {
	return a.at < other.at || a.at == other.at && a.span.less(other.span)
}

// NewAgenda returns an empty agenda.
func NewAgenda() Agenda { return Agenda{btree.NewG(treeDegree, appointment.less)} }

// Add makes a span due at a time. Adding the same span for the same time again changes nothing.
func (a Agenda) Add(at, start, end int64) {
	a.tree.ReplaceOrInsert(appointment{at, bounds{start, end}})
}

// TakeDue takes out each span that is due, and yields its start and end. The loop may add spans for times after now.
func (a Agenda) TakeDue(now int64) iter.Seq2[int64, int64] {
	return func(yield func(start, end int64) bool) {
		for {
			next, found := a.tree.Min()
			if !found || next.at > now {
				return
			}
			a.tree.DeleteMin()
			if !yield(next.span.start, next.span.end) {
				return
			}
		}
	}
}
