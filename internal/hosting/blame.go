package hosting

import (
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/plugin/spi"
)

// tryFunc makes one call to the plugin for the records in [from, to), and acts on the reply only if the reply is good.
// It may send fewer records, and returns the end of the range that it sent.
type tryFunc func(from, to int) (end int, err error)

// each takes n records through the plugin.
//
// After a crash the plugin is restarted, and the calls shrink until a single record has crashed the plugin twice. That
// record is passed to blame, provided that the plugin can answer a call with no records. Any other failure is an
// outage, which is retried.
func (s *supervisor) each(n int, try tryFunc, blame func(index int, reason error)) error {
	if s.outages != nil {
		unblock := s.outages.Block()
		defer unblock()
	}
	w := walk{supervisor: s, n: n, try: try, blame: blame, crashedAlone: -1}
	for w.from < n {
		if err := spi.Outlast(s.ctx, s.outages, w.advance); err != nil {
			return err
		}
	}
	return nil
}

// walk is how far [supervisor.each] has come.
type walk struct {
	*supervisor
	n     int
	try   tryFunc
	blame func(index int, reason error)
	// from is the first record that is left.
	from int
	// suspectsEnd is the end of the last call that crashed. Calls do not grow again before they reach it.
	suspectsEnd int
	// crashedAlone is the last record that was alone in a call that crashed, or -1.
	crashedAlone int
	// hung says that a hang is shown as an outage, which the plugin's next answer ends.
	hung bool
}

// advance gets at least one record through the plugin, or blames one record.
func (w *walk) advance() error {
	const narrowing = 16
	for {
		started := time.Now()
		end, err := w.try(w.from, min(w.n, w.from+w.size))
		if err == nil {
			w.pace(end, time.Since(started))
			w.passTo(end)
			return nil
		}
		w.stop()
		crash, crashed := errors.AsType[*protocol.Crash](err)
		// A sink that hangs is more likely to be waiting for its destination than to be choking on a row.
		if !crashed || crash.Hung && w.step.Kind == spi.KindSink {
			w.size = max(1, w.size/narrowing)
			return err
		}
		w.report(crash)
		switch {
		case end-w.from > 1:
			w.size = max(1, (end-w.from)/narrowing)
			w.suspectsEnd = end
		case w.crashedAlone != w.from:
			w.size = 1
			w.crashedAlone = w.from
		default:
			if _, err := w.try(w.from, w.from); err != nil {
				w.stop()
				w.crashedAlone = -1 // the record has two more chances once the plugin works
				return fmt.Errorf("the plugin fails even with no records: %w", blameless(err))
			}
			w.blame(w.from, crash)
			w.suspectsEnd = 0
			w.passTo(end)
			return nil
		}
	}
}

// pace fits the size of calls to how long the last call took.
func (w *walk) pace(end int, took time.Duration) {
	const largestSize = 1 << 22
	if w.timeout > 0 && took > w.timeout/2 {
		w.size = max(1, w.size/2)
	} else if end >= w.suspectsEnd && end-w.from == w.size && (w.timeout == 0 || took < w.timeout/16) {
		w.size = min(8*w.size, largestSize)
	}
}

func (w *walk) passTo(end int) {
	w.from = end
	if w.hung {
		w.hung = false
		w.outages.Trouble(nil)
	}
}

func (w *walk) report(crash *protocol.Crash) {
	if crash.Hung && w.outages != nil {
		w.hung = true
		w.outages.Trouble(crash)
	}
	if time.Since(w.warned) > 10*time.Second {
		w.warned = time.Now()
		w.log.Warn("starting the plugin again", "cause", crash.Cause)
	}
}
