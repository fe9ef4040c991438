package zeromq

import (
	"bufio"
	"errors"
	"io"
	"strings"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/internal/peers"
	"github.com/weir/weir/record"
)

// socket is how messages are taken from each sender.
type socket struct {
	kind    string
	senders []string
	// topics has the longest first, and is empty for PULL.
	topics      []string
	envelope    int
	strip, meta bool
	// dials says that it is the senders that bind.
	dials   bool
	leaving leaving
}

// keeping moves a peer's whole messages to the spool before each read, so none waits for the next to come.
type keeping struct {
	*peers.Peer
	pauses *pauses
	// fatal is remembered since a buffered reader reports an error only once, and not always.
	fatal error
}

func (k *keeping) Read(b []byte) (int, error) {
	if k.fatal == nil {
		k.fatal = k.Keep()
	}
	if k.fatal != nil {
		return 0, k.fatal
	}
	return k.pauses.read(k.Peer, b)
}

// connection is a socket's talk with one sender.
type connection struct {
	*socket
	wire
	peer    *peers.Peer
	topic   text
	pauses  pauses
	greeted bool
}

// text is a [peers.Source] of bytes that are at hand.
type text []byte

func (t *text) Next(most int) ([]byte, error) {
	piece := (*t)[:most]
	*t = (*t)[most:]
	return piece, nil
}

// receive returns nil if the sender closes between messages.
func (s *socket) receive(p *peers.Peer) error {
	c := &connection{socket: s, peer: p}
	c.wire = wire{peers.Stream{Reader: bufio.NewReaderSize(&keeping{Peer: p, pauses: &c.pauses}, peers.ReadBytes)}, p}
	err := c.subscribe()
	c.greeted = err == nil
	if c.greeted {
		defer c.leaveAtStop()()
	}
	for err == nil {
		err = c.message()
	}
	if failure := p.Keep(); failure != nil && !spi.IsFatal(err) {
		return failure
	}
	if failure := c.noteCut(err); failure != nil {
		return failure
	}
	switch {
	case errors.Is(err, io.EOF):
		return nil
	case errors.Is(err, peers.ErrTooMuch):
		return errors.New("the parts of a message hold over 48MiB more than `max_record`; raise that to read it")
	}
	return err
}

func (c *connection) subscribe() error {
	c.peer.Expect(peers.Patience)
	if err := c.greet(c.kind, c.senders); err != nil {
		return err
	}
	c.peer.Expect(0)
	for _, topic := range c.topics {
		if _, err := c.out.Write(appendFrame(nil, 0, "\x01"+topic)); err != nil {
			return err
		}
	}
	c.peer.Up()
	return nil
}

// part reads up to the body of the next frame that is not a command.
func (c *connection) part() (size int, more bool, err error) {
	for {
		flags, size, err := c.head()
		if err != nil || flags&flagCommand == 0 {
			return size, flags&flagMore != 0, err
		}
		if _, _, err := c.command(size); err != nil {
			return 0, false, err
		}
	}
}

// message gives the peer the next message, if it is of one of the topics.
func (c *connection) message() error {
	c.pauses.inMessage = false
	size, more, err := c.part()
	if err != nil {
		return err
	}
	c.pauses.inMessage = true
	size, wanted, err := c.takeTopic(size, more)
	for n := 0; err == nil; n++ {
		if wanted && (n >= c.envelope || !more) {
			err = c.peer.Body(c.in, size)
		} else {
			err = peers.Skip(c.in, size)
		}
		if err != nil || !more {
			break
		}
		size, more, err = c.part()
	}
	if err != nil || !wanted {
		return cutShort(err)
	}
	return c.peer.End()
}

// takeTopic looks at the start of a message's first part, and returns how much of that part is left.
func (c *connection) takeTopic(size int, more bool) (left int, wanted bool, err error) {
	start, err := c.in.Peek(min(size, topicBytes))
	if err != nil {
		return 0, false, err
	}
	// Publishers filter too, but an XPUB may leave that to its subscribers.
	matched := 0
	wanted = len(c.topics) == 0
	for _, topic := range c.topics {
		if wanted = strings.HasPrefix(record.View(start), topic); wanted {
			matched = len(topic)
			break
		}
	}
	enveloped := more && c.envelope > 0
	if c.topic = start[:matched]; enveloped {
		c.topic = start
	}
	if wanted && c.meta && (enveloped || matched > 0) {
		err = c.peer.Note(&c.topic, len(c.topic))
	}
	if err != nil || !c.strip || more {
		return size, wanted, err
	}
	if matched < len(start) && start[matched] == ' ' {
		matched++
	}
	return size - matched, wanted, peers.Skip(c.in, matched)
}
