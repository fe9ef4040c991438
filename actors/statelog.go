package actors

import (
	"fmt"
	"slices"

	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/persistence"
)

// logPiece describes a piece of a state log.
type logPiece struct {
	Bytes int64 `json:"bytes"`
	// Keys is the number of entries that the state had when the piece was written.
	Keys int64 `json:"keys"`
}

// stateLog is the pieces from which one operator's state can be made again.
type stateLog struct {
	keys  []string // in the ledger
	bytes int64
	// foreign says that the pieces were written for other ranges of key groups, so that a snapshot must replace them.
	foreign bool
}

func logPrefix(number int, groups state.Groups) string {
	return stepKey(number, fmt.Sprintf("%s%03d-%03d/", underLog, groups.From, groups.To))
}

// groupsOfLog reads the range from what follows underLog in a key.
func groupsOfLog(rest string) (groups state.Groups) {
	if _, err := fmt.Sscanf(rest, "%d-%d/", &groups.From, &groups.To); err != nil {
		panic(fmt.Errorf("%w: %w", persistence.ErrDamaged, err))
	}
	return groups
}

// loggedGroups returns the ranges of key groups for which a reducer has a log each.
func loggedGroups(view *persistence.View, number int) (ranges []state.Groups) {
	for rest := range view.Under(stepKey(number, underLog)) {
		ranges = append(ranges, groupsOfLog(rest))
	}
	return slices.Compact(ranges)
}

// add counts a piece for more than its bytes, so that many small ones are compacted too.
func (l *stateLog) add(key string, bytes int64) {
	const overhead = 1 << 10
	l.keys, l.bytes = append(l.keys, key), l.bytes+bytes+overhead
}

// outgrows reports whether a snapshot should replace the log. That keeps disk use and restart time in proportion to the
// live state, and adds at most half to what is written.
func (l *stateLog) outgrows(liveBytes int64) bool { return l.foreign || l.bytes > 3*liveBytes+256<<10 }

// restoreState fills into, whose groups are given, from a commit. scratch makes a state to read another range's log in,
// since what that log drops is only its own.
func restoreState(ledger *persistence.Ledger, view *persistence.View, number int, groups state.Groups, into *state.State,
	scratch func() *state.State,
) (stateLog, error) {
	var log stateLog
	var buffer []byte
	var reading state.Groups
	target := into
	finish := func() {
		if target != into {
			into.Absorb(target)
		}
	}
	prefix := stepKey(number, underLog)
	for rest, entry := range view.Under(prefix) {
		written := groupsOfLog(rest)
		if !written.Overlaps(groups) {
			continue
		}
		if written != groups && written != reading {
			finish()
			target, reading, log.foreign = scratch(), written, true
		}
		var err error
		if buffer, err = ledger.Get(entry.Piece, buffer); err != nil {
			return log, err
		}
		if err := target.Replay(buffer); err != nil {
			return log, fmt.Errorf("%w: piece %s: %w", persistence.ErrDamaged, entry.Piece, err)
		}
		log.add(prefix+rest, int64(len(buffer)))
	}
	finish()
	return log, nil
}
