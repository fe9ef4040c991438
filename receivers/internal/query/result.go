package query

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// A result's file is a run of frames, of which only the last is empty. Each is its data's length, its number of rows,
// a hash that also covers the frames before it, and then the blocks of one chunk.
const headerBytes = 24

// Result takes the rows of a query.
type Result struct {
	file   io.Writer
	fields []string
	types  *spi.InputTypes
	// waiting holds the rows of the next block, encoded so that they share no memory with the driver.
	waiting     []byte
	waitingRows int
	block       record.Block
	frame       []byte
	frameRows   int
	hash        uint64
}

func newResult(file io.Writer) *Result {
	return &Result{file: file, frame: make([]byte, headerBytes)}
}

// Columns names the columns, before any row. Its error is [spi.Fatal].
func (r *Result) Columns(names []string) error {
	if len(names) == 0 {
		return spi.Fatal(spi.BadOption("query", "it gives no columns; it must be a statement that returns rows, such as a SELECT"))
	}
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			return spi.Fatal(spi.BadOption("query", "two of its columns are named %q; rename one with AS", name))
		}
	}
	r.fields = slices.Clone(names)
	return nil
}

// Declare passes a column's type on to the sinks that write typed files, given the server's name for it.
func (r *Result) Declare(column, serverType string) {
	for spelling, names := range fileTypes {
		if slices.Contains(names, serverType) {
			r.types.Declare(column, spelling)
		}
	}
}

// Add copies a row, which has a value for each column.
func (r *Result) Add(row []record.Value) error {
	if len(row) != len(r.fields) {
		return spi.Fatal(fmt.Errorf("a row has %d values for %d columns", len(row), len(r.fields)))
	}
	for _, v := range row {
		r.waiting = record.AppendValue(r.waiting, v)
	}
	r.waitingRows++
	full := len(r.frame)+len(r.waiting) >= spi.ChunkBytes
	if full || r.waitingRows == record.BlockRows {
		r.endBlock()
	}
	if full {
		return r.endFrame()
	}
	return nil
}

func (r *Result) endBlock() {
	r.block.Reset(r.fields)
	values, row := record.NewReader(r.waiting), make([]record.Value, len(r.fields))
	for range r.waitingRows {
		for i := range row {
			row[i] = values.Value()
		}
		r.block.Append(row...)
	}
	r.frame, r.frameRows = record.AppendBlock(r.frame, &r.block), r.frameRows+r.waitingRows
	r.waiting, r.waitingRows = r.waiting[:0], 0
}

func (r *Result) endFrame() error {
	data := r.frame[headerBytes:]
	r.hash = xxh3.HashSeed(data, r.hash)
	for i, n := range []uint64{uint64(len(data)), uint64(r.frameRows), r.hash} {
		binary.LittleEndian.PutUint64(r.frame[8*i:], n)
	}
	_, err := r.file.Write(r.frame)
	r.frame, r.frameRows = r.frame[:headerBytes], 0
	if err != nil {
		return fmt.Errorf("cannot keep the query's result: %w", err)
	}
	return nil
}

func (r *Result) finish() error {
	if r.waitingRows > 0 {
		r.endBlock()
	}
	if r.frameRows > 0 {
		if err := r.endFrame(); err != nil {
			return err
		}
	}
	return r.endFrame()
}
