package actors

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/weir/weir/internal/wait"
)

// sinkProgress is how far a sink has answered for its committed output.
type sinkProgress struct {
	// newest is the sequence of its last piece, and unanswered that of the first which it has not answered for, or 0.
	newest, unanswered uint64
	// refusing counts the rows that it has refused in output that is not durable yet, which are not dead letters yet.
	refusing int64
}

func (q *sinkQueue) progress() sinkProgress {
	p := sinkProgress{refusing: q.refusing}
	if waiting := q.following(q.written); len(waiting) > 0 {
		p.unanswered, p.newest = waiting[0].Sequence, waiting[len(waiting)-1].Sequence
	}
	return p
}

// replayOutagePatience is how long the outcome of a replay waits for a sink that is down.
const replayOutagePatience = 3 * time.Second

// awaitSinks completes the outcome of a replay that is committed. A sink may refuse the rows again, so it waits until
// each sink has answered for what it has been given by now, or is down.
func (j *Job) awaitSinks(ctx context.Context, letters int64) (Replayed, error) {
	const every = 20 * time.Millisecond
	owed := j.board.newestOutput()
	for {
		ended := j.hasEnded()
		outcome, kept, answered := j.board.replayOutcome(owed)
		outcome.Letters = letters
		// The board counts a letter a moment before the commit that lets it be listed.
		if answered && j.keepsLetters(kept) {
			return outcome, nil
		}
		if ended {
			return Replayed{}, cmp.Or(j.err, errors.New("the job ended before its sinks had answered for the replay"))
		}
		if !wait.For(ctx, every) {
			return Replayed{}, ctx.Err()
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

// keepsLetters reports whether the last commit has at least that many dead letters.
func (j *Job) keepsLetters(count int64) bool {
	_, letters := j.letterKeys()
	return letters >= count
}

// newestOutput returns, by step, the last sequence that each sink has yet to answer for.
func (b *board) newestOutput() map[int]uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	newest := map[int]uint64{}
	for index, p := range b.sinks {
		newest[index] = p.newest
	}
	return newest
}

// replayOutcome returns the outcome so far, how many of its letters are kept already, and whether it is worth giving.
func (b *board) replayOutcome(owed map[int]uint64) (outcome Replayed, kept int64, answered bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	outcome.Left, answered = b.status.DeadLetters, true
	for index, step := range b.steps() {
		p := b.sinks[index]
		outcome.Left += p.refusing
		switch {
		case p.unanswered == 0 || p.unanswered > owed[index]:
		case !step.DownSince.IsZero() && time.Since(step.DownSince) > replayOutagePatience:
			outcome.Unanswered = append(outcome.Unanswered, step.Step)
		default:
			answered = false
		}
	}
	return outcome, b.status.DeadLetters, answered
}
