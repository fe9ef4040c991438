package files

import (
	"bytes"
	"errors"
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

// packer compresses runs of text, one at a time.
type packer struct {
	compression *compression
	// compressor is nil until it is needed.
	compressor compressor
	packed     bytes.Buffer
}

// pack returns a whole gzip member or zstd frame, which is valid until the next call.
func (p *packer) pack(text []byte) ([]byte, error) {
	if p.compressor == nil {
		p.compressor = p.compression.newCompressor()
	}
	p.packed.Reset()
	p.compressor.Reset(&p.packed)
	_, err := p.compressor.Write(text)
	err = errors.Join(err, p.compressor.Close())
	return p.packed.Bytes(), err
}
