package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/wait"
)

// keptOutput is how many of its last messages are kept of a job that runs without end.
const keptOutput = 256

// Output is the standard output of one run of a job, which any node can follow. It implements [spi.KeptOutput].
type Output struct {
	cluster *Cluster
	ctx     context.Context
	// prefix starts the subject of each of its messages.
	prefix  string
	endless bool

	mu sync.Mutex
	// next has the writer and the number of the next message.
	next outputPart
	// trimAt is the number at which old messages are next deleted.
	trimAt uint64
}

// Output returns the output of a run. Of an endless run, only the last messages are kept.
func (c *Cluster) Output(ctx context.Context, state, run string, endless bool) *Output {
	next := outputPart{writer: rand.Text()}
	return &Output{cluster: c, ctx: ctx, prefix: outputPrefix(state, run), endless: endless, next: next}
}

func outputPrefix(state, run string) string { return outputSubject + state + "." + run + "." }

// Name implements [spi.KeptOutput].
func (o *Output) Name() string { return o.prefix }

// Last implements [spi.KeptOutput].
func (o *Output) Last(instance string) (uint64, error) {
	message, err := o.cluster.outputFromLeader(o.ctx, server.JSApiMsgGetRequest{LastFor: o.prefix + deliveryEnds(instance)})
	if message == nil {
		return 0, err
	}
	return parsePart(strings.TrimPrefix(message.Subject, o.prefix)).sequence, nil
}

func (o *Output) Write(text []byte) (int, error) {
	if err := o.WriteDelivery("", 0, text); err != nil {
		return 0, err
	}
	return len(text), nil
}

// WriteDelivery implements [spi.KeptOutput].
func (o *Output) WriteDelivery(instance string, sequence uint64, text []byte) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	c := o.cluster
	// The oldest go first, so that a failure here leaves no write behind that its sink will repeat.
	if o.endless && o.next.number >= o.trimAt {
		if err := c.purge(o.ctx, dataStream, o.prefix+">", keptOutput); err != nil {
			return err
		}
		o.trimAt = o.next.number + keptOutput/4
	}
	parts := slices.Collect(slices.Chunk(text, c.partBytes()))
	for i, data := range parts {
		part := o.next
		part.sink, part.sequence = instance, sequence
		part.first, part.last = i == 0, i == len(parts)-1
		// Without an id, a try whose answer was lost would be stored again.
		if err := c.putData(o.ctx, o.prefix+part.subject(), data, jetstream.WithMsgID(rand.Text())); err != nil {
			// The message may yet be stored, so its number cannot be used again, nor be left out.
			o.next, o.trimAt = outputPart{writer: rand.Text()}, 0
			return err
		}
		o.next.number++
	}
	return nil
}

// EraseOutput deletes the output of a run.
func (c *Cluster) EraseOutput(ctx context.Context, state, run string) error {
	return c.purge(ctx, dataStream, outputPrefix(state, run)+">", 0)
}

// FollowOutput gives take each whole write of a run's output, until there is no more and ended has said so.
func (c *Cluster) FollowOutput(
	ctx context.Context, state, run string, take func(control.Output) error, ended func() bool,
) error {
	prefix, writes := outputPrefix(state, run), newAssembler()
	for position := uint64(0); ctx.Err() == nil; {
		last := ended()
		message, err := c.outputFromLeader(ctx, server.JSApiMsgGetRequest{Seq: position + 1, NextFor: prefix + ">"})
		switch {
		case err != nil:
			return err
		case message != nil:
			position = message.Sequence
			output, whole := writes.add(parsePart(strings.TrimPrefix(message.Subject, prefix)), position, message.Data)
			if !whole {
				continue
			}
			if err := take(output); err != nil {
				return err
			}
		case last:
			return nil
		default:
			wait.For(ctx, 100*time.Millisecond)
		}
	}
	return ctx.Err()
}

// outputFromLeader returns a message of the data stream, or nil if there is none. The client library would ask any copy
// of a stream that allows it, and one that is behind would end the output early.
func (c *Cluster) outputFromLeader(ctx context.Context, wanted server.JSApiMsgGetRequest) (*server.StoredMsg, error) {
	request, _ := json.Marshal(wanted) // it has only text and numbers
	var message *server.StoredMsg
	err := c.retry(ctx, func(ctx context.Context) error {
		reply, err := c.conn.RequestWithContext(ctx, fmt.Sprintf(server.JSApiMsgGetT, dataStream), request)
		if err != nil {
			return err
		}
		var answer server.JSApiMsgGetResponse
		if err := json.Unmarshal(reply.Data, &answer); err != nil {
			return err
		}
		message = answer.Message
		if message != nil || server.IsNatsErr(answer.Error, server.JSNoMessageFoundErr) {
			return nil
		}
		return errors.New(answer.Error.Error())
	})
	return message, err
}
