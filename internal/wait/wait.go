// Package wait has the pauses between tries, which a context can cut short.
package wait

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// For pauses until d has passed or ctx ends. It reports whether ctx goes on.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// NewBackOff returns the growing pauses with which the engine tries something again during an outage.
func NewBackOff() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval:     50 * time.Millisecond,
		RandomizationFactor: 0.25,
		Multiplier:          2,
		MaxInterval:         3 * time.Second,
	}
}
