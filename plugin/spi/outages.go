package spi

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Outages is how a transform or a reducer reports on something outside the job that it needs, such as a database or a
// program. Any goroutine may call its methods.
type Outages interface {
	// Trouble shows an outage as the step's health in the job's status, and nil ends the outage.
	Trouble(err error)
	// Block says that records wait for the outside thing until unblock is called. A job that is stopped meanwhile does
	// not wait long for those records, and reads them again at its next start.
	Block() (unblock func())
}

// Outlast calls try until it succeeds, fails with a [Fatal] error, or ctx ends, and shows each other failure as an
// outage. If outages is nil, as in a test of a job, the first failure is returned.
func Outlast(ctx context.Context, outages Outages, try func() error) error {
	err := try()
	if err == nil || outages == nil {
		return err
	}
	waits := backoff.ExponentialBackOff{
		InitialInterval: 50 * time.Millisecond, RandomizationFactor: 0.25, Multiplier: 2, MaxInterval: 3 * time.Second,
	}
	for err != nil && !IsFatal(err) && ctx.Err() == nil {
		outages.Trouble(err)
		select {
		case <-time.After(waits.NextBackOff()):
			err = try()
		case <-ctx.Done():
		}
	}
	if err == nil {
		outages.Trouble(nil)
	}
	return err
}
