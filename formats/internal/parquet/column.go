package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/parquet-go/parquet-go/format"

	"github.com/weir/weir/formats/internal/groups"
	"github.com/weir/weir/record"
)

const (
	mostPageValues  = 1 << 24
	mostHeaderBytes = 16 << 20
	// readAhead makes one read serve many small pages, since each may be a request to a server.
	readAhead = 256 << 10
)

// column reads one leaf of a row group, a page at a time. Values refer to their page, whose bytes are never used again.
type column struct {
	reader  *reader
	element *format.SchemaElement
	node    *node
	convert func(v *vector, i int) record.Value

	chunk *columnChunk
	// ahead has the bytes from offset on that have been read. left counts the levels in later pages.
	ahead        []byte
	offset, left int64

	dictionary, plain vector
	indexes           []int32
	indexed           bool
	// The page has count levels, of which at are used, and taken of its values.
	definitions, repetitions []byte
	count, at, taken         int
}

func newColumn(r *reader, element *format.SchemaElement, n *node) *column {
	return &column{reader: r, element: element, node: n, convert: converter(element, r.values)}
}

func (c *column) start(chunk *columnChunk) {
	meta := &chunk.MetaData
	c.chunk, c.ahead, c.offset, c.left = chunk, nil, meta.DataPageOffset, meta.NumValues
	if first := meta.DictionaryPageOffset; first > 0 && (first < c.offset || c.offset == 0) {
		c.offset = first
	}
	c.dictionary, c.count, c.at = vector{}, 0, 0
}

func (c *column) fail(err error) {
	panic(damage{fmt.Errorf("column %q near byte %d: %w", c.node.name, c.offset, err)})
}

// more reports whether the row group has another level, and turns to its page.
func (c *column) more() bool {
	for c.at == c.count && c.left > 0 {
		if err := c.readPage(); err != nil {
			c.fail(err)
		}
	}
	return c.at < c.count
}

func (c *column) defined() byte {
	if c.at == c.count && !c.more() {
		c.fail(errors.New("it has fewer values than the row group has rows"))
	}
	if c.node.defined == 0 {
		return 0
	}
	return c.definitions[c.at]
}

func (c *column) repeats() byte { return c.repetitions[c.at] }

var errLevels = errors.New("its levels do not match those of the columns beside it")

func (c *column) skip() {
	if c.defined() == c.node.defined {
		c.fail(errLevels)
	}
	c.at++
}

func (c *column) take() record.Value {
	if c.defined() != c.node.defined {
		c.fail(errLevels)
	}
	c.at, c.taken = c.at+1, c.taken+1
	if c.indexed {
		return c.convert(&c.dictionary, int(c.indexes[c.taken-1]))
	}
	return c.convert(&c.plain, c.taken-1)
}

// fetch has ahead hold size bytes, or all that the file has left.
func (c *column) fetch(size int64) error {
	have := int64(len(c.ahead))
	if have >= size {
		return nil
	}
	size = max(size, min(readAhead, c.chunk.MetaData.TotalCompressedSize))
	more, err := groups.ReadAt(c.reader.file, c.offset+have, min(size, c.reader.file.Size()-c.offset)-have)
	if have > 0 {
		more = append(c.ahead[:have:have], more...)
	}
	c.ahead = more
	return err
}

// nextPage returns a page's header and its bytes as they are stored.
func (c *column) nextPage() (*format.PageHeader, []byte, error) {
	header, length := new(format.PageHeader), 0
	for size := int64(256); length == 0; size *= 16 {
		err := c.fetch(size)
		if err != nil {
			return nil, nil, err
		}
		if length, err = unmarshal(c.ahead, header); err != nil && size >= mostHeaderBytes {
			return nil, nil, fmt.Errorf("a page's header is damaged: %w", err)
		}
	}
	most := int64(c.reader.values.MostBytes())
	stored, unpacked := int64(header.CompressedPageSize), int64(header.UncompressedPageSize)
	if min(stored, unpacked) < 0 || max(stored, unpacked) > most {
		return nil, nil, fmt.Errorf("a page claims %d bytes; the most is %d, or twice `max_record`", unpacked, most)
	}
	end := int64(length) + stored
	if err := c.fetch(end); err != nil || int64(len(c.ahead)) < end {
		return nil, nil, errors.Join(errors.New("a page runs past the end of the file"), err)
	}
	data := c.ahead[length:end:end]
	if header.CRC != 0 && uint32(header.CRC) != crc32.ChecksumIEEE(data) {
		return nil, nil, errors.New("a page is damaged: its checksum is wrong")
	}
	c.ahead, c.offset = c.ahead[end:], c.offset+end
	return header, data, nil
}

func (c *column) readPage() error {
	if c.chunk.FilePath != "" {
		return errors.New("its values are in another file")
	}
	header, data, err := c.nextPage()
	if err != nil {
		return err
	}
	codec, size := c.chunk.MetaData.Codec, int(header.UncompressedPageSize)
	if header.Type == format.DataPageV2 {
		return c.readV2(&header.DataPageHeaderV2.V, data, codec, size)
	}
	if data, err = inflate(codec, data, size); err != nil {
		return err
	}
	switch header.Type {
	case format.DictionaryPage:
		return c.dictionary.decode(c.element, format.Plain, data, int(header.DictionaryPageHeader.V.NumValues))
	case format.DataPage:
		page := &header.DataPageHeader.V
		repetitions, data, err := cutLevels(data, c.node.repeats, page.RepetitionLevelEncoding)
		if err != nil {
			return err
		}
		definitions, data, err := cutLevels(data, c.node.defined, page.DefinitionLevelEncoding)
		if err != nil {
			return err
		}
		return c.decode(int(page.NumValues), repetitions, definitions, page.Encoding, data)
	}
	return nil
}

func (c *column) readV2(page *format.DataPageHeaderV2, data []byte, codec format.CompressionCodec, size int) error {
	middle := int(page.RepetitionLevelsByteLength)
	end := middle + int(page.DefinitionLevelsByteLength)
	if middle < 0 || end < middle || end > min(len(data), size) {
		return errPage
	}
	if page.IsCompressed.Valid && !page.IsCompressed.V {
		codec = format.Uncompressed
	}
	values, err := inflate(codec, data[end:], size-end)
	if err != nil {
		return err
	}
	return c.decode(int(page.NumValues), data[:middle], data[middle:end], page.Encoding, values)
}

func cutLevels(data []byte, most byte, encoding format.Encoding) (levels, rest []byte, err error) {
	switch {
	case most == 0:
		return nil, data, nil
	case encoding != format.RLE:
		return nil, nil, fmt.Errorf("its levels have the encoding %s, which weir does not read", encoding)
	case len(data) < 4 || int64(binary.LittleEndian.Uint32(data)) > int64(len(data)-4):
		return nil, nil, errPage
	}
	end := 4 + int(binary.LittleEndian.Uint32(data))
	return data[4:end], data[end:], nil
}

func (c *column) decode(count int, repetitions, definitions []byte, encoding format.Encoding, data []byte) (err error) {
	if count < 0 || count > mostPageValues || int64(count) > c.left {
		return fmt.Errorf("a page claims %d values", count)
	}
	if c.repetitions, err = decodeLevels(c.repetitions, repetitions, c.node.repeats, count); err != nil {
		return err
	}
	if c.definitions, err = decodeLevels(c.definitions, definitions, c.node.defined, count); err != nil {
		return err
	}
	present := count
	for _, level := range c.definitions {
		if level != c.node.defined {
			present--
		}
	}
	c.count, c.at, c.taken, c.left = count, 0, 0, c.left-int64(count)
	if c.indexed = encoding == format.PlainDictionary || encoding == format.RLEDictionary; !c.indexed || present == 0 { //nolint:staticcheck // older writers still use it
		return c.plain.decode(c.element, encoding, data, present)
	}
	if len(data) == 0 {
		return errPage
	}
	if c.indexes, err = decodeRuns(c.indexes, data[1:], int(data[0]), present); err != nil {
		return err
	}
	for _, index := range c.indexes {
		if index < 0 || int(index) >= c.dictionary.count {
			return errPage
		}
	}
	return nil
}
