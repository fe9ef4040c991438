package groups

import (
	"bytes"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
)

// Inflate unpacks src into new memory, and fails where that would take more than most bytes.
type Inflate func(src []byte, most int) ([]byte, error)

func tooLarge(most int) error { return fmt.Errorf("it unpacks to more than %d bytes", most) }

// Stored is for bytes that are not packed.
func Stored(src []byte, _ int) ([]byte, error) { return src, nil }

// Snappy is for Snappy's block format.
func Snappy(src []byte, most int) ([]byte, error) {
	if size, err := snappy.DecodedLen(src); err == nil && size > most {
		return nil, tooLarge(most)
	}
	return snappy.Decode(nil, src)
}

// Streamed is for a codec that has a reader.
func Streamed(open func(io.Reader) (io.Reader, error)) Inflate {
	return func(src []byte, most int) ([]byte, error) {
		r, err := open(bytes.NewReader(src))
		if err != nil {
			return nil, err
		}
		out, err := io.ReadAll(io.LimitReader(r, int64(most)+1))
		if len(out) > most {
			return nil, tooLarge(most)
		}
		return out, err
	}
}

var zstdReaders = sync.Pool{New: func() any {
	r, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20)) // the options are valid
	return r
}}

// Zstd is for Zstandard.
func Zstd(src []byte, most int) ([]byte, error) {
	r := zstdReaders.Get().(*zstd.Decoder)
	defer zstdReaders.Put(r)
	return Streamed(func(packed io.Reader) (io.Reader, error) { return r, r.Reset(packed) })(src, most)
}

// ReadAt returns size bytes at an offset, having checked that the file has them.
func ReadAt(file *io.SectionReader, offset, size int64) ([]byte, error) {
	if offset < 0 || size < 0 || size > file.Size()-offset {
		return nil, fmt.Errorf("it refers to %d bytes at %d, which it does not have", size, offset)
	}
	data := make([]byte, size)
	if n, err := file.ReadAt(data, offset); n < len(data) {
		return nil, err
	}
	return data, nil
}
