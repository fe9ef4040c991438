package actors

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/plugin/spi"
)

// replayQueue holds the segments of dead letters that are to be fed in again. A replay hands over to a new generation,
// whose first epoch feeds some of them in and deletes them in the same commit, until none is left.
type replayQueue struct {
	// turn lets one replay run at a time.
	turn sync.Mutex
	keys atomic.Pointer[[]string]
	// wanted asks for a new generation, and done says that one has committed its part.
	wanted, done chan struct{}
}

func newReplayQueue() replayQueue {
	return replayQueue{wanted: make(chan struct{}, 1), done: make(chan struct{}, 1)}
}

// next returns the keys for a new generation. Their size is bounded, since no credit holds a replay back.
func (q *replayQueue) next(saved *checkpoint.Checkpoint) []string {
	const mostBytes = 64 << 20
	queued := q.keys.Load()
	if queued == nil {
		return nil
	}
	var keys []string
	var bytes int64
	for _, key := range *queued {
		if saved.Has(key) && bytes < mostBytes {
			keys = append(keys, key)
			bytes += checkpoint.Decode[checkpoint.DeadLetterSegment](saved.Get(key)).Bytes
		}
	}
	return keys
}

// signal never waits, since one signal that is pending stands for any number.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Replay feeds the dead letters that there are now into the job again, and returns when the sinks have answered. A
// letter goes in the commit that has its effects. One that fails again, or cannot be fed in, is a dead letter
// afterwards too.
func (j *Job) Replay(ctx context.Context) (status.Replayed, error) {
	if j.config.Mode == spi.Once {
		return status.Replayed{}, errors.New("a batch job keeps no state that letters could be added to")
	}
	j.replays.turn.Lock()
	defer j.replays.turn.Unlock()
	keys, letters := j.deadLetters()
	if letters == 0 {
		return status.Replayed{}, nil
	}
	if err := j.feedIn(ctx, keys); err != nil {
		return status.Replayed{}, err
	}
	return j.awaitSinks(ctx, letters)
}

// deadLetters returns the sorted keys of the last commit's segments of dead letters, and how many letters they hold.
func (j *Job) deadLetters() (keys []string, letters int64) {
	saved, release := checkpoint.Last(j.ledger.Load())
	defer release()
	for key, segment := range saved.DeadLetters() {
		keys = append(keys, key)
		letters += segment.Count
	}
	return keys, letters
}

func (j *Job) feedIn(ctx context.Context, keys []string) error {
	q := &j.replays
	q.keys.Store(&keys)
	defer q.keys.Store(nil)
	// A replay that was given up on may have left its signal.
	select {
	case <-q.done:
	default:
	}
	for j.keepsAnyOf(keys) {
		signal(q.wanted)
		select {
		case <-q.done:
		case <-j.done:
			return cmp.Or(j.err, errors.New("the job ended before all its dead letters were replayed"))
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (j *Job) keepsAnyOf(keys []string) bool {
	saved, release := checkpoint.Last(j.ledger.Load())
	defer release()
	return slices.ContainsFunc(keys, saved.Has)
}

// awaitSinks completes the outcome of a replay that is committed. A sink may refuse the rows again, so it waits until
// each sink has answered for what it has been given by now, or is down.
func (j *Job) awaitSinks(ctx context.Context, letters int64) (status.Replayed, error) {
	const pollEvery = 20 * time.Millisecond
	owed := j.status.OwedOutput()
	for {
		hadEnded := j.hasEnded()
		outcome, counted, isFinal := j.status.ReplayOutcome(owed)
		outcome.Letters = letters
		// The status counts a letter a moment before the commit that lets it be listed.
		if _, listed := j.deadLetters(); isFinal && listed >= counted {
			return outcome, nil
		}
		if hadEnded {
			return status.Replayed{}, cmp.Or(j.err, errors.New("the job ended before its sinks had answered for the replay"))
		}
		if !wait.For(ctx, pollEvery) {
			return status.Replayed{}, ctx.Err()
		}
	}
}

func (j *Job) hasEnded() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}
