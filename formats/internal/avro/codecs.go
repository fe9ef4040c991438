package avro

import (
	"bytes"
	"compress/bzip2"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"runtime"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"
	"github.com/twmb/avro/ocf"
	"github.com/ulikunitz/xz"

	"github.com/weir/weir/formats/internal/groups"
)

// codecs makes the codec for each value of `compression`. A nil codec leaves blocks uncompressed.
var codecs = map[string]func() ocf.Codec{
	"none":   func() ocf.Codec { return nil },
	"snappy": ocf.SnappyCodec,
	"gzip":   func() ocf.Codec { return fastDeflate{ocf.DeflateCodec(flate.DefaultCompression)} },
	// A Zstandard encoder takes megabytes, so all open files share one.
	"zstd": sync.OnceValue(func() ocf.Codec {
		options := []zstd.EOption{zstd.WithWindowSize(1 << 20), zstd.WithEncoderConcurrency(runtime.GOMAXPROCS(0))}
		return ocf.NopCloser(ocf.MustZstdCodec(options, nil))
	}),
}

// fastDeflate compresses with klauspost's flate. The library uses that of the standard library, with which a job that
// writes Avro takes three times the CPU time.
type fastDeflate struct{ ocf.Codec }

var deflaters = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, flate.DefaultCompression) // the level is valid
	return w
}}

func (fastDeflate) Compress(src []byte) ([]byte, error) {
	w := deflaters.Get().(*flate.Writer)
	defer deflaters.Put(w)
	var out bytes.Buffer
	w.Reset(&out)
	_, err := w.Write(src)
	err = errors.Join(err, w.Close())
	return out.Bytes(), err
}

// inflater returns nil for a codec that cannot be read.
func inflater(codec string) groups.Inflate {
	switch codec {
	case "", "null":
		return groups.Stored
	case "deflate":
		return groups.Streamed(func(r io.Reader) (io.Reader, error) { return flate.NewReader(r), nil })
	case "bzip2":
		return groups.Streamed(func(r io.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil })
	case "xz":
		return groups.Streamed(func(r io.Reader) (io.Reader, error) { return xz.NewReader(r) })
	case "zstandard":
		return groups.Zstd
	case "snappy":
		return func(src []byte, most int) ([]byte, error) {
			end := max(len(src)-crc32.Size, 0)
			out, err := groups.Snappy(src[:end], most)
			if err == nil && crc32.ChecksumIEEE(out) != binary.BigEndian.Uint32(src[end:]) {
				err = errors.New("its checksum is wrong")
			}
			return out, err
		}
	}
	return nil
}
