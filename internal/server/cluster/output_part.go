package cluster

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/server/control"
)

// outputPart labels one message of a run's output. A write that is too large for a message has several parts, and
// counts only once its last part is stored.
type outputPart struct {
	// sink is the instance of the sink whose delivery the write is, and sequence names the delivery. The sink is empty
	// for any other write.
	sink     string
	sequence uint64
	// writer names a series of messages, which number counts from 0 without a gap.
	writer string
	number uint64
	// first and last say that the part begins and ends its write.
	first, last bool
}

const noSink = "_"

// subject is the label as the tail of a subject: SINK.LAST.FIRST.SEQUENCE.WRITER.NUMBER.
func (p outputPart) subject() string {
	sink := p.sink
	if sink == "" {
		sink = noSink
	}
	return fmt.Sprintf("%s.%t.%t.%d.%s.%d", sink, p.last, p.first, p.sequence, p.writer, p.number)
}

// deliveryEnds matches the subjects of the last parts of a sink's deliveries.
func deliveryEnds(sink string) string { return sink + ".true.>" }

// parsePart reads the tail of a subject. Earlier versions gave each message only a name, and had no parts.
func parsePart(tail string) outputPart {
	tokens := strings.Split(tail, ".")
	if len(tokens) != 6 {
		return outputPart{first: true, last: true}
	}
	p := outputPart{last: tokens[1] == "true", first: tokens[2] == "true", writer: tokens[4]}
	p.sink = strings.TrimPrefix(tokens[0], noSink)
	p.sequence, _ = strconv.ParseUint(tokens[3], 10, 64)
	p.number, _ = strconv.ParseUint(tokens[5], 10, 64)
	return p
}

// assembler turns the messages of an output back into whole writes. It leaves out a write that a node died in, and a
// delivery that came again, also from a node that had lost the job without knowing it.
type assembler struct {
	writers map[string]*openWrite
	// shown has the last sequence of each sink.
	shown map[string]uint64
	// previous is the position of the last whole write, or 0 if messages have been deleted since.
	previous uint64
}

// openWrite is how far one writer's messages have been read.
type openWrite struct {
	next  uint64
	begun bool
	text  []byte
}

func newAssembler() *assembler {
	return &assembler{writers: map[string]*openWrite{}, shown: map[string]uint64{}}
}

// add takes the next message, and returns the write that it completes, if there is one to show.
func (a *assembler) add(p outputPart, position uint64, data []byte) (control.Output, bool) {
	w := a.writers[p.writer]
	if w == nil || p.writer == "" {
		w = &openWrite{}
		a.writers[p.writer] = w
	}
	if p.number < w.next {
		return control.Output{}, false
	}
	if p.number > w.next {
		a.previous, w.begun = 0, false
	}
	w.next = p.number + 1
	if p.first {
		w.begun, w.text = true, nil
	}
	w.text = append(w.text, data...)
	if !p.last {
		return control.Output{}, false
	}
	output := control.Output{Position: position, Previous: a.previous, Text: w.text}
	w.text = nil
	if !w.begun || p.sink != "" && p.sequence <= a.shown[p.sink] {
		return control.Output{}, false
	}
	a.shown[p.sink], a.previous = p.sequence, position
	return output, true
}
