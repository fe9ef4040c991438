package inspect

import (
	"bufio"
	"cmp"
	"io"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/fault"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/state"
	"github.com/weir/weir/record"
)

// shardMemory is the budget of a state that is read back from a commit.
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
	var wanted state.Groups
	for _, hashes := range query.hashes(r) {
		wanted = wanted.Union(hashes.Groups())
	}
	return fault.Guard(func() error {
		saved := s.saved.State(r.Number)
		for _, groups := range saved.Shards(shardMemory) {
			if !groups.Overlaps(wanted) {
				continue
			}
			shard, err := s.openShard(plan, r, saved, groups.Intersect(wanted))
			if err != nil {
				return err
			}
			shard.eachRow(query.Keys, take)
		}
		return nil
	})
}

// Browse is [Asker.Browse] on the commit.
func (s *Snapshot) Browse(plan *job.Plan, b Browsing) (Results, error) {
	ask := Asker(func(r *job.Reducer, q Request) (Result, error) { return s.answer(plan, r, q) })
	return ask.Browse(plan, b)
}

// answer reads back one key group, or all the rest of a shard if the state is small or that is needed anyway.
func (s *Snapshot) answer(plan *job.Plan, r *job.Reducer, q Request) (result Result, err error) {
	const smallState = 1 << 18
	began := time.Now()
	err = fault.Guard(func() error {
		saved := s.saved.State(r.Number)
		first := state.GroupAt(q.Hashes.From)
		needed := state.Group(first)
		readsRest := saved.Size().Keys <= smallState || len(q.Keys) > 0 && q.Hashes.To > state.HashesOf(first).To
		if readsRest {
			shards := saved.Shards(shardMemory)
			needed = shards[slices.IndexFunc(shards, needed.Overlaps)].Intersect(q.Hashes.Groups())
		}
		shard, err := s.openShard(plan, r, saved, needed)
		if err != nil {
			return err
		}
		q.Entries = 1 << 30
		result = shard.Answer(q)
		result.Took = time.Since(began)
		if readsRest {
			result.Took = 0 // A small state is always shown whole, so it does not count against the time allowed.
		}
		return nil
	})
	return result, err
}

func (s *Snapshot) openShard(
	plan *job.Plan, r *job.Reducer, saved *checkpoint.SavedState, groups state.Groups,
) (Shard, error) {
	opened, err := saved.Open(state.Config{Groups: groups, Budget: shardMemory}, nil)
	if err != nil {
		return Shard{}, err
	}
	progress := s.saved.Progress()
	opened.SetNow(progress.Now)
	return Shard{Plan: r, Zone: plan.Zone, State: opened, Watermarks: progress.WatermarksOf(r.Number)}, nil
}
