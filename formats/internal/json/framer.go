// Package json reads and writes JSON objects. Its decoder builds values only for the fields that a job uses.
package json

import (
	"bytes"

	"github.com/weir/weir/formats/internal/options"
	"github.com/weir/weir/plugin/spi"
)

// layout says where in a split a framer stands. The numbers are stored.
type layout byte

const (
	layoutUnknown layout = iota // at the start, or after an array
	layoutObjects
	layoutArray
)

// discard says what ends the refused record that a framer is in. The numbers are stored.
type discard byte

const (
	discardNothing discard = iota
	discardLine
	discardValue
	discardValueInLine
)

var arrayDialect = []byte{'['}

// framer finds objects that follow each other, with or without line ends, or are the elements of an array.
type framer struct {
	maxRecord int
	layout    layout
	extent    extent
	waiting   bool // extent has looked at the first record
	discard   discard
	refused   nesting
}

// PlanReading checks the options of a receiver, and returns how to frame and decode its input.
func PlanReading(_ *spi.Planner, o spi.ReadOptions) (spi.Decoding, error) {
	return spi.Decoding{
		Typed:  true,
		Framed: func(line []byte) bool { return line[0] != '{' },
		NewFramer: func(_ spi.Projection, saved []byte) spi.Framer {
			f := &framer{maxRecord: int(o.MaxRecord)}
			if len(saved) >= 3 {
				f.layout, f.discard = layout(saved[0]), discard(saved[1])
				f.refused = nesting{last: saved[2], open: bytes.Clone(saved[3:])}
			}
			return f
		},
		NewDecoder: func(projection spi.Projection) spi.Decoder { return newDecoder(projection, int(o.MaxRecord)) },
	}, options.RefuseCellsToRead(o)
}

func (f *framer) Save() []byte {
	return append([]byte{byte(f.layout), byte(f.discard), f.refused.last}, f.refused.open...)
}

func (f *framer) Dialect() []byte {
	if f.layout == layoutArray {
		return arrayDialect
	}
	return nil
}

func (f *framer) Frame(data []byte, final bool) (skip, records int, err error) {
	inArray := f.layout == layoutArray
	if skip = skipBetween(data, 0, inArray); skip > 0 {
		return skip, 0, nil
	}
	switch {
	case inArray && data[0] == ']':
		f.layout = layoutUnknown
		return 1, 0, nil
	case f.layout == layoutUnknown && data[0] == '[':
		// A log line such as "[INFO] started" opens no array.
		rest := bytes.TrimLeft(data[1:min(len(data), 16)], " \t\r")
		if len(rest) == 0 && len(data) < 16 && !final {
			return 0, 0, nil
		}
		if len(rest) == 0 || rest[0] == '{' || rest[0] == ']' || rest[0] == '\n' {
			f.layout = layoutArray
			return 1, 0, nil
		}
	}
	if records = f.wholeRecords(data, inArray, final); records > 0 && !inArray {
		f.layout = layoutObjects
	}
	return 0, records, nil
}

func (f *framer) wholeRecords(data []byte, inArray, final bool) int {
	end := 0
	for at := 0; at < len(data) && (!inArray || data[at] != ']'); at = skipBetween(data, end, inArray) {
		if !f.waiting {
			f.extent.reset()
		}
		size := f.extent.find(data[at:], inArray, final, len(data)-at > f.maxRecord)
		if f.waiting = size == 0 && at == 0; size == 0 {
			break
		}
		if end = at + size; at == 0 && !inArray {
			end += lastSureStart(data[end:])
		}
	}
	return end
}

// lastSureStart finds the last line that opens with a brace after one that closes with a brace. No value can hold
// that, so all before it is whole records and need not be looked at.
func lastSureStart(data []byte) int {
	for end := len(data) - 1; end > 0; {
		if end = bytes.LastIndexByte(data[:end], '\n'); end < 0 {
			break
		}
		if data[end+1] == '{' && bytes.HasSuffix(bytes.TrimRight(data[:end], " \t\r"), []byte{'}'}) {
			return end + 1
		}
	}
	return 0
}

// skipBetween passes what stands between records.
func skipBetween(data []byte, i int, inArray bool) int {
	for i < len(data) && (isSpace(data[i]) || inArray && data[i] == ',') {
		i++
	}
	return i
}

func (f *framer) Discard(data []byte) (n int, done bool) {
	if f.discard == discardNothing {
		switch {
		case f.layout == layoutArray || startsIndented(data):
			f.discard = discardValue
		case data[0] == '{':
			f.discard = discardValueInLine
		default:
			f.discard = discardLine
		}
	}
	if f.discard != discardLine {
		n, done = f.discardValue(data)
	}
	if f.discard == discardLine && !done {
		n, done = f.discardLine(data, n)
	}
	if done {
		f.discard, f.refused = discardNothing, nesting{}
	}
	return n, done
}

// discardValue follows the refused value to its end. If the value is broken, the rest of its line is to go too.
func (f *framer) discardValue(data []byte) (n int, done bool) {
	value := data
	if f.discard == discardValueInLine {
		value, _, _ = bytes.Cut(data, []byte{'\n'})
	}
	n, result := f.refused.follow(value, 0)
	switch {
	case n == len(data) && result == nestingOpen:
		return n, false
	case result == nestingClosed || data[n] == '{' && f.discard == discardValue:
		return n, true
	}
	f.discard, f.refused.open = discardLine, nil
	return n, false
}

// discardLine goes from data[i] to the line's end, or to an object that opens right after one has closed.
func (f *framer) discardLine(data []byte, i int) (n int, done bool) {
	for ; i < len(data); i++ {
		switch b := data[i]; {
		case b == '\n':
			return i + 1, true
		case b == '{' && f.refused.last == '}':
			return i, true
		case !isSpace(b):
			f.refused.last = b
		}
	}
	return i, false
}
