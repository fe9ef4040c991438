package actors

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin"
)

// Replayed is the outcome of a replay.
type Replayed struct {
	// Letters is how many there were, and Left how many there are afterwards.
	Letters int64 `json:"letters"`
	Left    int64 `json:"left"`
	// Unanswered names the sinks that are down. They have yet to take or refuse the replayed rows.
	Unanswered []string `json:"unanswered,omitempty"`
}

// replayQueue holds the pieces of dead letters that are to be fed in again. Each handful starts a generation.
type replayQueue struct {
	// turn lets one replay run at a time.
	turn sync.Mutex
	// wanted asks for a new generation, and done says that one has committed its handful.
	wanted, done chan struct{}

	mu   sync.Mutex
	keys []string
}

// Replay feeds the dead letters that there are now into the job again, and returns when the sinks have answered. A
// letter goes in the commit that has its effects. One that fails again, or cannot be fed in, is a dead letter
// afterwards too.
func (j *Job) Replay(ctx context.Context) (Replayed, error) {
	if j.config.Mode == plugin.Once {
		return Replayed{}, errors.New("a batch job keeps no state that letters could be added to")
	}
	q := &j.replays
	q.turn.Lock()
	defer q.turn.Unlock()
	defer q.set(nil)
	keys, letters := j.letterKeys()
	if letters == 0 {
		return Replayed{}, nil
	}
	// A replay that was given up on may have left its answer.
	select {
	case <-q.done:
	default:
	}
	for {
		left, _ := j.letterKeys()
		if keys = slices.DeleteFunc(keys, func(key string) bool { _, there := slices.BinarySearch(left, key); return !there }); len(keys) == 0 {
			return j.awaitSinks(ctx, letters)
		}
		q.set(slices.Clone(keys))
		signal(q.wanted)
		select {
		case <-q.done:
		case <-j.done:
			return Replayed{}, cmp.Or(j.err, errors.New("the job ended before all its dead letters were replayed"))
		case <-ctx.Done():
			return Replayed{}, ctx.Err()
		}
	}
}

func (j *Job) letterKeys() (keys []string, letters int64) {
	snapshot := j.Snapshot()
	defer snapshot.Close()
	for rest, entry := range snapshot.view.Under(keyDead) {
		keys, letters = append(keys, keyDead+rest), letters+readJSON[letterPiece](entry).Count
	}
	return keys, letters
}

func (q *replayQueue) set(keys []string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.keys = keys
}

// take returns the next handful. It is bounded because nothing holds a replay back as credit does a receiver.
func (q *replayQueue) take(view *persistence.View) (keys []string) {
	const mostBytes = 64 << 20
	q.mu.Lock()
	defer q.mu.Unlock()
	var bytes int64
	for _, key := range q.keys {
		if entry := view.Get(key); entry.Piece != "" && bytes < mostBytes {
			keys, bytes = append(keys, key), bytes+readJSON[letterPiece](entry).Bytes
		}
	}
	return keys
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
