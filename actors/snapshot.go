package actors

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/record"
)

// Snapshot reads one commit of a job, running or stopped, without holding the job up.
type Snapshot struct {
	ledger    *persistence.Ledger
	view      *persistence.View
	dir, node string
	// Close lets the job delete what only this commit needed.
	Close func()
	// latest returns a snapshot of what is the last commit by then.
	latest func() (*Snapshot, error)
}

// OpenSnapshot returns the last commit of a job that is not running. dir is its [Config.Dir] on this node.
func OpenSnapshot(store persistence.Store, dir, node string) (*Snapshot, error) {
	ledger, err := persistence.OpenLedger(store)
	if err != nil {
		return nil, err
	}
	snapshot := newSnapshot(ledger, dir, node)
	snapshot.latest = func() (*Snapshot, error) { return OpenSnapshot(store, dir, node) }
	return snapshot, nil
}

func newSnapshot(ledger *persistence.Ledger, dir, node string) *Snapshot {
	view, release := ledger.View()
	return &Snapshot{ledger: ledger, view: view, dir: dir, node: node, Close: release}
}

// Saved returns the steps that own state.
func (s *Snapshot) Saved() job.Saved { return savedSteps(s.view, s.dir, s.node) }

// Run returns the [Config.RunID] that last started.
func (s *Snapshot) Run() string { return readJSON[identity](s.view.Get(keyIdentity)).Run }

// HasUnreadSpool reports whether a step's spool on this node holds input that the commit has not read.
func (s *Snapshot) HasUnreadSpool(number int) bool {
	return persistence.SpoolHasUnread(spoolDir(s.dir, number), committedSpool(s.view, number, s.node))
}

// Status returns what the commit can tell of a stopped job.
func (s *Snapshot) Status(plan *job.Plan) Status {
	b := newBoard(plan, slog.New(slog.DiscardHandler))
	b.before = readJSON[identity](s.view.Get(keyIdentity)).Before
	b.postCommit(s.view)
	b.end(nil, true)
	return b.snapshot(nil)
}

// WriteLetters writes the dead letters as JSON lines, oldest first.
func (s *Snapshot) WriteLetters(w io.Writer, zone *time.Location) error {
	var data, lines []byte
	for _, entry := range s.view.Under(keyDead) {
		var err error
		if data, err = s.ledger.Get(entry.Piece, data); err != nil {
			return err
		}
		lines = lines[:0]
		for r := record.NewReader(data); r.Len() > 0; {
			lines = append(shownLetter(r.Value()).AppendJSON(lines, zone), '\n')
		}
		if _, err := w.Write(lines); err != nil {
			return err
		}
	}
	return nil
}

// RecentLetters returns the newest dead letters as JSON, newest first, after skipping some.
func (s *Snapshot) RecentLetters(skip, limit int, zone *time.Location) ([]json.RawMessage, error) {
	var entries []persistence.Entry
	for _, entry := range s.view.Under(keyDead) {
		entries = append(entries, entry)
	}
	letters := []json.RawMessage{}
	for _, entry := range slices.Backward(entries) {
		count := int(readJSON[letterPiece](entry).Count)
		if skip -= count; skip >= 0 || len(letters) >= limit {
			continue
		}
		data, err := s.ledger.Get(entry.Piece, nil)
		if err != nil {
			return nil, err
		}
		var values []record.Value
		for r := record.NewReader(data); r.Len() > 0 && len(values) < -skip; {
			values = append(values, r.Value())
		}
		for _, letter := range slices.Backward(values[max(0, len(values)-limit+len(letters)):]) {
			letters = append(letters, shownLetter(letter).AppendJSON(nil, zone))
		}
		skip = 0
	}
	return letters, nil
}

// WriteRows writes current results as JSON lines. The plan must have been matched to the saved state.
func (s *Snapshot) WriteRows(w io.Writer, plan *job.Plan, query Query) error {
	chosen, err := query.reducers(plan)
	out := bufio.NewWriter(w)
	for _, r := range chosen {
		label := ""
		if len(chosen) > 1 {
			label = r.Handle
		}
		picker := newRowPicker(plan, r, query.Keys, func(block *record.Block, row int) {
			_, err := out.Write(append(appendRow(out.AvailableBuffer(), block, row, label, plan.Zone), '\n'))
			must(err)
		})
		wanted := query.hashes(r)
		for _, written := range loggedGroups(s.view, r.Number) {
			owned := written.Hashes()
			first := slices.IndexFunc(wanted, func(h state.Hashes) bool { return h.To > owned.From && h.From < owned.To })
			if first < 0 || err != nil {
				continue
			}
			needed := written
			if len(wanted) == 1 && wanted[0].To-wanted[0].From <= state.GroupHashes {
				needed = state.GroupAt(wanted[0].From)
			}
			err = s.restored(r, written, needed, func(restored *state.State, at stageTime) {
				r.NewOperator(operatorEnv(r, at, restored.Now()), restored, picker).Rows(true)
			})
		}
	}
	return cmp.Or(err, out.Flush())
}

// Browse is [Job.Browse] for a job that is not running. It loads as few key groups as it can.
func (s *Snapshot) Browse(plan *job.Plan, b Browsing) (Results, error) {
	const loadedAtOnce = 1 << 17
	return inquirer(func(r *job.Reducer, q inquiry) (found finding, err error) {
		began, needed := time.Now(), state.GroupAt(q.Hashes.From)
		found.Upto = needed.Hashes().To
		for _, written := range loggedGroups(s.view, r.Number) {
			if !written.Overlaps(needed) {
				continue
			}
			if q.Entries = 1 << 30; s.entries(r, written) <= loadedAtOnce || len(q.Keys) > 0 && q.Hashes.To > found.Upto {
				needed.To, began = written.To, time.Time{}
			}
			err = s.restored(r, written, needed, func(restored *state.State, at stageTime) { found = q.find(plan, r, restored, needed, at) })
			break
		}
		if found.Took = 0; !began.IsZero() {
			found.Took = time.Since(began)
		}
		return found, err
	}).browse(plan, b)
}

func (s *Snapshot) entries(r *job.Reducer, written state.Groups) (entries int64) {
	for _, entry := range s.view.Under(logPrefix(r.Number, written)) {
		entries = readJSON[logPiece](entry).Keys
	}
	return entries
}

// restored calls use with the needed groups of one log, in a bounded share of memory.
func (s *Snapshot) restored(r *job.Reducer, written, needed state.Groups, use func(*state.State, stageTime)) error {
	return guarded(func() error {
		saved, spill := readJSON[progress](s.view.Get(keyProgress)), persistence.NewSpill(os.TempDir())
		defer spill.Close()
		restored := state.New(state.Config{Groups: needed, Budget: DefaultMemory / 2, Spill: spill})
		if _, err := restoreState(s.ledger, s.view, r.Number, written, restored, nil); err != nil {
			return err
		}
		restored.SetNow(saved.Now)
		use(restored, saved.stage(r))
		return nil
	})
}
