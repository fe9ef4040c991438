package status

import (
	"context"
	"time"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/plugin/spi"
)

// blockingAfter is how long records must have waited for a step before its health says so.
const blockingAfter = time.Second

// stepCopy is one actor's copy of a transform, reducer or receiver. It implements [spi.Outages]. A step is down, or
// blocking, while any of its copies is.
type stepCopy struct {
	tracker *Tracker
	step    *job.Step
	// The tracker's mutex guards these.
	down     bool
	blocking int
}

// Outages returns where one copy of a step reports until ctx ends.
func (t *Tracker) Outages(ctx context.Context, step *job.Step) spi.Outages {
	c := &stepCopy{tracker: t, step: step}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.copies[c] = true
	context.AfterFunc(ctx, c.retire)
	return c
}

// Trouble implements [spi.Outages].
func (c *stepCopy) Trouble(err error) {
	t := c.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.copies[c] {
		return
	}
	c.down = err != nil
	anyDown, _ := t.combineCopies(c.step)
	if err != nil || !anyDown {
		t.setHealth(c.step, err)
	}
	// The plan alone does not show that the step depends on something outside the job.
	t.status.Steps[c.step.Index].Outside = true
}

// Block implements [spi.Outages].
func (c *stepCopy) Block() (unblock func()) {
	timer := time.AfterFunc(blockingAfter, func() { c.addBlocking(1) })
	return func() {
		if !timer.Stop() {
			c.addBlocking(-1)
		}
	}
}

func (c *stepCopy) addBlocking(n int) {
	c.tracker.mu.Lock()
	defer c.tracker.mu.Unlock()
	c.blocking += n
	c.tracker.showCopies(c.step)
}

// retire takes back what the copy has reported. The next generation's copy finds out for itself.
func (c *stepCopy) retire() {
	c.tracker.mu.Lock()
	defer c.tracker.mu.Unlock()
	delete(c.tracker.copies, c)
	c.tracker.showCopies(c.step)
}

func (t *Tracker) combineCopies(step *job.Step) (down, blocking bool) {
	for c := range t.copies {
		if c.step == step {
			down = down || c.down
			blocking = blocking || c.blocking > 0
		}
	}
	return down, blocking
}

func (t *Tracker) showCopies(step *job.Step) {
	down, blocking := t.combineCopies(step)
	health := &t.status.Steps[step.Index].Health
	health.Blocking = blocking
	if !down {
		health.DownSince = time.Time{}
	}
}

// BlockingStep names a step for which records wait on some node, and says whether it is down or only slow to answer.
// It prefers a step that is down.
func (t *Tracker) BlockingStep() (name string, down bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	consider := func(index int, health Health) {
		if !health.Blocking || down {
			return
		}
		name = t.status.Steps[index].Step
		down = health.isDown()
		if down {
			name += " (" + health.LastError + ")"
		}
	}
	for index, step := range t.status.Steps {
		consider(index, step.Health)
	}
	for _, reported := range t.elsewhere {
		for index, there := range reported {
			consider(index, there.Health)
		}
	}
	return name, down
}
