package weir

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/weir/weir/internal/typed"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// Source is a receiver of the records that produce gives to emit, as structs or as objects in a [record.Value]. They
// are spooled as JSON, like a socket's: after a clean stop the next run reads any that are left, and a crash may lose
// those since the last commit.
//
// produce returns nil when the input has ended, and must return when ctx ends. After an error it is called again,
// unless that is from [spi.Fatal]; a panic fails the job. emit may be called from several goroutines, and blocks
// while the job is behind. If emit returns an error, it has not taken the record.
func Source[T any](produce func(ctx context.Context, emit func(T) error) error) Step {
	return Step{Name: "source", Options: &source[T]{produce}}
}

// FromChannel is a [Source] of what is sent on a channel, until that is closed. A value that no record can hold, such
// as a string that is not UTF-8, fails the job.
func FromChannel[T any](values <-chan T) Step {
	if values == nil {
		return Source[T](nil)
	}
	return Source(func(ctx context.Context, emit func(T) error) error {
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case value, open := <-values:
				if !open {
					return nil
				}
				if err := emit(value); err != nil {
					return spi.Fatal(err)
				}
			}
		}
		return ctx.Err()
	})
}

// Values is a [Source] of these records, in each run.
func Values[T any](values ...T) Step {
	return Source(func(ctx context.Context, emit func(T) error) error {
		for _, value := range values {
			if err := cmp.Or(ctx.Err(), emit(value)); err != nil {
				return spi.Fatal(err)
			}
		}
		return nil
	})
}

type source[T any] struct {
	produce func(context.Context, func(T) error) error
}

// PlanReceiver implements [spi.Receiver].
func (s *source[T]) PlanReceiver(p *spi.Planner) (spi.ReceiverPlan, error) {
	codec, typeErr := typed.ForRecords[T](true)
	reading, err := spi.ReadOptions{Format: "json"}.Plan(p)
	if err == nil && codec.Row {
		reading.Fields = codec.Fields()
	}
	return spi.ReceiverPlan{
		Source: "a Go function", Reading: reading,
		Listen: func(ctx context.Context, _ *spi.ReceiverEnv, spool spi.Spool) error {
			return s.listen(ctx, spool, codec, p.Zone)
		},
	}, errors.Join(err, ownProblems(needFunction(s.produce == nil), typeErr))
}

func (s *source[T]) listen(ctx context.Context, spool spi.Spool, codec *typed.Codec[T], zone *time.Location) error {
	// What emit has taken is still spooled after a stop, unless the spool stays full.
	const patience = 10 * time.Second
	copying, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(patience, giveUp) })()
	producing, stop := context.WithCancel(ctx)
	defer stop()

	lines, copied := newLinePipe(), make(chan error, 1)
	go func() {
		copied <- spool.Copy(copying, "source", lines)
		lines.close()
		stop()
	}()
	spool.Up()
	err := s.call(producing, func(value T) error {
		whole, err := codec.Encode(&value)
		if err == nil && whole.Kind() != record.KindObject {
			err = errors.New("a record is an object, not " + whole.Kind().String())
		}
		if err != nil {
			return err
		}
		return lines.write(whole, zone)
	})
	lines.close()
	return cmp.Or(<-copied, err)
}

func (s *source[T]) call(ctx context.Context, emit func(T) error) (err error) {
	defer func() {
		// To call it again would repeat all that it gave before.
		if cause := recover(); cause != nil {
			err = spi.Fatal(panicked(cause))
		}
	}()
	return s.produce(ctx, emit)
}

// linePipe is a pipe with a buffer, so that the spool takes many records at a time and never waits for more.
type linePipe struct {
	changed *sync.Cond
	buffer  bytes.Buffer
	closed  bool
}

func newLinePipe() *linePipe { return &linePipe{changed: sync.NewCond(new(sync.Mutex))} }

func (p *linePipe) write(whole record.Value, zone *time.Location) error {
	p.changed.L.Lock()
	defer p.changed.L.Unlock()
	for p.buffer.Len() >= spi.ChunkBytes && !p.closed {
		p.changed.Wait()
	}
	if p.closed {
		return errors.New("the job takes no more records")
	}
	p.buffer.Write(append(whole.AppendJSON(p.buffer.AvailableBuffer(), zone), '\n'))
	p.changed.Broadcast()
	return nil
}

func (p *linePipe) Read(b []byte) (int, error) {
	p.changed.L.Lock()
	defer p.changed.L.Unlock()
	for p.buffer.Len() == 0 {
		if p.closed {
			return 0, io.EOF
		}
		p.changed.Wait()
	}
	p.changed.Broadcast()
	return p.buffer.Read(b)
}

func (p *linePipe) close() {
	p.changed.L.Lock()
	defer p.changed.L.Unlock()
	p.closed = true
	p.changed.Broadcast()
}
