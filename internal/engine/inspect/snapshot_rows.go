package inspect

import (
	"bufio"
	"cmp"
	"io"
	"os"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/fault"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/state"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/record"
)

// shardMemory is the budget of a state that is read back from a commit. What exceeds it is paged out.
const shardMemory = 256 << 20

// WriteRows writes current results as JSON lines. The plan must have been matched to the saved state.
func (s *Snapshot) WriteRows(w io.Writer, plan *job.Plan, query Query) error {
	chosen, err := query.reducers(plan)
	out := bufio.NewWriter(w)
	for _, r := range chosen {
		err = s.eachRow(plan, r, query, func(block *record.Block, row int) {
			line := appendRow(out.AvailableBuffer(), block, row, labelOf(r, chosen), plan.Zone)
			_, err := out.Write(append(line, '\n'))
			fault.Must(err)
		})
		if err != nil {
			break
		}
	}
	return cmp.Or(err, out.Flush())
}

func (s *Snapshot) eachRow(plan *job.Plan, r *job.Reducer, query Query, take func(*record.Block, int)) error {
	wanted := query.hashes(r)
	for _, written := range s.saved.Changelogs(r.Number) {
		owned := written.Hashes()
		overlaps := func(h state.Hashes) bool { return h.To > owned.From && h.From < owned.To }
		if !slices.ContainsFunc(wanted, overlaps) {
			continue
		}
		needed := written
		if len(wanted) == 1 && wanted[0].To-wanted[0].From <= state.GroupHashes {
			needed = state.GroupAt(wanted[0].From)
		}
		err := s.withShard(plan, r, written, needed, func(shard Shard) { shard.eachRow(query.Keys, take) })
		if err != nil {
			return err
		}
	}
	return nil
}

// Browse is [Asker.Browse] on the commit.
func (s *Snapshot) Browse(plan *job.Plan, b Browsing) (Results, error) {
	ask := Asker(func(r *job.Reducer, q Request) (Result, error) { return s.answer(plan, r, q) })
	return ask.Browse(plan, b)
}

// answer reads back one key group, or all the rest of a changelog if that is small or needed anyway.
func (s *Snapshot) answer(plan *job.Plan, r *job.Reducer, q Request) (Result, error) {
	const smallState = 1 << 17
	began := time.Now()
	needed := state.GroupAt(q.Hashes.From)
	result := Result{Upto: needed.Hashes().To}
	changelogs := s.saved.Changelogs(r.Number)
	at := slices.IndexFunc(changelogs, needed.Overlaps)
	if at < 0 {
		return result, nil
	}
	written := changelogs[at]
	readsRest := s.saved.StateSize(r.Number, written).Keys <= smallState || len(q.Keys) > 0 && q.Hashes.To > result.Upto
	if readsRest {
		needed.To = written.To
	}
	q.Entries = 1 << 30
	err := s.withShard(plan, r, written, needed, func(shard Shard) { result = shard.Answer(q) })
	result.Took = time.Since(began)
	if readsRest {
		result.Took = 0 // A small state is always shown whole, so it does not count against the time allowed.
	}
	return result, err
}

// withShard calls use with the needed groups of one changelog.
func (s *Snapshot) withShard(plan *job.Plan, r *job.Reducer, written, needed state.Groups, use func(Shard)) error {
	return fault.Guard(func() error {
		spill := persistence.NewSpill(os.TempDir())
		defer spill.Close()
		restored := state.New(state.Config{Groups: needed, Budget: shardMemory, Spill: spill})
		if err := s.saved.Replay(r.Number, written, restored); err != nil {
			return err
		}
		progress := s.saved.Progress()
		restored.SetNow(progress.Now)
		use(Shard{Plan: r, Zone: plan.Zone, State: restored, Groups: needed, Watermarks: progress.WatermarksOf(r.Number)})
		return nil
	})
}
