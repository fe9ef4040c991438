package schema

import (
	"cmp"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// groupBytes is how much of a file's rows is held at a time.
const groupBytes = 8 << 20

// File is one file of a format, whose columns are fixed. Each method appends whatever bytes are ready.
type File interface {
	// Append adds rows, given as values for each column, all of which a [Fitter] has fitted to its type.
	Append(dst []byte, columns [][]record.Value, rows int) []byte
	// Flush ends a group of rows, and holds on to none.
	Flush(dst []byte) []byte
	// Close follows Flush, ends the file, and returns the first error of any call.
	Close(dst []byte) ([]byte, error)
}

// Fixed returns an encoder for blocks whose values are all fitted to these columns. It leaves out any other field, and
// removed rows.
func Fixed(columns []Type, newFile func(columns []Type) File) spi.FileEncoder {
	return &encoder{newFile: newFile, columns: columns}
}

// encoder holds a group of rows at a time.
type encoder struct {
	newFile func(columns []Type) File
	columns []Type
	file    File
	held    []byte
}

func (e *encoder) Append(dst []byte, block *record.Block, _ int, _ func(int, error)) ([]byte, int) {
	if block.Len > 0 && !block.Removed {
		e.held = record.AppendBlock(e.held, &record.Block{Len: block.Len, Fields: block.Fields, Columns: block.Columns})
	}
	if len(e.held) >= groupBytes {
		dst = e.Spill(dst)
	}
	return dst, block.Len
}

func (e *encoder) Held() int { return len(e.held) }

func (e *encoder) Spill(dst []byte) []byte {
	if len(e.held) == 0 {
		return dst
	}
	if e.file == nil {
		e.file = e.newFile(e.columns)
	}
	places := make(map[string]int, len(e.columns))
	for i, column := range e.columns {
		places[column.Name] = i
	}
	var block record.Block
	var nulls []record.Value
	columns := make([][]record.Value, len(e.columns))
	for r := record.NewReader(e.held); r.Len() > 0; {
		r.Block(&block)
		if len(nulls) < block.Len {
			nulls = make([]record.Value, block.Len)
		}
		for i := range columns {
			columns[i] = nulls[:block.Len]
		}
		for i, name := range block.Fields {
			if at, ok := places[name]; ok {
				columns[at] = block.Columns[i]
			}
		}
		dst = e.file.Append(dst, columns, block.Len)
	}
	e.held = nil
	return e.file.Flush(dst)
}

func (e *encoder) Finish(dst []byte) ([]byte, error) {
	dst = e.Spill(dst)
	file := e.file
	e.file = nil
	if file == nil {
		return dst, nil
	}
	return file.Close(dst)
}

// folderEncoder fits rows to a folder's schema. If its caller has not settled that, its own first group of rows does.
type folderEncoder struct {
	encoder
	folder *folder
	// early has the rows that came before the schema was settled, and lost the reason if one of them then did not fit.
	early []byte
	lost  error
}

// Schema implements [spi.SchemaEncoder].
func (e *folderEncoder) Schema() spi.FolderSchema { return e.folder }

func (e *folderEncoder) Append(dst []byte, block *record.Block, _ int, reject func(int, error)) ([]byte, int) {
	if !e.folder.Learning() {
		return e.appendFitted(e.settle(dst), block, reject), block.Len
	}
	if kept := e.folder.Learn(block, reject); kept.Len > 0 {
		e.early = record.AppendBlock(e.early, kept)
	}
	if len(e.early) >= groupBytes {
		dst = e.Spill(dst)
	}
	return dst, block.Len
}

func (e *folderEncoder) appendFitted(dst []byte, block *record.Block, reject func(int, error)) []byte {
	f := e.folder
	if block.Removed && !f.input.Removes {
		return dst
	}
	if e.newFile == nil {
		e.columns = f.columns
		e.newFile = func(columns []Type) File { return f.NewFile(columns, f.zone) }
	}
	dst, _ = e.encoder.Append(dst, f.rows.fit(block, reject), 0, nil)
	return dst
}

// settle passes on the rows that waited for the schema.
func (e *folderEncoder) settle(dst []byte) []byte {
	if len(e.early) == 0 {
		return dst
	}
	if e.folder.Learning() {
		e.folder.Settle()
	}
	var block record.Block
	for r := record.NewReader(e.early); r.Len() > 0; {
		r.Block(&block)
		dst = e.appendFitted(dst, &block, func(_ int, reason error) { e.lost = reason })
	}
	e.early = nil
	return dst
}

func (e *folderEncoder) Held() int { return len(e.early) + len(e.held) }

func (e *folderEncoder) Spill(dst []byte) []byte { return e.encoder.Spill(e.settle(dst)) }

func (e *folderEncoder) Finish(dst []byte) ([]byte, error) {
	dst, err := e.encoder.Finish(e.settle(dst))
	return dst, cmp.Or(e.lost, err)
}
