package redis

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"

	"github.com/weir/weir/internal/tables"
	"github.com/weir/weir/plugin/spi"
)

// script is sent whole each time. It is small beside a delivery, and a server that has restarted needs no second try.
//
//go:embed sink.lua
var script string

// owner has the step's name, since two sinks of one job do not take over from each other.
func (w *writer) owner() string { return w.job + "/" + w.env.Owner() }

func (w *writer) rollKey() string  { return w.markersKey() + ":rows:" + w.owner() }
func (w *writer) fenceKey() string { return w.markersKey() + ":fence:" + w.owner() }

// claim finds this instance's marker, or makes it and takes over from the job's earlier instances.
func (w *writer) claim(ctx context.Context) error {
	w.marker, w.answered = w.env.Durable, w.env.Durable > 0
	// A user with no right to transactions is told so now.
	if err := w.do(ctx, "unwatch").Err(); err != nil {
		return w.explain(ctx, err)
	}
	if err := w.run(ctx, "claim"); err != nil {
		return err
	}
	w.warnOfEviction(ctx, w.env.Log, w.ttl > 0)
	return nil
}

// Look implements [spi.Looker].
func (w *writer) Look(ctx context.Context) error { return w.run(ctx, "check") }

func (w *writer) run(ctx context.Context, action string) error {
	answer, err := w.evaluate(ctx, w.scriptCall(action, 0))
	if err != nil {
		return err
	}
	return w.heed(answer)
}

func (w *writer) scriptCall(action string, sequence uint64) []any {
	c, keyed := []any{"eval", script, nil, w.markersKey(), w.rollKey(), w.fenceKey()}, w.layout.Naming != tables.Inserted
	if w.prefix == "" {
		c = append(c, w.hash)
	}
	c[2] = len(c) - 3
	return append(c, action, w.env.Instance, w.owner(), w.marker, sequence, !w.mayEmpty, keyed && !w.once, w.layout.NewestOnly)
}

// heed takes the marker from the script's answer, or says why this instance may not write.
func (w *writer) heed(answer []string) (err error) {
	where := fmt.Sprintf("%s in Redis at %s", w.place(), w.options.Addr)
	switch verdict, details := answer[0], answer[1:]; verdict {
	case "done":
		if len(details) > 0 {
			w.marker, err = strconv.ParseUint(details[0], 10, 64)
		}
		return err
	case "unclaimed":
		return fmt.Errorf("the marker of %s went before anything was written", where)
	case "type":
		err = fmt.Errorf("key %q in Redis at %s holds a %s, not a %s; delete it, or write elsewhere", details[0], w.options.Addr, details[1], details[2])
	case "superseded":
		err = fmt.Errorf("a later run of job %q, with other state, has taken over %s; give one of them another name, "+
			"or start with `--reset %s` to write the current rows again", w.job, where, w.env.Step)
	case "vanished":
		// A transaction that meets a loss still writes its rows.
		return spi.PartlyLost.WrapOwn(fmt.Errorf("%s has lost its rows: it was deleted or evicted", where))
	case "reverted":
		return spi.Reverted.WrapOwn(fmt.Errorf("%s has lost its latest rows, as after a restart or a failover", where))
	default:
		// The markers may also have been deleted or evicted alone.
		return spi.PartlyLost.Wrap(fmt.Errorf("%s has lost its rows and its marker, as after a restart or a flush", where))
	}
	return spi.Fatal(err)
}
