// Package avro registers the format of Avro's container files. It carries no promise to other modules.
package avro

import (
	"bytes"
	"cmp"
	"compress/bzip2"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"sync"
	"time"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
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
	codec, ok := packers()[cmp.Or(o.Codec, "snappy")]
	if !ok {
		problem = plugin.BadOption("compression", "avro has no codec %q; choose snappy, gzip, zstd or none", o.Codec)
	}
	newEncoder, err := schema.Plan(p, o, schema.Format{
		NewFile:  func(columns []schema.Type, zone *time.Location) schema.File { return newWriter(columns, zone, codec) },
		Describe: groups.Describer(open), Adapt: adapt,
	})
	return newEncoder, errors.Join(problem, err)
}

// packer is a codec for writing, under Avro's name for it.
type packer struct {
	name string
	pack func(dst, src []byte) []byte
}

func packers() map[string]packer {
	return map[string]packer{
		"none": {"null", func(dst, src []byte) []byte { return append(dst, src...) }},
		"snappy": {"snappy", func(dst, src []byte) []byte {
			return binary.BigEndian.AppendUint32(snappy.Encode(dst[:cap(dst)], src), crc32.ChecksumIEEE(src))
		}},
		"gzip": {"deflate", deflate},
		"zstd": {"zstandard", func(dst, src []byte) []byte { return zstdWriter().EncodeAll(src, dst) }},
	}
}

var zstdWriter = sync.OnceValue(func() *zstd.Encoder {
	w, _ := zstd.NewWriter(nil, zstd.WithWindowSize(1<<20)) // the option is valid
	return w
})

var deflaters = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, flate.DefaultCompression) // the level is valid
	return w
}}

func deflate(dst, src []byte) []byte {
	w, out := deflaters.Get().(*flate.Writer), bytes.NewBuffer(dst)
	defer deflaters.Put(w)
	w.Reset(out)
	_, _ = w.Write(src) // a buffer takes everything
	_ = w.Close()
	return out.Bytes()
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
