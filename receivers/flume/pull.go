package flume

import (
	"bufio"
	"context"
	"crypto/md5"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/internal/peers"
)

// sparkProtocol is what the agent reads our calls by.
const sparkProtocol = `{"protocol":"SparkFlumeProtocol","namespace":"org.apache.spark.streaming.flume.sink","types":[` +
	`{"type":"record","name":"SparkSinkEvent","fields":[{"name":"headers","type":{"type":"map","values":"string"}},{"name":"body","type":"bytes"}]},` +
	`{"type":"record","name":"EventBatch","fields":[{"name":"errorMsg","type":"string"},{"name":"sequenceNumber","type":"string"},` +
	`{"name":"events","type":{"type":"array","items":"SparkSinkEvent"}}]}],"messages":{` +
	`"getEventBatch":{"request":[{"name":"n","type":"int"}],"response":"EventBatch"},` +
	`"ack":{"request":[{"name":"sequenceNumber","type":"string"}],"response":"null"},` +
	`"nack":{"request":[{"name":"sequenceNumber","type":"string"}],"response":"null"}}}`

const (
	protocolBytes = 16 << 10
	messageBytes  = 1 << 10
	emptyPause    = 100 * time.Millisecond
	// fillTime is how long a batch should take to fill.
	fillTime = time.Second

	// An agent's errors are only text. These parts of it mean an empty channel, and more events than a transaction takes.
	channelEmpty    = "did not get any events"
	transactionFull = "Take list for"
)

// puller pulls from one agent, over one connection after another.
//
// It has one call open at a time. An agent serves a connection's calls in turn and blocks while it has no events, so an
// acknowledgement behind another request could come too late.
type puller struct {
	inbox *peers.Inbox
	// size is the most events to ask for, and paced is how many are expected within fillTime.
	size, paced int
	idle        time.Duration
	// owed is the batch that is durable, but whose acknowledgement the agent has not confirmed.
	owed string

	peer   *peers.Peer
	frame  frame
	serial uint32
}

func (r *puller) pull(ctx context.Context, p *peers.Peer) error {
	r.peer, r.serial, r.frame = p, 0, frame{in: peers.Stream{Reader: bufio.NewReaderSize(p, peers.ReadBytes)}}
	if err := r.greet(); err != nil {
		return err
	}
	if err := r.acknowledge(); err != nil {
		return err
	}
	for p.Up(); ctx.Err() == nil; {
		empty, err := r.takeBatch(ctx)
		if err != nil || empty && r.inbox.Env.Mode != spi.Follow {
			return err
		}
	}
	return ctx.Err()
}

// send writes a call, and waits for the start of its answer.
func (r *puller) send(call []byte, within time.Duration) error {
	r.serial++
	if _, err := r.peer.Write(framed(r.serial, call)); err != nil {
		return err
	}
	r.peer.Expect(within)
	switch err := r.frame.open(); {
	case errors.Is(err, io.EOF):
		return errors.New("the agent closed the connection")
	case err != nil:
		return err
	case r.frame.serial != r.serial:
		return fmt.Errorf("call %d got the answer to %d", r.serial, r.frame.serial)
	}
	return nil
}

// call leaves the frame at the result.
func (r *puller) call(name string, argument []byte, within time.Duration) error {
	if err := r.send(append(appendText([]byte{0}, name), argument...), within); err != nil {
		return err
	}
	f := &r.frame
	if f.skipMap(); f.long() != 0 {
		f.long() // the error's type, always a string
		f.fail(fmt.Errorf("the agent failed %s: %q", name, f.text(messageBytes)))
	}
	return f.err
}

// greet sends a handshake with no call, since the answer to a real one may be hours away.
func (r *puller) greet() error {
	hash := md5.Sum([]byte(sparkProtocol))
	hello := appendText(append(hash[:], 2), sparkProtocol)
	// A wrong guess at the agent's hash makes it send its protocol. Three zeros say no metadata, twice, and no name.
	hello = append(hello, make([]byte, hashBytes+3)...)
	f := &r.frame
	f.fail(r.send(hello, peers.Patience))
	f.long() // the match
	if f.present() && !strings.Contains(f.text(protocolBytes), "getEventBatch") {
		f.fail(errors.New("it serves another Avro protocol"))
	}
	switch err := f.discard(); {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("no SparkSink answers; check the sink's type and port. "+
			"An agent whose threads all wait on requests of earlier runs is also silent, until it has events: %w", err)
	case err != nil:
		return fmt.Errorf("no SparkSink answers; check the sink's type and port: %w", err)
	}
	return nil
}

// nextRequest returns how many events to ask for, after a request that took some time.
//
// A memory channel waits up to 3 seconds for each further event of a batch. So a request for 1,000 events, of which one
// comes each second, would hold the first back for a quarter of an hour.
func nextRequest(asked, got int, took time.Duration) int {
	switch {
	case took > fillTime:
		return max(1, int(time.Duration(got)*fillTime/took))
	case got == asked:
		return 2 * asked
	}
	return asked
}

// takeBatch reports whether the agent's channel has run empty.
func (r *puller) takeBatch(ctx context.Context) (empty bool, err error) {
	// A finite run asks for all that it may, since only a batch that is not full shows the channel's end without a wait.
	asked, within := r.size, r.idle
	if r.inbox.Env.Mode == spi.Follow {
		asked, within = min(max(r.paced, 1), r.size), 0
	}
	began := time.Now()
	if err := r.call("getEventBatch", binary.AppendVarint(nil, int64(asked)), within); err != nil {
		if within > 0 && ctx.Err() == nil && errors.Is(err, os.ErrDeadlineExceeded) {
			return true, nil
		}
		return false, err
	}
	took := time.Since(began)
	r.peer.Expect(0)
	f := &r.frame
	problem, batch := f.text(messageBytes), f.text(messageBytes)
	count, err := readEvents(f, r.peer, len(r.inbox.Reading.Meta) > 0)
	if errors.Is(err, peers.ErrTooMuch) && asked > 1 {
		r.peer.Forget()
		r.askForFewer(min(count, asked-1), "a batch holds more than max_call")
		if err := f.discard(); err != nil {
			return false, err
		}
		return false, r.settle("nack", batch)
	}
	if f.fail(err); f.close() != nil {
		return false, explained(f.err, r.inbox)
	}
	switch {
	case strings.Contains(problem, transactionFull) && asked > 1:
		r.peer.Forget()
		r.askForFewer(asked/2, problem)
		return false, nil
	case problem != "" && !strings.Contains(problem, channelEmpty):
		return false, fmt.Errorf("the agent gave no batch: %q", problem)
	case problem != "":
		r.peer.Forget()
	default:
		if err := makeDurable(ctx, r.inbox, r.peer); err != nil {
			return false, err
		}
		r.owed = batch
		err = r.acknowledge()
	}
	if count == 0 {
		wait.For(ctx, emptyPause)
	}
	r.paced = nextRequest(asked, count, took)
	return count < asked, err
}

func (r *puller) askForFewer(size int, why string) {
	r.size = max(1, size)
	r.inbox.Env.Log.Info("asking for smaller batches", "agent", r.peer.Name, "batch_size", r.size, "reason", why)
}

// acknowledge is safe to repeat: an agent ignores a batch that it does not know.
func (r *puller) acknowledge() error {
	if r.owed == "" {
		return nil
	}
	err := r.settle("ack", r.owed)
	if err == nil {
		r.owed = ""
	}
	return err
}

func (r *puller) settle(verdict, batch string) error {
	if err := r.call(verdict, appendText(nil, batch), peers.Patience); err != nil {
		return err
	}
	return r.frame.close()
}
