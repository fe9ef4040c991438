package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	goredis "github.com/redis/go-redis/v9"
)

// namesPerCommand keeps each command's arguments in the processor's caches.
const namesPerCommand = 1000

// transact writes the changes in hand and moves the marker, unless it has passed them. Rows do not go through the
// script, which would take twice as long over them. The fence is watched instead, from the marker's check to its move.
func (w *writer) transact(ctx context.Context, sequence uint64) error {
	defer w.closeWith(ctx)()
	for {
		var failure error
		err := w.client.Watch(ctx, func(tx *goredis.Tx) error {
			failure = w.attempt(ctx, tx, sequence)
			return nil
		}, w.fenceKey())
		if err != nil {
			return w.explain(ctx, err)
		}
		if !errors.Is(failure, goredis.TxFailedErr) {
			return failure
		}
	}
}

func (w *writer) attempt(ctx context.Context, tx *goredis.Tx, sequence uint64) error {
	answer, err := tx.Do(ctx, w.scriptCall("check", 0)...).StringSlice()
	if err != nil {
		return w.explain(ctx, err)
	}
	if err := w.heed(answer); err != nil || sequence <= w.marker {
		return err
	}
	if w.prefix != "" {
		if err := w.leaveOutTakenKeys(ctx, tx); err != nil {
			return w.explain(ctx, err)
		}
	}
	if err := w.env.Refuse(ctx, w.refused); err != nil {
		return err
	}
	pipe := tx.TxPipeline()
	if w.prefix == "" {
		pipe.Do(ctx, w.scriptCall("begin", 0)...)
	}
	w.queueChanges(ctx, pipe)
	advance := pipe.Do(ctx, w.scriptCall("advance", sequence)...)
	commands, err := pipe.Exec(ctx)
	if err == nil {
		answer, err = advance.StringSlice()
	}
	if err != nil {
		return w.explain(ctx, cmp.Or(firstRefusal(commands), err))
	}
	return w.heed(answer)
}

// firstRefusal returns why a transaction failed. EXEC only says that some command was refused.
func firstRefusal(commands []goredis.Cmder) error {
	for _, command := range commands {
		if err := command.Err(); err != nil && !goredis.IsExecAbortError(err) {
			return err
		}
	}
	return nil
}

func (w *writer) queueChanges(ctx context.Context, pipe goredis.Pipeliner) {
	w.arguments = w.arguments[:0]
	switch {
	case w.prefix == "":
		w.queue(ctx, pipe, w.deletes, false, "hdel", w.hash)
		w.queue(ctx, pipe, w.puts, true, "hset", w.hash)
	case w.ttl == 0:
		w.queue(ctx, pipe, w.deletes, false, "del")
		w.queue(ctx, pipe, w.puts, true, "mset")
	default:
		w.queue(ctx, pipe, w.deletes, false, "del")
		var milliseconds any = w.ttl.Milliseconds()
		for i := range w.puts {
			start := len(w.arguments)
			w.arguments = append(w.arguments, "psetex", &w.puts[i].name, milliseconds, &w.puts[i].value)
			pipe.Do(ctx, w.arguments[start:]...)
		}
	}
	if w.layout.NewestOnly {
		w.queue(ctx, pipe, w.deletes, false, "srem", w.rollKey())
		w.queue(ctx, pipe, w.puts, false, "sadd", w.rollKey())
	}
}

// queue adds commands that go on with the names of changes. It passes texts by pointer, which takes no allocation.
func (w *writer) queue(ctx context.Context, pipe goredis.Pipeliner, changes []change, withValues bool, head ...any) (commands []*goredis.Cmd) {
	for some := range slices.Chunk(changes, namesPerCommand) {
		start := len(w.arguments)
		w.arguments = append(w.arguments, head...)
		for i := range some {
			if w.arguments = append(w.arguments, &some[i].name); withValues {
				w.arguments = append(w.arguments, &some[i].value)
			}
		}
		commands = append(commands, pipe.Do(ctx, w.arguments[start:]...))
	}
	return commands
}

// leaveOutTakenKeys drops the changes to keys that hold something other than a row.
func (w *writer) leaveOutTakenKeys(ctx context.Context, tx *goredis.Tx) error {
	types, err := w.takenKeys(ctx, tx, slices.Concat(w.deletes, w.puts))
	if len(types) == 0 {
		return err
	}
	w.deletes = slices.DeleteFunc(w.deletes, func(c change) bool { return types[c.name] != "" })
	w.puts = slices.DeleteFunc(w.puts, func(c change) bool {
		found := types[c.name]
		if found != "" {
			w.refuse(c, fmt.Errorf("key %.200q holds a %s, which the sink does not overwrite; delete it, or choose another prefix", c.name, found))
		}
		return found != ""
	})
	return nil
}

// takenKeys returns the type of each key that is there and is no string.
func (w *writer) takenKeys(ctx context.Context, tx *goredis.Tx, changes []change) (map[string]string, error) {
	// MGET gives nothing for such a key, or for one that is absent. With the fence, a cluster objects to any other slot.
	pipe, unknown, next := tx.Pipeline(), changes[:0], 0
	w.arguments = w.arguments[:0]
	reads := w.queue(ctx, pipe, changes, false, "mget", w.fenceKey())
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	for _, read := range reads {
		values, err := read.Slice()
		if err != nil {
			return nil, err
		}
		for _, value := range values[1:] {
			if value == nil {
				unknown = append(unknown, changes[next])
			}
			next++
		}
	}
	counts := w.queue(ctx, pipe, unknown, false, "exists")
	if _, err := pipe.Exec(ctx); err != nil || !slices.ContainsFunc(counts, func(count *goredis.Cmd) bool { return count.Val() != int64(0) }) {
		return nil, err
	}
	asked, types := make([]*goredis.StatusCmd, len(unknown)), map[string]string{}
	for i, c := range unknown {
		asked[i] = pipe.Type(ctx, c.name)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	for i, c := range unknown {
		if found := asked[i].Val(); found != "none" && found != "string" {
			types[c.name] = found
		}
	}
	return types, nil
}
