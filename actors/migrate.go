package actors

import (
	"strings"

	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

// A reducer's state from format 1 is migrated in a generation's first epoch. All its operators' changes, what they emit
// and the mark that it is done go into one commit, so a kill before that only starts the migration again.

func (r *reducer) migrated() bool {
	return r.g.view.Get(stepKey(r.plan.Number, underMigrated)).Value != nil
}

func (r *reducer) migrate() {
	if migrator, ok := r.operator.(plugin.Migrator); ok && !r.migrated() {
		r.migrating = true
		migrator.Migrate()
		r.migrating = false
		r.tally.change(set(stepKey(r.plan.Number, underMigrated), []byte{1}))
	}
}

// removeFromTables sends a migration's removals to the tables whose edges have remembered no rows to do it by.
func (r *reducer) removeFromTables(removals *record.Block) {
	for _, e := range r.pipeline.edges {
		if !e.before.Remembered && e.Sink != nil && e.Sink.Table {
			e.send(&frame{Block: *removals})
		}
	}
}

// restoreRegrouped is [restoreState] for entries that may have moved to another key group, and so reads every log.
func (r *reducer) restoreRegrouped(config state.Config) (stateLog, error) {
	regroup := func(table plugin.TableID, key plugin.Key) uint8 {
		if strings.HasPrefix(table.Name, memoPrefix) {
			return r.plan.RowGroup(key.Text)
		}
		return r.plan.Regroup(table, key)
	}
	var all stateLog
	for _, written := range loggedGroups(r.g.view, r.plan.Number) {
		config.Groups = written
		scratch := state.New(config)
		log, err := restoreState(r.g.ledger, r.g.view, r.plan.Number, written, scratch, nil)
		if err != nil {
			return all, err
		}
		r.state.AbsorbRegrouped(scratch, regroup)
		all.keys, all.foreign = append(all.keys, log.keys...), true
	}
	return all, nil
}
