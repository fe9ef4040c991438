package checkpoint

import (
	"fmt"

	"github.com/weir/weir/internal/engine/state"
	"github.com/weir/weir/persistence"
)

// manifestName is what follows [manifests] in a key: the sequence, which so sorts, and the set of key groups.
const manifestName = "%016x-%016x-%016x"

func manifestKey(reducer int, m state.Manifest) string {
	return manifests.Key(reducer) + fmt.Sprintf(manifestName, m.Sequence, m.Groups[0], m.Groups[1])
}

// PutManifest returns the change that adds a manifest to a reducer's state.
func PutManifest(reducer int, m state.Manifest) persistence.Change {
	return persistence.Change{Key: manifestKey(reducer, m), Entry: persistence.Entry{Segment: m.Segment, Value: m.Data}}
}

// DeleteManifest returns the change that takes a manifest out of a reducer's state.
func DeleteManifest(reducer int, m state.Manifest) persistence.Change {
	return Remove(manifestKey(reducer, m))
}

// SavedState is what a checkpoint has of one reducer's state. It implements [state.Reader].
type SavedState struct {
	*persistence.Ledger
	manifests []state.Manifest
	// changelogs is how formats 1 and 2 kept the state. A reducer has either those or manifests.
	changelogs []changelog
}

// State returns a reducer's state. It reads no segment.
func (c *Checkpoint) State(reducer int) *SavedState {
	saved := &SavedState{Ledger: c.ledger, changelogs: c.changelogs(reducer)}
	for name, entry := range c.Under(manifests.Key(reducer)) {
		m := state.Manifest{Segment: entry.Segment, Data: entry.Value}
		if _, err := fmt.Sscanf(name, manifestName, &m.Sequence, &m.Groups[0], &m.Groups[1]); err != nil {
			panic(fmt.Errorf("%w: %w", persistence.ErrDamaged, err))
		}
		saved.manifests = append(saved.manifests, m)
	}
	return saved
}

// Manifests implements [state.Reader].
func (s *SavedState) Manifests() []state.Manifest { return s.manifests }

// Size returns how much state there is.
func (s *SavedState) Size() state.Size {
	size := state.SizeOf(s.manifests)
	for _, log := range s.changelogs {
		size.Keys += log.size.Keys
		size.Bytes += log.size.Bytes
	}
	return size
}

// Open returns the state of the config's key groups. State of an earlier format is read in whole, with each entry in the
// group that regroup returns, if that is set. The first commit then stores it anew, and has to include
// [SavedState.Superseded].
func (s *SavedState) Open(config state.Config, regroup Regroup) (*state.State, error) {
	config.Reader = s
	opened, err := state.Open(config)
	if err != nil {
		return nil, fmt.Errorf("%w: a reducer's manifest: %w; %s", persistence.ErrDamaged, err, persistence.AfterDamage)
	}
	return opened, s.replayChangelogs(opened, regroup)
}

// Shards divides the key groups into sets whose state fits a budget. A state that has no [state.Writer] cannot evict
// what is changed in it, or what comes from a changelog, so a large one is opened a shard at a time.
func (s *SavedState) Shards(budget int64) []state.Groups {
	const memoryPerByte = 4
	return state.EvenRanges(min(int(1+s.Size().Bytes*memoryPerByte/max(budget, 1)), state.AllGroups.Len()))
}
