package cluster

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/persistence"
)

// Record is a small value that changes by compare-and-set. One that is missing or deleted has no Value.
type Record struct {
	Value []byte
	// Revision is higher after every write, and 0 if there has been none.
	Revision uint64
}

// ErrChanged means that a record is no longer at the revision that a write expected.
var ErrChanged = errors.New("another node has changed it meanwhile")

// Read returns a record as it is now. A key is a NATS subject's tail.
func (c *Cluster) Read(ctx context.Context, key string) (Record, error) {
	return c.read(ctx, recordSubject+key)
}

func (c *Cluster) read(ctx context.Context, subject string) (record Record, err error) {
	err = c.retry(ctx, func(ctx context.Context) error {
		record, err = c.readOnce(ctx, subject)
		return err
	})
	return record, err
}

func (c *Cluster) readOnce(ctx context.Context, subject string) (Record, error) {
	message, err := c.stream(controlStream).GetLastMsgForSubject(ctx, subject)
	switch {
	case errors.Is(err, jetstream.ErrMsgNotFound):
		return Record{}, nil
	case err != nil:
		return Record{}, err
	}
	return Record{message.Data, message.Sequence}, nil
}

// Write sets a record to a value's JSON, or deletes it for nil, if it is still at a revision. It returns the new one.
// This node's view holds the write when it returns, and the others are told to look.
func (c *Cluster) Write(ctx context.Context, key string, value any, revision uint64) (uint64, error) {
	var data []byte
	if value != nil {
		var err error
		if data, err = json.Marshal(value); err != nil {
			return 0, err
		}
	}
	revision, err := c.write(ctx, recordSubject+key, data, revision)
	if err == nil {
		c.membership.learn(key, Record{data, revision})
		_ = c.conn.Publish(nudgeSubject, nil) // the next heartbeat would find it too
	}
	return revision, err
}

func (c *Cluster) write(ctx context.Context, subject string, data []byte, revision uint64) (written uint64, err error) {
	err = c.retry(ctx, func(ctx context.Context) error {
		written, err = c.writeOnce(ctx, subject, data, revision)
		return err
	})
	return written, err
}

// writeOnce may be repeated: a try whose answer was lost is known by its value, so rivals must never write the same.
func (c *Cluster) writeOnce(ctx context.Context, subject string, data []byte, revision uint64) (uint64, error) {
	const wrongSequenceInRace = 10164
	ack, err := c.js.PublishMsg(ctx, &nats.Msg{Subject: subject, Data: data}, jetstream.WithExpectLastSequencePerSubject(revision), jetstream.WithRetryAttempts(0))
	if err == nil {
		return ack.Sequence, nil
	}
	var refusal *jetstream.APIError
	if !errors.As(err, &refusal) || refusal.ErrorCode != jetstream.JSErrCodeStreamWrongLastSequence && refusal.ErrorCode != wrongSequenceInRace {
		return 0, err
	}
	switch current, readErr := c.readOnce(ctx, subject); {
	case readErr != nil:
		return 0, readErr
	case current.Revision <= revision: // a write is still on its way
		return 0, err
	case bytes.Equal(current.Value, data):
		return current.Revision, nil
	}
	return 0, settled{ErrChanged}
}

// ScrubRecords has JetStream drop the records' earlier values from its files, which otherwise takes it up to an hour.
// JetStream compacts a file only once it has begun the next, and a replica's log once that has 8 MiB, so this writes
// enough padding for both.
func (c *Cluster) ScrubRecords(ctx context.Context) error {
	const subject, enough = headSubject + "padding", 9 << 20
	padding := make([]byte, c.partBytes())
	_, _ = rand.Read(padding) // it never fails, and the log would compress zeros
	for written := 0; written < enough; written += len(padding) {
		if err := c.putData(ctx, subject, padding); err != nil {
			return err
		}
	}
	return c.purge(ctx, controlStream, subject, 0)
}

// Serve answers other nodes' calls of a method, each in its own goroutine. Both sides are JSON.
func Serve[In, Out any](c *Cluster, method string, answer func(In) Out) error {
	_, err := c.conn.Subscribe(nodeSubject+c.incarnation+"."+method, func(message *nats.Msg) {
		go func() {
			var in In
			if json.Unmarshal(message.Data, &in) == nil {
				reply, _ := json.Marshal(answer(in))
				if errors.Is(message.Respond(reply), nats.ErrMaxPayload) {
					_ = message.Respond(nil) // the caller has its own deadline
				}
			}
		}()
	})
	return err
}

// Call asks one incarnation of a node.
func Call[Out any](ctx context.Context, c *Cluster, to Member, method string, in any) (out Out, err error) {
	request, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	reply, err := c.conn.RequestWithContext(ctx, nodeSubject+to.Incarnation+"."+method, request)
	if err != nil {
		return out, fmt.Errorf("%w: node %s: %w", persistence.ErrUnavailable, to.Name, err)
	}
	if len(reply.Data) == 0 {
		return out, fmt.Errorf("the answer of node %s: %w", to.Name, nats.ErrMaxPayload)
	}
	return out, json.Unmarshal(reply.Data, &out)
}
