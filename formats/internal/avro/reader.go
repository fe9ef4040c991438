package avro

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/weir/weir/formats/internal/groups"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/record"
)

const (
	magic     = "Obj\x01"
	syncBytes = 16
	schemaKey = "avro.schema"
	codecKey  = "avro.codec"
	// nameKey is the attribute that keeps a field's name where Avro does not allow it.
	nameKey = "weirName"
)

const (
	mostHeaderBytes = 16 << 20
	// Rows that take no bytes are the only ones of which a block can have more than it has bytes.
	mostEmptyRows = 1 << 20
)

// reader reads one file. A group is a block, and its place is its offset after the header.
type reader struct {
	decoder
	file    *io.SectionReader
	inflate groups.Inflate
	sync    []byte
	start   int64
	// untyped is the header's list of untyped parts.
	untyped string

	columns []field
	wanted  []bool
	fields  []string
	left    int64
}

func open(file *io.SectionReader, values *groups.Values, choice groups.Choice) (groups.Source, error) {
	r := &reader{file: file, decoder: decoder{values: values}}
	meta, err := r.readHeader()
	if err != nil {
		return nil, err
	}
	if r.inflate = inflater(meta[codecKey]); r.inflate == nil {
		return nil, fmt.Errorf("its codec is %.20q; weir reads deflate, snappy, zstandard, bzip2 and xz", meta[codecKey])
	}
	r.untyped = meta[schema.UntypedKey]
	root, err := parseSchema(meta[schemaKey])
	if err != nil {
		return nil, fmt.Errorf("its schema: %w", err)
	}
	if r.columns = root.fields; root.kind != "record" {
		r.columns = []field{{"value", root}}
	}
	names := make([]string, len(r.columns))
	for i, column := range r.columns {
		names[i] = column.name
	}
	r.wanted, err = choice.Of(names)
	for i, wanted := range r.wanted {
		if wanted {
			r.fields = append(r.fields, names[i])
		}
	}
	return r, err
}

func (r *reader) readHeader() (map[string]string, error) {
	for size := int64(16 << 10); size <= mostHeaderBytes; size *= 4 {
		head, err := groups.ReadAt(r.file, 0, min(size, r.file.Size()))
		if err != nil {
			return nil, err
		}
		if n := min(len(head), len(magic)); string(head[:n]) != magic[:n] {
			return nil, errors.New("it does not start as an Avro container file does")
		}
		meta := map[string]string{}
		r.in = record.NewReader(head)
		r.in.Next(len(magic))
		for n := r.count(); n > 0; n = r.count() {
			for ; n > 0 && r.in.Err() == nil; n-- {
				key := string(r.sized())
				meta[key] = string(r.sized())
			}
		}
		if r.sync = r.in.Next(syncBytes); r.in.Err() == nil {
			r.start = int64(len(head) - r.in.Len())
			return meta, nil
		}
		if size >= r.file.Size() {
			return nil, fmt.Errorf("%w, within its header", framing.ErrCutShort)
		}
	}
	return nil, errors.New("its header is damaged")
}

func (r *reader) Fields() []string { return r.fields }

func (r *reader) Group(place int64) (rows, next int64, err error) {
	const longestCounts = 20
	at := r.start + place
	if at >= r.file.Size() {
		return 0, 0, io.EOF
	}
	head, err := groups.ReadAt(r.file, at, min(longestCounts, r.file.Size()-at))
	if err != nil {
		return 0, 0, err
	}
	counts := record.NewReader(head)
	rows, size := counts.Varint(), counts.Varint()
	body := at + int64(len(head)-counts.Len())
	if counts.Err() != nil || size < 0 || size > r.file.Size()-body-syncBytes {
		return r.skipToMarker(at, errors.New("its length is wrong"))
	}
	if most := r.values.MostBytes(); size > int64(most) {
		return r.skipToMarker(at, fmt.Errorf("it has over %d bytes; a larger `max_record` allows more", most))
	}
	data, err := groups.ReadAt(r.file, body, size+syncBytes)
	if err != nil {
		return 0, 0, err
	}
	if !bytes.Equal(data[size:], r.sync) {
		return r.skipToMarker(at, errors.New("it does not end with the file's marker"))
	}
	next = body + size + syncBytes - r.start
	data, err = r.inflate(data[:size], r.values.MostBytes())
	if rows < 0 || rows > int64(max(len(data), mostEmptyRows)) || rows == 0 && len(data) > 0 {
		rows, err = 1, errors.Join(err, errors.New("its number of rows is wrong"))
	}
	if err != nil {
		return 0, next, &framing.SkippedRows{Rows: max(rows, 1), Reason: fmt.Errorf("the block at byte %d is damaged: %w", at, err)}
	}
	r.in, r.left = record.NewReader(data), rows
	return rows, next, nil
}

// skipToMarker passes over a block that cannot be trusted to say where it ends.
func (r *reader) skipToMarker(at int64, cause error) (rows, next int64, err error) {
	const window = 1 << 20
	for from := at; from < r.file.Size(); from += window - syncBytes {
		data, err := groups.ReadAt(r.file, from, min(window, r.file.Size()-from))
		if err != nil {
			return 0, 0, err
		}
		if i := bytes.Index(data, r.sync); i >= 0 {
			end := from + int64(i) + syncBytes
			return 0, end - r.start, &framing.SkippedRows{Rows: 1, Reason: fmt.Errorf("the rows in bytes %d to %d cannot be read: a block is damaged: %w", at, end, cause)}
		}
	}
	return 0, 0, fmt.Errorf("%w, within the block at byte %d", framing.ErrCutShort, at)
}

func (r *reader) Row(values []record.Value) error {
	for i, column := range r.columns {
		if r.skipping = !r.wanted[i]; r.skipping {
			r.value(column.node, 0)
		} else {
			values[0], values = r.value(column.node, 0), values[1:]
		}
	}
	if r.left--; r.in.Err() != nil || r.left == 0 && r.in.Len() > 0 {
		return errors.New("the block is damaged: its bytes do not match the file's schema")
	}
	return nil
}
