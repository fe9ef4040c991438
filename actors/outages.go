package actors

import (
	"context"
	"sync"
	"time"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/plugin"
)

// blockingAfter is how long records must have waited for a step before its health says so.
const blockingAfter = time.Second

// stepOutages gathers what the copies of transforms and reducers on one node report. A step is down, or blocking, while
// any of its copies is.
type stepOutages struct {
	mu     sync.Mutex
	copies map[*stepCopy]bool
}

// stepCopy is one actor's copy of a step. It implements [plugin.Outages].
type stepCopy struct {
	host *host
	step *job.Step
	// These are guarded by the mutex of the host's stepOutages.
	down     bool
	blocking int
}

// outagesOf returns where one copy of a step reports for as long as the generation lasts.
func (g *generation) outagesOf(step *job.Step) plugin.Outages {
	if g.job.config.Stepped {
		return nil
	}
	all, c := &g.job.outages, &stepCopy{host: g.job, step: step}
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.copies == nil {
		all.copies = map[*stepCopy]bool{}
	}
	all.copies[c] = true
	context.AfterFunc(g.ctx, c.retire)
	return c
}

// combined returns the state of all the live copies of the step. The caller holds the mutex.
func (c *stepCopy) combined() (down, blocking bool) {
	for other := range c.host.outages.copies {
		if other.step == c.step {
			down = down || other.down
			blocking = blocking || other.blocking > 0
		}
	}
	return down, blocking
}

// Trouble implements [plugin.Outages].
func (c *stepCopy) Trouble(err error) {
	all := &c.host.outages
	all.mu.Lock()
	defer all.mu.Unlock()
	if !all.copies[c] {
		return
	}
	c.down = err != nil
	if down, _ := c.combined(); err != nil || !down {
		c.host.board.setHealth(c.step, err)
	}
	c.host.board.markOutside(c.step)
}

// Block implements [plugin.Outages].
func (c *stepCopy) Block() (unblock func()) {
	timer := time.AfterFunc(blockingAfter, func() { c.addBlocking(1) })
	return func() {
		if !timer.Stop() {
			c.addBlocking(-1)
		}
	}
}

func (c *stepCopy) addBlocking(n int) {
	c.host.outages.mu.Lock()
	defer c.host.outages.mu.Unlock()
	c.blocking += n
	c.post()
}

// retire takes back what the copy has reported. The next generation's copy finds out for itself.
func (c *stepCopy) retire() {
	c.host.outages.mu.Lock()
	defer c.host.outages.mu.Unlock()
	delete(c.host.outages.copies, c)
	c.post()
}

func (c *stepCopy) post() {
	down, blocking := c.combined()
	b := c.host.board
	b.mu.Lock()
	defer b.mu.Unlock()
	health := &b.status.Steps[c.step.Index].Health
	health.Blocking = blocking
	if !down {
		health.DownSince = time.Time{}
	}
}

// markOutside says that a step reports its health, which the plan alone does not show.
func (b *board) markOutside(step *job.Step) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.status.Steps[step.Index].Outside = true
}

// blockingStep names a step for which records wait on some node, and says whether it is down or only slow to answer.
// It prefers a step that is down.
func (b *board) blockingStep() (name string, down bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	consider := func(index int, health Health) {
		if health.Blocking && !down {
			down = !health.DownSince.IsZero()
			name = b.status.Steps[index].Step
			if down {
				name += " (" + health.LastError + ")"
			}
		}
	}
	for index, step := range b.status.Steps {
		consider(index, step.Health)
	}
	for _, reported := range b.elsewhere {
		for index, there := range reported {
			consider(index, there.Health)
		}
	}
	return name, down
}
