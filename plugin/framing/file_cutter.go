package framing

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// ErrCutShort says that a whole file stops before its end, as a file does while it is being written.
var ErrCutShort = errors.New("the file is cut short")

// SkippedRows is the error by which a [spi.FileDecoder] passes over rows that it cannot read. The rows make one dead
// letter together.
type SkippedRows struct {
	Rows   int64
	Reason error
}

func (e *SkippedRows) Error() string {
	if e.Rows == 1 {
		return e.Reason.Error()
	}
	return fmt.Sprintf("%d rows from here on cannot be read: %v", e.Rows, e.Reason)
}

// FileCutter fills chunks with the rows of a whole file, for a [spi.BlockDecoder]. Each row counts as a line.
type FileCutter struct {
	reading    *spi.Reading
	projection spi.Projection
	file       watchedFile
	size       int64
	decoder    spi.FileDecoder

	rows  int64
	ended bool
	saved []byte
}

// watchedFile remembers a failed read. That tells an I/O error, which may pass, from damage to the file, whatever
// error the decoder makes of it.
type watchedFile struct {
	file io.ReaderAt
	err  error
}

func (w *watchedFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := w.file.ReadAt(p, offset)
	if n == len(p) {
		return n, nil
	}
	if errors.Is(err, io.EOF) {
		err = errors.New("the file shrank while it was read")
	}
	w.err = err
	return n, err
}

// NewFileCutter returns a cutter for a reading that has OpenFile. saved is from [FileCutter.Save], or nil at the start
// of the file. Nothing is read before the first Cut.
func NewFileCutter(r *spi.Reading, file io.ReaderAt, size int64, projection spi.Projection, saved []byte) *FileCutter {
	c := &FileCutter{reading: r, projection: projection, file: watchedFile{file: file}, size: size}
	if len(saved) > 0 {
		state := record.NewReader(saved)
		c.ended = state.Byte() == 1
		c.rows = state.Varint()
		if state.Len() > 0 {
			c.saved = state.Rest()
		}
	}
	return c
}

// Cut sets the Data, Line and Refused of an empty chunk. Damage is not an error but a part of Refused. It returns
// [io.EOF] when nothing is left, and [ErrCutShort] when the file stops early: the caller then waits for the file to
// grow and makes a new cutter, or calls [FileCutter.Finish]. Any other error is from reading the file, and the cutter
// cannot be used again. With an error, the chunk is to be ignored and the saved state is as it was.
func (c *FileCutter) Cut(chunk *spi.Chunk) error { return c.cut(chunk, false) }

// Finish is Cut for a file that will not grow, so that being cut short is damage like any other.
func (c *FileCutter) Finish(chunk *spi.Chunk) error { return c.cut(chunk, true) }

func (c *FileCutter) cut(chunk *spi.Chunk, final bool) error {
	if c.ended {
		return io.EOF
	}
	chunk.Line = c.rows + 1
	rows, saved, err := c.fill(chunk)
	var skipped *SkippedRows
	switch {
	case c.file.err != nil:
		return c.file.err
	case errors.Is(err, ErrCutShort) && !final:
		c.decoder = nil
		if rows == c.rows {
			return err
		}
	case err == io.EOF: //nolint:errorlint // a wrapped EOF is damage
		if rows == c.rows {
			return io.EOF
		}
	case errors.As(err, &skipped):
		chunk.Refused = append(chunk.Refused, spi.Refused{Line: rows + 1, Reason: err.Error()})
		rows += skipped.Rows
		saved = c.decoder.Save()
	case err != nil:
		reason := fmt.Sprintf("the rest of the file cannot be read as %s: %v", c.reading.Options.Format, err)
		chunk.Refused = append(chunk.Refused, spi.Refused{Line: rows + 1, Reason: reason})
		c.ended = true
	}
	c.rows = rows
	c.saved = saved
	return nil
}

// fill returns the row count and the decoder's state after the last block that it put into the chunk.
func (c *FileCutter) fill(chunk *spi.Chunk) (rows int64, saved []byte, err error) {
	rows = c.rows
	saved = c.saved
	if c.decoder == nil {
		decoder, err := c.reading.OpenFile(io.NewSectionReader(&c.file, 0, c.size), c.projection, saved)
		if err != nil {
			return rows, saved, err
		}
		c.decoder = decoder
		if typed, ok := decoder.(spi.TypedDecoder); ok {
			for field, spelling := range typed.Types() {
				c.reading.Types.Declare(field, spelling)
			}
		}
	}
	// A row of which no field is wanted takes no bytes, but is work for a mapper all the same.
	for len(chunk.Data) < spi.ChunkBytes && rows-c.rows < spi.ChunkBytes {
		block, err := c.decoder.Next()
		if err != nil {
			return rows, saved, err
		}
		chunk.Data = record.AppendBlock(chunk.Data, block)
		rows += int64(block.Len)
		saved = c.decoder.Save()
	}
	return rows, saved, nil
}

// Save returns the state from which a new cutter goes on after the last chunk.
func (c *FileCutter) Save() []byte {
	state := []byte{0}
	if c.ended {
		state[0] = 1
	}
	return append(binary.AppendVarint(state, c.rows), c.saved...)
}
