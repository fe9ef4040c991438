// Package avro registers the format of Avro's container files. It carries no promise to other modules.
package avro

import (
	"cmp"
	"compress/bzip2"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"runtime"
	"sync"
	"time"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"
	"github.com/twmb/avro/ocf"
	"github.com/ulikunitz/xz"

	"github.com/weir/weir/formats/groups"
	"github.com/weir/weir/formats/schema"
	"github.com/weir/weir/plugin"
)

const (
	magic     = "Obj\x01"
	syncBytes = 16
	schemaKey = "avro.schema"
	codecKey  = "avro.codec"
	// nameKey is the attribute that keeps a field's name where Avro does not allow it.
	nameKey = "weirName"
)

func init() {
	plugin.Default.AddFormat(plugin.Format{
		Name: "avro", Extension: "avro",
		PlanFileReading: func(p *plugin.Planner, o plugin.ReadOptions) (plugin.OpenFile, error) { return groups.Plan(p, o, open) },
		PlanFileWriting: planWriting,
	})
}

func planWriting(p *plugin.Planner, o plugin.WriteOptions) (func() plugin.FileEncoder, error) {
	var problem error
	newCodec, ok := codecs[cmp.Or(o.Codec, "snappy")]
	if !ok {
		problem = plugin.BadOption("compression", "avro has no codec %q; choose snappy, gzip, zstd or none", o.Codec)
	}
	newEncoder, err := schema.Plan(p, o, schema.Format{
		NewFile: func(columns []schema.Type, zone *time.Location) schema.File {
			return newWriter(columns, zone, newCodec())
		},
		Describe: groups.Describer(open), Adapt: adapt,
	})
	return newEncoder, errors.Join(problem, err)
}

// codecs makes the codec for each value of `compression`. A nil codec leaves blocks uncompressed.
var codecs = map[string]func() ocf.Codec{
	"none":   func() ocf.Codec { return nil },
	"snappy": ocf.SnappyCodec,
	"gzip":   func() ocf.Codec { return ocf.DeflateCodec(flate.DefaultCompression) },
	// A Zstandard encoder takes megabytes, so all open files share one.
	"zstd": sync.OnceValue(func() ocf.Codec {
		options := []zstd.EOption{zstd.WithWindowSize(1 << 20), zstd.WithEncoderConcurrency(runtime.GOMAXPROCS(0))}
		return ocf.NopCloser(ocf.MustZstdCodec(options, nil))
	}),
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
