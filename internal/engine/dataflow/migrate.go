package dataflow

import (
	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/engine/retraction"
	"github.com/weir/weir/record"
)

// A reducer's state from format 1 is migrated in a generation's first epoch. The changes of all its operators, what they
// emit and the mark that it is done go into one commit, so a kill before that only starts the migration again.

func (r *Reducer) isMigrated() bool { return r.env.Saved.Has(checkpoint.Migrated.Key(r.plan.Number)) }

// regroup returns the key group that an entry of format 1 belongs to now.
func (r *Reducer) regroup(table keyed.TableID, key keyed.Key) uint8 {
	if retraction.OwnsTable(table) {
		return r.plan.RowGroup(key.Text)
	}
	return r.plan.Regroup(table, key)
}

func (r *Reducer) migrate() {
	migrator, migrates := r.operator.(keyed.Migrator)
	if !migrates || r.isMigrated() {
		return
	}
	r.emitter.divert(r.pushMigrated, migrator.Migrate)
	r.recorder.Change(checkpoint.ByteFlag(checkpoint.Migrated.Key(r.plan.Number)))
}

// pushMigrated also sends removals straight to the tables whose edges have cached no rows to retract.
func (r *Reducer) pushMigrated(block *record.Block) {
	r.pipeline.push(block)
	if !block.Removed {
		return
	}
	for _, e := range r.pipeline.edges {
		wasCached := e.edit != nil && e.edit.Before.Cached
		if e.Sink != nil && e.Sink.Table && !wasCached {
			e.retract(retraction.Removals{Block: block})
		}
	}
}
