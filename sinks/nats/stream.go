package nats

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/plugin/spi"
)

const (
	// longestRun is the most that an atomic batch has by default.
	longestRun = 1000
	// headerRoom is more than our headers take, but for the instance.
	headerRoom = 256
	// errRacing is what a replicated stream answers in place of a wrong last sequence while another write is under way.
	errRacing jetstream.ErrorCode = 10164
	// errWrongLastID is the answer to a message that does not follow the one that it names.
	errWrongLastID jetstream.ErrorCode = 10070
)

// streamWriter publishes each row once, in order.
//
// Every message says which row it is, so the last of ours in the stream says where to go on. Messages go out in runs,
// without waiting, and the first of a run is stored only if the subject has had nothing since we looked. Whatever else
// writes, a stale writer of ours included, what is stored of a run must be a prefix of it:
//
//   - On a lone server the run is a chain, in which each message is stored only directly after the one whose id it names.
//     Expected sequences would not do: once another publisher has taken a number, a later message of ours would find
//     the one that it expects, and leave a gap.
//   - A cluster checks those ids only after it has replicated the message, and a mismatch there halts the stream. So
//     the run is an atomic batch if the stream allows them, and otherwise one message.
type streamWriter struct {
	*plainWriter
	env    *spi.SinkEnv
	js     jetstream.JetStream
	stream jetstream.Stream
	name   string
	note   note
	// saved is when the note was last committed, and looked when the stream was last checked.
	saved, looked time.Time
	closed        <-chan nats.Status

	// last is our last row in the stream, which has it at sequence lastAt, as of the subject's message of sequence head.
	last         position
	lastAt, head uint64
	// run is how long the next one may be, up to longest. It shrinks when one fails, as chains do among other publishers.
	run, longest int
	atomic       bool
	acks         []jetstream.PubAckFuture
}

func (w *streamWriter) Write(ctx context.Context, d *spi.Delivery) (spi.Receipt, error) {
	defer w.conn.CutOn(ctx)()
	if len(d.Blocks) > 0 && time.Since(w.looked) >= checkEvery {
		if err := w.Look(ctx); err != nil {
			return spi.Receipt{}, err
		}
	}
	messages, refused := w.encoder.encode(d)
	for {
		written, _ := slices.BinarySearchFunc(messages, w.last, func(m message, last position) int {
			return cmp.Or(position{d.Sequence, m.place}.compare(last), -1)
		})
		if messages = messages[written:]; len(messages) == 0 {
			break
		}
		run, publish := messages[:min(len(messages), w.run)], w.publishChain
		if w.atomic && len(run) > 1 {
			publish = w.publishBatch
		}
		err := publish(ctx, d.Sequence, run)
		if err == nil {
			w.run = min(2*w.run, w.longest)
		} else if isOvertaken(err) || errors.Is(err, errBatchRefused) {
			err = w.catchUp(ctx)
		}
		if err != nil {
			return spi.Receipt{}, w.conn.Explain("publishing to stream "+w.name, err)
		}
	}
	if err := w.remember(ctx, d); err != nil {
		return spi.Receipt{}, err
	}
	return spi.Receipt{Durable: d.Sequence, Refused: refused}, nil
}

// catchUp finds our place after a run was turned away, which is also how a stream that was made anew answers.
func (w *streamWriter) catchUp(ctx context.Context) error {
	if err := w.look(ctx); err != nil {
		return err
	}
	return w.locate(ctx)
}

func isOvertaken(err error) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains([]jetstream.ErrorCode{jetstream.JSErrCodeStreamWrongLastSequence, errRacing, errWrongLastID}, refusal.ErrorCode)
}

// message returns the i'th of a run.
func (w *streamWriter) message(sequence uint64, run []message, i int) *nats.Msg {
	header := nats.Header{positionHeader: {position{sequence, run[i].place}.spell(w.env.Instance)}}
	if i == 0 {
		header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(w.head, 10))
	}
	return &nats.Msg{Subject: w.subject, Header: header, Data: run[i].body}
}

// publishChain returns the error of the first message that was not stored.
func (w *streamWriter) publishChain(ctx context.Context, sequence uint64, run []message) error {
	// Ids are new in each chain, so that the server never takes a message for a repeat.
	chain, before := rand.Text()[:16]+"-", ""
	w.acks = w.acks[:0]
	for i := range run {
		m, id := w.message(sequence, run, i), chain+strconv.Itoa(i)
		if m.Header.Set(jetstream.MsgIDHeader, id); i > 0 {
			m.Header.Set(jetstream.ExpectedLastMsgIDHeader, before)
		}
		ack, err := w.js.PublishMsgAsync(m)
		if err != nil {
			return err
		}
		w.acks, before = append(w.acks, ack), id
	}
	for i, ack := range w.acks {
		if err := w.await(ctx, ack, position{sequence, run[i].place}); err != nil {
			w.run = max(1, i)
			return err
		}
	}
	return nil
}

// errBatchRefused asks for a shorter run. A server does not always say why it gave up a batch, but one message alone
// gets its reason.
var errBatchRefused = errors.New("the batch was refused")

// publishBatch has all of a run stored, or none.
func (w *streamWriter) publishBatch(ctx context.Context, sequence uint64, run []message) error {
	batch := rand.Text()[:16]
	var m *nats.Msg
	for i := range run {
		m = w.message(sequence, run, i)
		m.Header.Set("Nats-Batch-Id", batch)
		m.Header.Set("Nats-Batch-Sequence", strconv.Itoa(i+1))
		if i == len(run)-1 {
			m.Header.Set("Nats-Batch-Commit", "1")
		} else if err := w.conn.PublishMsg(m); err != nil {
			return err
		}
	}
	ack, err := w.js.PublishMsgAsync(m)
	if err == nil {
		err = w.await(ctx, ack, position{sequence, run[len(run)-1].place})
	}
	if _, refused := errors.AsType[*jetstream.APIError](err); refused {
		w.run = len(run) / 2
		return errBatchRefused
	}
	return err
}

func (w *streamWriter) await(ctx context.Context, ack jetstream.PubAckFuture, row position) error {
	select {
	case stored := <-ack.Ok():
		if stored.Stream != w.name {
			return spi.Fatal(fmt.Errorf("subject %s now goes to stream %s", w.subject, stored.Stream))
		}
		w.last, w.lastAt, w.head, w.note.Passed = row, stored.Sequence, stored.Sequence, stored.Sequence
		return nil
	case err := <-ack.Err():
		return err
	case <-w.closed:
		return nats.ErrConnectionClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}
