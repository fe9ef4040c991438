package peers

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// An entry is a varint of its size and kind, and then its bytes. A refusal is two: the reason, and the body's start.
const (
	endEntry = iota
	bodyEntry
	noteEntry
	reasonEntry
	kindBits = 2
)

const (
	// letterBytes is how much of a refused body its dead letter has.
	letterBytes = 4 << 10
	// lettersPerChunk bounds a chunk that has little but dead letters.
	lettersPerChunk = 128
)

// ErrTooMuch says that a peer has sent more at once than [Inbox.Limit].
var ErrTooMuch = errors.New("too much at once")

// Note holds a piece of the current message that [Inbox.Meta] is given. Notes come before bodies.
func (p *Peer) Note(from Source, size int) error { return p.hold(noteEntry, from, size) }

// Body holds bytes to be read as records. More than max_record of them become a dead letter.
func (p *Peer) Body(from Source, size int) error {
	if most := int(p.inbox.Reading.Options.MaxRecord); size > most {
		return p.Refuse(from, size, fmt.Sprintf("the message has %d bytes and is longer than %s; raise `max_record` to read it",
			size, humanize.IBytes(uint64(most))))
	}
	return p.hold(bodyEntry, from, size)
}

// Refuse reads past a body, and holds its start for a dead letter.
func (p *Peer) Refuse(from Source, size int, reason string) error {
	start := min(size, letterBytes)
	if err := p.begin(reasonEntry, len(reason)); err != nil {
		return err
	}
	if err := p.append([]byte(reason)); err != nil {
		return err
	}
	if err := p.hold(bodyEntry, from, start); err != nil {
		return err
	}
	return Skip(from, size-start)
}

// End ends the current message.
func (p *Peer) End() error {
	err := p.begin(endEntry, 0)
	if err == nil {
		p.whole = len(p.held)
	}
	return err
}

func (p *Peer) begin(kind, size int) error {
	if len(p.held)-p.inbox.Limit+size > 0 {
		return ErrTooMuch
	}
	var head [binary.MaxVarintLen64]byte
	return p.append(binary.AppendUvarint(head[:0], uint64(size)<<kindBits|uint64(kind)))
}

// hold takes memory as the bytes come, and never on the word of a size.
func (p *Peer) hold(kind int, from Source, size int) error {
	err := p.begin(kind, size)
	for err == nil && size > 0 {
		var piece []byte
		if piece, err = from.Next(size); err == nil {
			size, err = size-len(piece), p.append(piece)
		}
	}
	return err
}

func (p *Peer) append(piece []byte) error {
	if need := len(p.held) + len(piece); need > cap(p.held) {
		size := max(need, min(2*cap(p.held), p.inbox.Limit), letterBytes)
		if more := size - ownBytes - p.borrowed; more > 0 {
			if err := p.inbox.room.borrow(p, more); err != nil {
				return err
			}
		}
		p.held = append(make([]byte, 0, size), p.held...)
	}
	p.held = append(p.held, piece...)
	return nil
}

// Forget drops all that is held.
func (p *Peer) Forget() { p.keepOnly(nil) }

func (p *Peer) keepOnly(rest []byte) {
	if p.borrowed > 0 && len(rest) <= ownBytes {
		p.held = make([]byte, 0, ownBytes)
		p.inbox.room.giveBack(p)
	}
	p.held, p.whole = append(p.held[:0], rest...), 0
}

// Keep moves the messages that have ended to the spool. A [Source] may call it in the middle of the next one.
func (p *Peer) Keep() error {
	if p.whole == 0 {
		return nil
	}
	if p.borrowed > 0 {
		p.inbox.room.setReading(p, false)
	}
	err := p.inbox.keep(p, p.held[:p.whole])
	if p.keepOnly(p.held[p.whole:]); p.borrowed > 0 {
		p.inbox.room.setReading(p, true)
	}
	return err
}

func (in *Inbox) keep(p *Peer, entries []byte) error {
	in.packing.Lock()
	defer in.packing.Unlock()
	if in.packer == nil {
		in.packer = framing.NewPacker(in.Reading, in.Env.Projection)
	}
	chunk := &in.chunk
	flush := func() error {
		chunk.Source = p.Name
		err := in.Spool.Keep(p.run, chunk)
		chunk.Data, chunk.Dialect, chunk.Refused = chunk.Data[:0], chunk.Dialect[:0], nil
		return err
	}
	var reason []byte
	var values [1]record.Value
	meta := values[:len(in.Reading.Meta)]
	for in.notes = in.notes[:0]; len(entries) > 0; {
		head, n := binary.Uvarint(entries)
		entry := entries[n : n+int(head>>kindBits)]
		entries = entries[n+len(entry):]
		switch kind := head & (1<<kindBits - 1); {
		case kind == endEntry:
			clear(in.notes)
			in.notes, p.messages = in.notes[:0], p.messages+1
		case kind == noteEntry:
			in.notes = append(in.notes, entry)
		case kind == reasonEntry:
			reason = entry
		case reason != nil:
			chunk.Refused = append(chunk.Refused, spi.Refused{Line: p.messages + 1, Bytes: bytes.Clone(entry), Reason: string(reason)})
			reason = nil
		default:
			if len(meta) > 0 {
				meta[0] = in.Meta(in.notes)
			}
			in.packer.Add(chunk, p.messages+1, entry, meta...)
		}
		if len(chunk.Data)+len(chunk.Dialect) >= spi.ChunkBytes || len(chunk.Refused) >= lettersPerChunk {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return flush()
}
