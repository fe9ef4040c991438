package lawtest

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
)

// step makes the rig's clock stand still at a time, and keeps its store in memory. Batches then end only when the test
// says so, and nothing waits for the disk.
func (r *rig) step(at time.Time) {
	r.stepped.Store(&at)
	r.memory = persistence.NewMemory()
}

func (r *rig) moveClock(by time.Duration) { r.stepped.Store(new(r.now().Add(by))) }

// withRandomSettings picks those that must not change any answer.
func (r *rig) withRandomSettings(d dice, config actors.Config) actors.Config {
	config.Cores, config.Memory = pick(d, 1, 1, 2, 3), pick[int64](d, 0, 0, 0, 0, 0, 16<<10)
	r.chunkLines.Store(pick[int64](d, 1, 3, 5000))
	r.note("%s: %d cores, memory %d, chunks of %d lines, sink lag %d, resets %q",
		modeNames[config.Mode], config.Cores, config.Memory, r.chunkLines.Load(), r.sinkLag.Load(), config.Reset)
	return config
}

var modeNames = map[spi.Mode]string{spi.Follow: "follow", spi.Drain: "drain", spi.Once: "once"}

// awaitTaken waits until all the input so far is in the open batch.
func (r *run) awaitTaken() {
	r.t.Helper()
	r.must(r.Advance(r.now()))
	overdue := time.After(patience)
	for _, receiver := range r.plan.Receivers {
		f := r.feed(receiver.Source)
		lines, _, _ := f.look()
		for f.taken.Load() != int64(len(lines)) {
			select {
			case <-f.rests:
			case <-r.Done():
				r.t.Fatalf("the job has ended: %v", r.Wait())
			case <-overdue:
				r.t.Fatalf("%s does not read its input: %+v", receiver.Handle, r.Status())
			}
		}
	}
}

// endBatch ends a batch of some length with all the input so far, and waits until its output is delivered.
func (r *run) endBatch(length time.Duration) {
	r.t.Helper()
	r.awaitTaken()
	overdue := time.AfterFunc(patience, r.Abort)
	defer overdue.Stop()
	r.must(r.Advance(r.now().Add(length)))
	r.moveClock(length)
}

// leave ends the run with a commit of all the input so far, in the middle of a batch. On a busy machine the job may not
// wait for that commit, and leave then reports false. The history, if any, says what was read before a reset.
func (r *run) leave(h history) bool {
	r.t.Helper()
	r.awaitTaken()
	r.Leave()
	if err := r.end(); !errors.Is(err, actors.ErrLeft) {
		r.t.Fatalf("the job has ended with %v", err)
	}
	r.close()
	snapshot := r.lastCommit()
	defer snapshot.Close()
	steps := snapshot.Status(r.plan).Steps
	return !slices.ContainsFunc(r.plan.Receivers, func(receiver *job.Receiver) bool {
		lines, _, _ := r.feed(receiver.Source).look()
		want := len(lines)
		if own := h[receiver.Handle]; own != nil {
			want += own.linesBeforeReset
		}
		return steps[receiver.Index].In != int64(want)
	})
}

// lastCommit must be closed.
func (r *rig) lastCommit() *inspect.Snapshot {
	r.t.Helper()
	snapshot, err := inspect.OpenSnapshot(r.memory, r.dir, "")
	r.must(err)
	return snapshot
}

// head names the last commit.
func (r *rig) head() string {
	r.t.Helper()
	head, err := r.memory.Head()
	r.must(err)
	return head
}

// backup saves the last commit.
func (r *rig) backup() []byte {
	r.t.Helper()
	snapshot := r.lastCommit()
	defer snapshot.Close()
	var backup bytes.Buffer
	r.must(snapshot.WriteBackup(&backup))
	return backup.Bytes()
}

// restore replaces the store with a new one that is filled from a backup.
func (r *rig) restore(backup []byte) {
	r.t.Helper()
	r.memory = persistence.NewMemory()
	r.must(checkpoint.Restore(r.memory, bytes.NewReader(backup)))
}
