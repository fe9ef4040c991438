package elasticsearch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/weir/weir/plugin/spi"
)

const (
	noteVersion = 1
	// reservedAhead is how many sequences one commit makes room for.
	reservedAhead = 4096
	// leap is more deliveries than an instance makes.
	leap = 1 << 32
)

// ledger chooses versions, and keeps what must outlive a restart.
//
// An action's version is its delivery's sequence plus an offset, and the server refuses it if the document has a
// higher one. That one is either ours, from a later delivery that is about to be repeated as well, or an earlier
// instance's, whose clock was ahead. To tell which, sequences are reserved in the note before they are used: a version
// beyond what earlier writers had reserved is not ours, and the offset leaps over it. A leap is committed before it
// is used, so a node that has lost the job cannot make one.
type ledger struct {
	note
	commit func(ctx context.Context, sequence uint64, note []byte) error
	// durable is the sequence up to which all work is done.
	durable uint64
	// sent is the highest sequence that this instance may have sent.
	sent uint64
}

type note struct {
	Version  int    `json:"version"`
	Offset   uint64 `json:"offset"`
	Reserved uint64 `json:"reserved"`
	// Watched is empty until a document has been read back.
	Watched watched `json:"watched,omitzero"`
}

func openLedger(env *spi.SinkEnv) (*ledger, error) {
	l := &ledger{commit: env.Commit, durable: env.Durable, note: note{Version: noteVersion}}
	if len(env.Note) > 0 {
		if err := json.Unmarshal(env.Note, &l.note); err != nil || l.Version != noteVersion {
			return nil, spi.Fatal(errors.New("the sink's saved state is damaged, or from a newer weir"))
		}
	}
	l.sent = l.Reserved
	return l, nil
}

// prepare commits what must be on record before a delivery is sent.
func (l *ledger) prepare(ctx context.Context, sequence uint64) error {
	l.sent = max(l.sent, sequence)
	if sequence <= l.Reserved {
		return nil
	}
	l.Reserved = sequence + reservedAhead
	return l.save(ctx)
}

func (l *ledger) save(ctx context.Context) error {
	saved, err := json.Marshal(l.note)
	if err != nil {
		return err
	}
	return l.commit(ctx, l.durable, saved)
}

func (l *ledger) versionOf(sequence uint64) uint64 { return sequence + l.Offset }

func (l *ledger) isOurs(version uint64) bool { return version <= l.versionOf(l.sent) }

// isRecent reports whether a version is among the last of this instance, which tells its documents from most others.
func (l *ledger) isRecent(version uint64) bool {
	return l.isOurs(version) && l.versionOf(l.sent)-version < leap
}

// watch commits what is known of the index. If that fails, the note stays as it was.
func (l *ledger) watch(ctx context.Context, known watched) error {
	before := l.Watched
	l.Watched = known
	err := l.save(ctx)
	if err != nil {
		l.Watched = before
	}
	return err
}

// dismissWitnesses takes out of the note the witnesses that these actions are about to delete.
func (l *ledger) dismissWitnesses(ctx context.Context, actions []*action) error {
	left := l.Watched
	for _, a := range actions {
		if a.source != nil || a.index != left.Index {
			continue
		}
		if i := slices.Index(left.Witnesses, a.id); i >= 0 {
			left.Witnesses = slices.Concat(left.Witnesses[:i], left.Witnesses[i+1:])
		}
	}
	if len(left.Witnesses) == len(l.Watched.Witnesses) {
		return nil
	}
	return l.watch(ctx, left)
}

// overtake raises all versions from sequence on above a foreign one.
func (l *ledger) overtake(ctx context.Context, sequence, foreign uint64) error {
	if foreign > math.MaxInt64-4*leap {
		return spi.Fatal(fmt.Errorf("a document has version %d, which leaves no room above it; write to another index", foreign))
	}
	// The random part keeps apart two instances that leap over the same documents.
	l.Offset = foreign - sequence + leap + rand.Uint64N(leap)
	return l.save(ctx)
}
