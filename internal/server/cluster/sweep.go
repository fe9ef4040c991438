package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/wait"
)

// Pin keeps every node from deleting the segments that a state has now, until release is called.
//
// It returns once the pin is in this node's record, and a sweeper reads the records after the commit that freed a segment.
// So either the sweeper sees the pin, or the reader sees a commit that does not name the segment.
func (c *Cluster) Pin(ctx context.Context, state string) (release func(), err error) {
	reader := rand.Text()
	c.Describe(func(self *Member) {
		reading := map[string]string{reader: state}
		maps.Copy(reading, self.Reading)
		self.Reading = reading
	})
	release = func() {
		c.Describe(func(self *Member) {
			self.Reading = maps.Clone(self.Reading)
			if delete(self.Reading, reader); len(self.Reading) == 0 {
				self.Reading = nil
			}
		})
	}
	err = c.retry(ctx, func(ctx context.Context) error {
		for view := c.View(); view.Members[c.options.Name].Reading[reader] == ""; view = c.View() {
			select {
			case <-view.Outdated:
			case <-ctx.Done():
				return errors.New("this node's record cannot be written")
			}
		}
		return nil
	})
	if err != nil {
		release()
	}
	return release, err
}

// sweeper deletes segments off the path of commits. What a node leaves undone, the job's next generation collects.
type sweeper struct {
	mu    sync.Mutex
	queue []doomed
}

// doomed is some segments that no commit names.
type doomed struct {
	state string
	names []string
	since time.Time
	// readers are those that may have begun before that. It is nil until the sweeper has looked.
	readers []string
}

func (w *sweeper) add(segments ...doomed) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue = append(w.queue, segments...)
}

func (w *sweeper) take() (all []doomed) {
	w.mu.Lock()
	defer w.mu.Unlock()
	all, w.queue = w.queue, nil
	return all
}

// held reports whether a reader may need the segments. Later readers cannot, so a stream of them holds nothing for long.
func (d *doomed) held(view View) bool {
	readers := []string{}
	for _, member := range view.Members {
		for reader, state := range member.Reading {
			if state == d.state && (d.readers == nil || slices.Contains(d.readers, reader)) {
				readers = append(readers, reader)
			}
		}
	}
	d.readers = readers
	return len(readers) > 0
}

// isPutting reports whether one of the segments is still on its way, and would outlast its deletion.
func (c *Cluster) isPutting(d doomed) bool {
	local := c.local.find(d.state)
	return local != nil && slices.ContainsFunc(d.names, local.isPending)
}

func (c *Cluster) sweep() {
	// The wait lets the actors of a generation that has ended finish their reads.
	const grace = 4 * beatEvery
	for ; c.ctx.Err() == nil; wait.For(c.ctx, beatEvery) {
		queue := c.sweeper.take()
		if len(queue) == 0 {
			continue
		}
		err := c.CatchUp(c.ctx)
		view := c.View()
		due := map[string][]string{}
		for _, d := range queue {
			if err == nil && !d.held(view) && time.Since(d.since) > grace && !c.isPutting(d) {
				due[d.state] = append(due[d.state], d.names...)
			} else {
				c.sweeper.add(d)
			}
		}
		for state, names := range due {
			c.announceDeleted(state, names)
		}
		for state, names := range due {
			if left := c.deleteSegments(state, names); len(left) > 0 {
				// They have been due, so no reader needs them.
				c.sweeper.add(doomed{state: state, names: left, readers: []string{}})
			}
		}
	}
}
