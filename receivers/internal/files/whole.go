package files

import (
	"errors"
	"io"
	"strings"

	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/internal/sniff"
)

// visitWhole starts on a file in a format such as Parquet. Its position is the cutter's state, and its mark covers all
// the bytes, so a file that was written again with other rows is new input.
func (r *reader) visitWhole(v *visit, from *split) (err error) {
	v.whole = framing.NewFileCutter(r.reading, v.bytes.file, v.bytes.limit, r.env.Projection, from.state)
	if err = v.bytes.seek(v.bytes.limit); errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// cutWhole is cut for such a file.
func (r *reader) cutWhole(v *visit, chunk *spi.Chunk) (filled bool, err error) {
	switch {
	case v.bytes.limit == 0: // Spark and Hive leave empty files, and a writer starts with one.
		err = io.EOF
	case v.finishing:
		// The position stays before the break, so that no row is lost if the file is completed after all.
		r.advance(v, false)
		if err = v.whole.Finish(chunk); err == nil {
			r.nameForeign(v, chunk)
			chunk.Source, v.file.split.Done = v.name, true
			r.finish(v)
			return true, nil
		}
	default:
		err = v.whole.Cut(chunk)
	}
	if err == nil {
		r.nameForeign(v, chunk)
		r.declarePartitions(v)
		chunk.Source, chunk.Meta = v.name, v.meta
		r.advance(v, false)
		return true, nil
	}
	chunk.Reset()
	switch {
	case errors.Is(err, io.EOF):
		r.advance(v, true)
	case errors.Is(err, framing.ErrCutShort):
		if v.finishing = r.mayEnd(v); !v.finishing {
			r.pause(v)
		}
	default:
		return false, r.abandon(v, err)
	}
	return false, nil
}

// nameForeign says what a file is, if none of it could be read and it is of another kind than the format's.
func (r *reader) nameForeign(v *visit, chunk *spi.Chunk) {
	if len(chunk.Data) > 0 || len(chunk.Refused) != 1 || chunk.Line > 1 {
		return
	}
	format := r.reading.Options.Format
	found, known, _ := sniff.Recognise(v.bytes.head)
	if !known || strings.Contains(strings.ToLower(found.Name), format) {
		return
	}
	chunk.Refused[0].Reason = found.Nameless().InsteadOf(format)
}
