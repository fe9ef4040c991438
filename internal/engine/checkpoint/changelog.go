package checkpoint

import (
	"fmt"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/engine/state"
	"github.com/weir/weir/persistence"
)

// Changelog lists the segments from which one operator's state can be made again. The first is a snapshot, or starts
// from nothing, and each of the others holds changes.
type Changelog struct {
	prefix string
	keys   []string
	bytes  int64
	// foreign says that the segments were written for other ranges of key groups, so a snapshot must replace them.
	foreign bool
}

type changelogSegment struct {
	Bytes int64 `json:"bytes"`
	// Keys is the number of entries that the state had when the segment was written.
	Keys int64 `json:"keys"`
}

func changelogPrefix(reducer int, groups state.Groups) string {
	return fmt.Sprintf("%s%03d-%03d/", changelog.Key(reducer), groups.From, groups.To)
}

// groupsIn reads the range of key groups from what follows [changelog] in a key.
func groupsIn(rest string) state.Groups {
	var groups state.Groups
	if _, err := fmt.Sscanf(rest, "%d-%d/", &groups.From, &groups.To); err != nil {
		panic(fmt.Errorf("%w: %w", persistence.ErrDamaged, err))
	}
	return groups
}

// Append returns the change that adds a segment, after which the state has so many entries.
func (l *Changelog) Append(segment string, bytes, entries int64) persistence.Change {
	key := l.prefix + segment
	l.add(key, bytes)
	return SetSegment(key, segment, changelogSegment{Bytes: bytes, Keys: entries})
}

// add counts a segment for more than its bytes, so that many small ones are compacted too.
func (l *Changelog) add(key string, bytes int64) {
	const overhead = 1 << 10
	l.keys = append(l.keys, key)
	l.bytes += bytes + overhead
}

// Outgrows reports whether a snapshot should replace the changelog. That keeps disk use and restart time in proportion
// to the live state, and adds at most half to what is written.
func (l *Changelog) Outgrows(liveBytes int64) bool { return l.foreign || l.bytes > 3*liveBytes+256<<10 }

// Truncate returns the changes that delete every segment. The same commit must add a snapshot.
func (l *Changelog) Truncate() []persistence.Change {
	changes := make([]persistence.Change, len(l.keys))
	for i, key := range l.keys {
		changes[i] = Remove(key)
	}
	*l = Changelog{prefix: l.prefix}
	return changes
}

// Changelogs returns the ranges of key groups for which a reducer has a changelog each.
func (c *Checkpoint) Changelogs(reducer int) []state.Groups {
	var ranges []state.Groups
	for rest := range c.Under(changelog.Key(reducer)) {
		ranges = append(ranges, groupsIn(rest))
	}
	return slices.Compact(ranges)
}

// StateSize is how much state there is.
type StateSize struct{ Keys, Bytes int64 }

// StateSize returns the entries in the state of one of a reducer's changelogs, and the bytes of that changelog.
func (c *Checkpoint) StateSize(reducer int, groups state.Groups) StateSize {
	var size StateSize
	for _, entry := range c.Under(changelogPrefix(reducer, groups)) {
		segment := Decode[changelogSegment](entry)
		size.Keys = segment.Keys
		size.Bytes += segment.Bytes
	}
	return size
}

// Replay applies one of a reducer's changelogs to a state, which takes the key groups that it owns.
func (c *Checkpoint) Replay(reducer int, written state.Groups, into *state.State) error {
	return c.replay(reducer, written, into, new(Changelog))
}

func (c *Checkpoint) replay(reducer int, written state.Groups, into *state.State, log *Changelog) error {
	var buffer []byte
	prefix := changelogPrefix(reducer, written)
	for rest, entry := range c.Under(prefix) {
		var err error
		buffer, err = c.Segment(entry.Segment, buffer)
		if err != nil {
			return err
		}
		if err := into.Replay(buffer); err != nil {
			return fmt.Errorf("%w: piece %s: %w", persistence.ErrDamaged, entry.Segment, err)
		}
		log.add(prefix+rest, int64(len(buffer)))
	}
	return nil
}

// Recover fills the state of an operator that owns the key groups of scratch, and returns the changelog to go on with.
// After a rescale, each overlapping changelog is first replayed into a state of its own, made from scratch, since the
// tables that it drops are only its own.
func (c *Checkpoint) Recover(reducer int, into *state.State, scratch state.Config) (*Changelog, error) {
	log := &Changelog{prefix: changelogPrefix(reducer, scratch.Groups)}
	for _, written := range c.Changelogs(reducer) {
		if !written.Overlaps(scratch.Groups) {
			continue
		}
		target := into
		if written != scratch.Groups {
			target = state.New(scratch)
			log.foreign = true
		}
		if err := c.replay(reducer, written, target, log); err != nil {
			return nil, err
		}
		if target != into {
			into.Absorb(target)
		}
	}
	return log, nil
}

// RecoverRegrouped is [Checkpoint.Recover] for a migration in which entries may move to another key group. It
// therefore reads every changelog.
func (c *Checkpoint) RecoverRegrouped(
	reducer int, into *state.State, scratch state.Config, regroup func(keyed.TableID, keyed.Key) uint8,
) (*Changelog, error) {
	log := &Changelog{prefix: changelogPrefix(reducer, scratch.Groups)}
	for _, written := range c.Changelogs(reducer) {
		scratch.Groups = written
		old := state.New(scratch)
		if err := c.replay(reducer, written, old, log); err != nil {
			return nil, err
		}
		into.AbsorbRegrouped(old, regroup)
		log.foreign = true
	}
	return log, nil
}
