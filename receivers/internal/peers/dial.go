package peers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/plugin/spi"
)

const (
	dialTimeout  = 5 * time.Second
	longestPause = 2 * time.Second
	// finitePatience is how long a finite run tries a peer that does not work.
	finitePatience = 3 * time.Second
)

var errClosed = errors.New("it closed the connection")

// Connect makes one connection.
func (at Endpoint) Connect(ctx context.Context) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout, KeepAliveConfig: keepAlive}
	return dialer.DialContext(ctx, at.Network, at.Address)
}

// Dial runs a protocol with each endpoint, and connects again whenever it ends. Those that are down show in the job's
// status, until their protocol calls [Peer.Up], and stop no others.
//
// In a finite run, an endpoint is done when its protocol returns nil. One that stays down fails the run, once the
// others are done.
func (in *Inbox) Dial(ctx context.Context, endpoints []Endpoint, protocol func(*Peer) error) error {
	// What the others gave to a run that keeps nothing would be lost with it.
	if in.Env.Mode == spi.Once && len(endpoints) > 1 {
		for _, at := range endpoints {
			if err := in.redial(ctx, at, func(error) {}, func(*Peer) error { return nil }); err != nil {
				return spi.Fatal(err)
			}
		}
	}
	in.Spool.Up()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var mu sync.Mutex
	var peers sync.WaitGroup
	outages, failures := make([]error, len(endpoints)), make([]error, len(endpoints))
	for i, at := range endpoints {
		report := func(err error) {
			mu.Lock()
			defer mu.Unlock()
			if err != nil || outages[i] != nil {
				outages[i] = err
				in.Env.Trouble(errors.Join(outages...))
			}
		}
		peers.Go(func() {
			if failures[i] = in.redial(ctx, at, report, protocol); spi.IsFatal(failures[i]) {
				fail(failures[i])
			}
		})
	}
	peers.Wait()
	if err := errors.Join(failures...); err != nil && ctx.Err() == nil {
		return spi.Fatal(err)
	}
	return context.Cause(ctx)
}

func (in *Inbox) redial(ctx context.Context, at Endpoint, report func(error), protocol func(*Peer) error) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = retryPause, longestPause
	finite := in.Env.Mode != spi.Follow
	var downSince time.Time
	for {
		conn, err := at.Connect(ctx)
		if err != nil {
			err = fmt.Errorf("cannot connect: %w", err)
		} else {
			began := time.Now()
			err = in.Talk(ctx, conn, at.Address, func(p *Peer) error {
				p.up = func() { report(nil) }
				// A peer that greets and then always fails has not come back.
				defer func() {
					if p.messages > 0 || !finite && time.Since(began) > longestPause {
						pauses.Reset()
						downSince = time.Time{}
					}
				}()
				return protocol(p)
			})
		}
		switch {
		case spi.IsFatal(err), err == nil && finite:
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil:
			err = errClosed
		}
		if downSince.IsZero() {
			downSince = time.Now()
		}
		if err = fmt.Errorf("%s: %w", at.Address, err); finite && time.Since(downSince) > finitePatience {
			return err
		}
		report(err)
		wait.For(ctx, pauses.NextBackOff())
	}
}
