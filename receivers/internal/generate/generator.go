// Package generate makes up the records of the `generate` receiver.
package generate

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"time"

	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// Options has the fields of the `generate` receiver, which documents them and converts to this type.
type Options struct {
	Kind  string
	Rate  *float64
	Count int
	Seed  int
	Bad   float64
}

// PlanReceiver implements [spi.Receiver].
func (g *Options) PlanReceiver(*spi.Planner) (spi.ReceiverPlan, error) {
	const slowest = 1e-5
	var problems error
	if !(g.Bad <= 1) {
		problems = spi.BadOption("bad", "%v is not a share from 0 to 1; one in a hundred is 0.01", g.Bad)
	}
	if rate := *g.Rate; rate != 0 && !(rate >= slowest && rate <= 1e9) {
		problems = errors.Join(problems, spi.BadOption("rate", "%v is not from 0.00001 to 1000000000; 0 means no limit", rate))
	}
	subject, reading := subjects[g.Kind], spi.BlockReading()
	reading.Fields = subject.fields
	open := func(_ context.Context, env *spi.ReceiverEnv) (spi.Reader, error) {
		if env.Mode != spi.Follow && g.Count == 0 {
			return nil, spi.Fatal(errors.New("a finite run needs an end; add one such as `count: 10000`"))
		}
		next, _ := binary.Varint(env.Positions[nextRecord])
		r := &generator{Options: g, subject: subject, next: next, first: next, began: time.Now(), paced: *g.Rate > 0}
		r.maker.Rand = rand.New(&r.source)
		if r.paced && env.Mode != spi.Follow {
			// A finite run does not wait: its records are the ones that would have come up to now.
			r.began = r.began.Add(-r.after(int64(g.Count)))
		}
		return r, nil
	}
	return spi.ReceiverPlan{Source: g.Kind, Reading: reading, Reach: spi.EveryNode, Open: open}, problems
}

const nextRecord = "next"

// generator makes each record from the seed and its number alone, apart from its time.
type generator struct {
	*Options
	subject subject
	// next is the number of the next record, and first is that of the one that was due when the reader began.
	next, first int64
	began       time.Time
	paced       bool

	source rand.PCG
	maker  maker
	block  record.Block
}

// after returns how long after the first record another is due.
func (g *generator) after(number int64) time.Duration {
	const century = 100 * 365 * 24 * float64(time.Hour)
	return time.Duration(math.Min(float64(number-g.first) / *g.Rate * float64(time.Second), century))
}

func (g *generator) ended() bool { return g.Count > 0 && g.next >= int64(g.Count) }

func (g *generator) Read(_ context.Context, chunk *spi.Chunk) error {
	if g.ended() {
		return io.EOF
	}
	now := time.Now()
	elapsed := now.Sub(g.began)
	chunk.Source, chunk.Line = g.Kind, g.next+1
	g.block.Reset(g.subject.fields)
	g.maker.text = g.maker.text[:0]
	// A broken record ends the chunk, so that a row's place in it gives its number.
	for g.block.Len < 4*record.BlockRows && !g.ended() && len(chunk.Refused) == 0 {
		at := now.UnixNano()
		if g.paced {
			due := g.after(g.next)
			if due > elapsed {
				break
			}
			at += int64(due - elapsed)
		}
		g.next++
		g.source.Seed(mix(uint64(g.Seed)+1)^mix(uint64(g.next)), mix(uint64(g.next)))
		row := g.subject.make(&g.maker, g.next, record.Time(at-at%int64(time.Millisecond)))
		if g.maker.Float64() >= g.Bad {
			g.block.Append(row...)
			continue
		}
		one := record.Block{}
		one.Reset(g.subject.fields)
		one.Append(row...)
		text := one.Record(0).AppendJSON(nil, time.UTC)
		chunk.Refused = []spi.Refused{{Line: g.next, Bytes: text[:len(text)/2], Reason: "the record was broken on purpose, as `bad` asks"}}
	}
	if g.next < chunk.Line {
		return spi.ErrCaughtUp
	}
	if g.block.Len > 0 {
		chunk.Data = record.AppendBlock(chunk.Data, &g.block)
	}
	chunk.Positions = []spi.Position{{Split: nextRecord, Value: binary.AppendVarint(nil, g.next)}}
	return nil
}

// mix keeps neighbouring seeds from starting alike.
func mix(n uint64) uint64 {
	n *= 0x9e3779b97f4a7c15
	return (n ^ n>>32) * 0xd6e8feb86659fd93
}

func (g *generator) Wait(ctx context.Context) {
	const gather = 10 * time.Millisecond
	wait.For(ctx, max(gather, time.Until(g.began.Add(g.after(g.next)))))
}

func (*generator) Close() error { return nil }
