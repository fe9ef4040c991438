package files

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math"
	"path"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/receivers/internal/sniff"
)

// markBytes is how many of the first and of the last bytes a mark covers. It is part of the stored format.
const markBytes = 1024

// mark recognises a run of bytes from the start of a file, after any decompression.
type mark struct {
	Length     int64
	Head, Tail uint64
}

// damageError says that a compressed file is cut short or corrupt, as one that is still being written is too.
type damageError struct{ error }

func isDamage(err error) bool { return errors.As(err, new(damageError)) }

// content reads a file's bytes, decompressed, and keeps the first and last of them for a mark. The content of an
// archive is its members, with one place between each two so that the end of one is not the start of the next.
type content struct {
	file filesystem.File
	// stamp is the file's when it was opened, and limit is how much of it is read.
	stamp filesystem.Stamp
	limit int64
	// unfinished says that a writer is known to have the file open, and rewritable that bytes may change under a reader.
	unfinished, rewritable bool

	decompress unpacker
	stream     io.Reader
	streamErr  error
	packed     *io.SectionReader

	offset int64
	// start is where the present member starts, and hole is how many zero bytes the content was seen to start with.
	start, hole int64
	head, tail  []byte
	scratch     []byte
}

func (c *catalog) openContent(f *file) (*content, error) {
	if c.outage != nil {
		return nil, c.outage
	}
	file, info, err := c.openFile(f)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, filesystem.ErrChanged
	} else if err != nil {
		return nil, err
	}
	if info.ID != f.ID {
		_ = file.Close()
		return nil, filesystem.ErrChanged
	}
	bytes := &content{
		file: file, stamp: info.Stamp, limit: info.Stamp.Size,
		unfinished: info.Unfinished, rewritable: c.location.Local(),
	}
	if c.unpacks {
		bytes.decompress = unpackerOf(f.path)
	}
	return bytes, nil
}

// unread returns how many of the file's own bytes are left.
func (c *content) unread() int64 {
	if c.packed == nil {
		return c.limit - c.offset
	}
	taken, _ := c.packed.Seek(0, io.SeekCurrent)
	return c.limit - taken
}

func (c *content) close() {
	c.rewind()
	_ = c.file.Close()
}

func (c *content) rewind() {
	closeStream(c.stream)
	c.stream, c.streamErr = nil, nil
	c.head, c.tail = c.head[:0], c.tail[:0]
	c.offset, c.start = 0, 0
	c.hole = 0
}

// member returns the name of the archive's member that is being read, or "" if the file is no archive.
func (c *content) member() string {
	if members, ok := c.stream.(*archive); ok && members.current.name != "" {
		return path.Clean("/" + members.current.name)
	}
	return ""
}

// enterMember goes on after [errMemberEnd].
func (c *content) enterMember() {
	c.stream.(*archive).enter()
	c.streamErr = nil
	c.note([]byte{'\n'})
	c.start = c.offset
}

func (c *content) mark() mark { return mark{c.offset, xxh3.Hash(c.head), xxh3.Hash(c.tail)} }

func (c *content) Read(p []byte) (n int, err error) {
	if c.decompress != nil {
		n, err = c.readStream(p)
	} else {
		n, err = c.readPlain(p)
	}
	c.note(p[:n])
	return n, err
}

// note moves past bytes that were read.
func (c *content) note(p []byte) {
	if c.hole == c.offset {
		c.hole += int64(framing.LeadingZeros(p))
	}
	c.offset += int64(len(p))
	c.head = append(c.head, p[:min(len(p), markBytes-len(c.head))]...)
	last := p[max(0, len(p)-markBytes):]
	kept := c.tail[max(0, len(c.tail)+len(last)-markBytes):]
	c.tail = append(append(c.tail[:0], kept...), last...)
}

func (c *content) readPlain(p []byte) (int, error) {
	if c.offset >= c.limit {
		return 0, io.EOF
	}
	p = p[:min(int64(len(p)), c.limit-c.offset)]
	if err := c.readAt(p, c.offset); err != nil {
		return 0, err
	}
	if !c.rewritable {
		return len(p), nil
	}
	// Had the file been emptied and refilled since the last read, these bytes would belong to other records.
	c.scratch = append(c.scratch[:0], c.tail...)
	if err := c.readAt(c.scratch, c.offset-int64(len(c.tail))); err != nil {
		return 0, err
	}
	if !bytes.Equal(c.scratch, c.tail) {
		return 0, filesystem.ErrChanged
	}
	return len(p), nil
}

func (c *content) readAt(p []byte, offset int64) error {
	n, err := c.file.ReadAt(p, offset)
	switch {
	case n == len(p):
		return nil
	case errors.Is(err, io.EOF):
		return filesystem.ErrChanged
	}
	return err
}

// readStream fills p if it can: decompressors give little at a time, which would make for small chunks.
func (c *content) readStream(p []byte) (n int, err error) {
	if c.stream == nil && c.streamErr == nil {
		var stream io.Reader
		c.packed = io.NewSectionReader(c.file, 0, c.limit)
		stream, c.streamErr = c.decompress(c.packed)
		if c.streamErr == nil {
			c.stream = stream
		} else if errors.Is(c.streamErr, io.EOF) && c.limit > 0 { // It ends in its header.
			c.streamErr = io.ErrUnexpectedEOF
		}
	}
	for n < len(p) && c.streamErr == nil {
		var more int
		more, c.streamErr = c.stream.Read(p[n:])
		n += more
	}
	switch err = c.streamErr; {
	case n > 0 || err == nil:
		return n, nil
	case errors.Is(err, io.EOF) || errors.Is(err, errMemberEnd) || errors.As(err, new(*fs.PathError)):
		return 0, err
	}
	return 0, damageError{err}
}

// seek goes to an offset. If the content is shorter, it stops at the end and returns [io.EOF] or a [damageError].
func (c *content) seek(offset int64) error {
	if offset == c.offset {
		return nil
	}
	if c.decompress != nil {
		if offset < c.offset {
			c.rewind()
		}
		_, err := io.CopyN(io.Discard, c, offset-c.offset)
		for errors.Is(err, errMemberEnd) {
			c.enterMember()
			_, err = io.CopyN(io.Discard, c, offset-c.offset)
		}
		return err
	}
	c.offset = min(offset, c.limit)
	size := min(c.offset, markBytes)
	c.head, c.tail = make([]byte, size), make([]byte, size)
	err := c.readAt(c.head, 0)
	if copy(c.tail, c.head); err == nil && c.offset > size {
		err = c.readAt(c.tail, c.offset-size)
	}
	if err != nil {
		return err
	}
	if c.offset < offset {
		return io.EOF
	}
	return nil
}

// likeness is how a file's content compares with a mark.
type likeness uint8

const (
	different likeness = iota
	// shorter content starts with the same markBytes, but ends before the mark does.
	shorter
	// unfinished content is compressed, and breaks off before it shows whether it is the same.
	unfinished
	same
)

func (c *content) compare(m mark) (likeness, error) {
	if c.decompress != nil && c.limit == 0 {
		return unfinished, nil
	}
	err := c.seek(min(m.Length, markBytes))
	if errors.Is(err, io.EOF) || err == nil && c.mark().Head != m.Head {
		return different, nil
	}
	if err == nil {
		err = c.seek(m.Length)
	}
	switch {
	case err == nil && c.mark() == m:
		return same, nil
	case errors.Is(err, io.EOF):
		return shorter, nil
	case isDamage(err):
		return unfinished, nil
	}
	return different, err
}

// whole returns the mark of all that can be read.
func (c *content) whole() (mark, error) {
	if err := c.seek(math.MaxInt64); !errors.Is(err, io.EOF) && !isDamage(err) {
		return mark{}, err
	}
	return c.mark(), nil
}

// describeStart returns a remark on what a file that cannot be unpacked is, since its ending may be wrong.
func (c *content) describeStart() string {
	sample := make([]byte, min(c.limit, sniff.SampleBytes))
	if c.readAt(sample, 0) != nil {
		return ""
	}
	return sniff.DescribeStart(sample)
}
