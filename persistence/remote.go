package persistence

import (
	"context"
	"sync"
)

// Remote is a [Store] on other machines, of whose segments this machine keeps copies.
//
// Each machine puts its own segments, so a Commit cannot make them durable. Whoever puts a segment through a ledger must
// use [Ledger.AfterPuts] or [Ledger.AwaitPuts] before naming the segment to another machine.
type Remote interface {
	Store
	// StartPut is Put, but waits only while too many bytes are on their way. This machine can read the segment at once.
	// wait returns nil once the segment is durable. The put fails if ctx ends first.
	StartPut(ctx context.Context, name string, data []byte) (wait func() error)
	// Refetch is Get for a segment whose copy on this machine is damaged. It replaces that copy.
	Refetch(name string, buffer []byte) ([]byte, error)
}

// puts follows a ledger's puts to a [Remote]. They run side by side, and form a queue with the calls that wait for them.
//
// The first failure is final. Every later call gets it, so no commit can name the segment that is missing.
type puts struct {
	mu sync.Mutex
	// last is closed when everything in the queue is done. It is nil, as is ctx, before the first put.
	last    chan struct{}
	ctx     context.Context
	cancel  context.CancelFunc
	failure error
}

func (p *puts) start(remote Remote, name string, data []byte) error {
	p.mu.Lock()
	if p.ctx == nil {
		p.ctx, p.cancel = context.WithCancel(context.Background())
	}
	failure := p.failure
	p.mu.Unlock()
	if failure != nil {
		return failure
	}
	wait := remote.StartPut(p.ctx, name, data)
	before, done := p.enqueue()
	go func() {
		defer close(done)
		if err := wait(); err != nil {
			p.fail(err)
		}
		awaitTurn(before)
	}()
	return nil
}

func (p *puts) enqueue() (before, done chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before = p.last
	p.last = make(chan struct{})
	return before, p.last
}

func awaitTurn(before chan struct{}) {
	if before != nil {
		<-before
	}
}

func (p *puts) fail(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failure == nil {
		p.failure = err
	}
	p.cancel()
}

func (p *puts) state() (last chan struct{}, failure error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.last, p.failure
}

// AwaitPuts returns once a [Remote] has made every segment put so far durable, or a put has failed. With any other store
// it returns nil at once, and Commit makes them durable.
func (l *Ledger) AwaitPuts() error {
	last, _ := l.puts.state()
	awaitTurn(last)
	_, failure := l.puts.state()
	return failure
}

// AfterPuts calls then with what [Ledger.AwaitPuts] would return, and does not wait for that. The calls that one
// goroutine asks for are made in order. then must not use the ledger.
func (l *Ledger) AfterPuts(then func(error)) {
	if last, _ := l.puts.state(); isDone(last) {
		_, failure := l.puts.state()
		then(failure)
		return
	}
	before, done := l.puts.enqueue()
	go func() {
		defer close(done)
		awaitTurn(before)
		_, failure := l.puts.state()
		then(failure)
	}()
}

func isDone(step chan struct{}) bool {
	select {
	case <-step:
		return true
	default:
		return step == nil
	}
}

// AbandonPuts fails the puts that are under way, for a ledger that will commit no more.
func (l *Ledger) AbandonPuts() {
	l.puts.mu.Lock()
	defer l.puts.mu.Unlock()
	if l.puts.cancel != nil {
		l.puts.cancel()
	}
}
