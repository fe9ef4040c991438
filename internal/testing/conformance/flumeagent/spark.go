package flumeagent

import (
	"context"
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/wait"
)

// heldFor stands for the real sink's timeout of a minute. It counts from the end of a batch's connection, so that a
// slow machine causes no repeats.
const heldFor = 200 * time.Millisecond

// SparkSink is an agent to pull from. Like the real one, it does not notice that a waiting request has been abandoned,
// which then takes the next events and holds them back.
type SparkSink struct {
	Address string
	// Capacity, if set before Start, is the most events that a transaction of its channel takes.
	Capacity int
	// KeepAlive, if set before Start, is how long a batch that is not full waits for each further event, as it does in a
	// memory channel.
	KeepAlive time.Duration

	t    testing.TB
	stop func()

	mu       sync.Mutex
	waiting  []Event
	lastPut  time.Time
	open     map[string][]Event
	sequence int
}

// NewSparkSink returns an agent that has an address, and is not started.
func NewSparkSink(t testing.TB) *SparkSink {
	s := &SparkSink{Address: testserver.FreeAddress(t), t: t, stop: func() {}}
	s.open = map[string][]Event{}
	t.Cleanup(s.Stop)
	return s
}

// Start takes connections.
func (s *SparkSink) Start() {
	listener, err := net.Listen("tcp", s.Address)
	if err != nil {
		s.t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			running.Go(func() { s.serve(ctx, conn) })
		}
	})
	s.stop = func() {
		_ = listener.Close()
		cancel()
		running.Wait()
	}
}

// Stop ends all connections, and keeps the events.
func (s *SparkSink) Stop() { s.stop() }

// Put adds events to the channel.
func (s *SparkSink) Put(events []Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting, s.lastPut = append(s.waiting, events...), time.Now()
}

// Unacknowledged returns how many events the agent still has.
func (s *SparkSink) Unacknowledged() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	count := len(s.waiting)
	for _, events := range s.open {
		count += len(events)
	}
	return count
}

func (s *SparkSink) take(ctx context.Context, most int) (sequence, problem string, events []Event) {
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		s.mu.Lock()
		if n := min(most, len(s.waiting)); s.Capacity > 0 && n > s.Capacity {
			problem = "Take list for MemoryTransaction is full"
		} else if n == most || n > 0 && time.Since(s.lastPut) >= s.KeepAlive {
			events, s.waiting = s.waiting[:n], s.waiting[n:]
			s.sequence++
			sequence = strconv.Itoa(s.sequence)
			s.open[sequence] = events
		}
		if s.mu.Unlock(); len(events) > 0 || problem != "" {
			break
		}
	}
	return sequence, problem, events
}

// settle ignores a batch that is not open.
func (s *SparkSink) settle(sequence string, acknowledged bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if events := s.open[sequence]; !acknowledged && len(events) > 0 {
		s.waiting = slices.Concat(events, s.waiting)
	}
	delete(s.open, sequence)
}

func (s *SparkSink) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	serial, _, err := ReadFrame(conn)
	if err != nil {
		return
	}
	_, _ = conn.Write(Frame(serial, make([]byte, 4), BufferBytes))
	var last string
	for serial, content, err := ReadFrame(conn); err == nil; serial, content, err = ReadFrame(conn) {
		answer, err := s.answer(ctx, content, &last)
		if err != nil {
			s.t.Errorf("the receiver's call is malformed: %v", err)
			break
		}
		_, _ = conn.Write(Frame(serial, answer, BufferBytes)) // if it fails, so does the reading
	}
	wait.For(ctx, heldFor)
	s.settle(last, false)
}

// answer carries out a call. If the call takes a batch, last is set to that batch's sequence number.
func (s *SparkSink) answer(ctx context.Context, call []byte, last *string) ([]byte, error) {
	var header callHeader
	argument, err := headerSchema.Decode(call, &header)
	if err != nil {
		return nil, err
	}
	success := []byte{0, 0} // no metadata, and no error
	if header.Message != "getEventBatch" {
		var sequence string
		_, err := stringArgument.Decode(argument, &sequence)
		s.settle(sequence, header.Message == "ack")
		return success, err
	}
	var most int
	if _, err := intArgument.Decode(argument, &most); err != nil {
		return nil, err
	}
	sequence, problem, events := s.take(ctx, most)
	*last = sequence
	return encode(success, batchSchema, Batch{problem, sequence, events}), nil
}
