package dataflow

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/deadletter"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// Replay feeds in the generation's dead letters that came from receivers. It also deletes all the letters' segments,
// and keeps again the letters that nothing can replay. Exactly one mapper calls it, before it ends the first epoch.
func (m *Mapper) Replay(first *epoch.Epoch) {
	for _, key := range m.env.Replay {
		removal := checkpoint.Remove(key)
		removal.Value = m.env.Saved.Get(key).Value // The coordinator counts dead letters by it.
		m.recorder.Change(removal)
	}
	for letter := range deadletter.Replays(m.env.Saved, m.env.Replay, m.env.Plan) {
		switch {
		case letter.From != nil && letter.From.Reducer != nil:
		case letter.From == nil || !m.inputs[letter.From.Index].replay(first, letter):
			m.recorder.KeepDeadLetter(letter.Letter)
		}
	}
}

func (in *input) replay(first *epoch.Epoch, letter *deadletter.Replay) (replayed bool) {
	in.pipeline.begin(first)
	if letter.After == "" {
		return in.decodeAgain(letter)
	}
	return in.pipeline.replayRecord(letter)
}

// decodeAgain reads a letter's input in the format and encoding that the receiver has now.
func (in *input) decodeAgain(letter *deadletter.Replay) (replayed bool) {
	chunks := in.cutAgain(letter)
	isUnfit := func(chunk *spi.Chunk) bool { return len(chunk.Data) == 0 || len(chunk.Refused) > 0 }
	if len(chunks) == 0 || slices.ContainsFunc(chunks, isUnfit) {
		return false
	}
	in.pipeline.recorder.Recount(letter.RefusedBy, checkpoint.Counts{In: -1, Dead: -1})
	for _, chunk := range chunks {
		chunk.Source = deadletter.Origin(letter.Letter)
		chunk.Line = 0
		if letter.Meta != "" {
			meta := record.NewReader([]byte(letter.Meta))
			chunk.Meta = meta.Value().Fields()
		}
		in.decode(chunk)
	}
	return true
}

// cutAgain makes chunks of a letter's input. What was one bad record may now be many, as rows between stray quotes are.
func (in *input) cutAgain(letter *deadletter.Replay) []*spi.Chunk {
	raw, reading := letter.Input(), in.plan.Reading
	marked := raw
	if utf8.Valid(raw) {
		// The text has been through the receiver's encoding already, and the mark keeps it from that.
		marked = append([]byte("\uFEFF"), raw...)
	}
	switch {
	case len(raw) == 0 || (letter.Dialect != "") != reading.Headed:
	case reading.Headed:
		return []*spi.Chunk{{Data: append(raw, '\n'), Dialect: []byte(letter.Dialect)}}
	case reading.Messages:
		chunk := new(spi.Chunk)
		framing.NewPacker(reading, in.plan.Projection).Add(chunk, 0, marked, make([]record.Value, len(reading.Meta))...)
		return []*spi.Chunk{chunk}
	case reading.NewFramer != nil:
		return in.cutStream(append(marked, '\n'))
	}
	return nil
}

// cutStream returns the chunks of a whole input that hold something, or none if the input cannot be cut.
func (in *input) cutStream(whole []byte) []*spi.Chunk {
	var chunks []*spi.Chunk
	cutter, err := framing.NewCutter(in.plan.Reading, in.plan.Projection, 0, nil)
	for r := bytes.NewReader(whole); err == nil; {
		chunk := new(spi.Chunk)
		err = cutter.Cut(r, chunk)
		if errors.Is(err, io.EOF) {
			err = cutter.Finish(chunk)
		}
		if err == nil && len(chunk.Data)+len(chunk.Refused) > 0 {
			chunks = append(chunks, chunk)
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil
	}
	return chunks
}
