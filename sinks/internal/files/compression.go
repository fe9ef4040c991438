package files

import (
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// memberBytes is how much text is gathered before it is compressed. Each run is a whole gzip member or zstd frame,
// and readers join those, so one compressor serves any number of files.
const memberBytes = 1 << 20

type compression struct {
	extension     string
	newCompressor func() compressor
	open          func(packed io.Reader) (io.ReadCloser, error)
}

type compressor interface {
	io.WriteCloser
	Reset(w io.Writer)
}

var compressions = map[string]*compression{
	"gzip": {"gz", func() compressor { return gzip.NewWriter(nil) }, func(packed io.Reader) (io.ReadCloser, error) {
		return gzip.NewReader(packed)
	}},
	"zstd": {"zst", func() compressor {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(memberBytes)) // Fails only on bad options.
		return encoder
	}, func(packed io.Reader) (io.ReadCloser, error) {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)) // Fails only on bad options.
		return decoder.IOReadCloser(), decoder.Reset(packed)
	}},
}
