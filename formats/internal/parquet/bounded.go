package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"

	"github.com/weir/weir/formats/internal/groups"
	"github.com/weir/weir/record"
)

// Nothing in this file takes memory for a count before it has checked it.

var errPage = errors.New("a page is damaged")

// unmarshal decodes the Thrift struct at the start of data, and returns its length.
func unmarshal(data []byte, into any) (int, error) {
	r := record.NewReader(data)
	if !skipThrift(&r, thriftStruct, 0) {
		return 0, errors.New("it is not well formed")
	}
	length := len(data) - r.Len()
	if err := thrift.Unmarshal(new(thrift.CompactProtocol), data[:length], into); err != nil {
		return 0, err
	}
	return length, nil
}

// The types of Thrift's compact protocol.
const (
	thriftTrue = iota + 1
	thriftFalse
	thriftByte
	thriftI16
	thriftI32
	thriftI64
	thriftDouble
	thriftBinary
	thriftList
	thriftSet
	thriftMap
	thriftStruct
)

// skipThrift passes over a value, and so shows that its lists have the items that they claim.
func skipThrift(r *record.Reader, kind byte, depth int) bool {
	ok := depth < 16
	switch kind {
	case thriftTrue, thriftFalse, thriftByte:
		r.Byte()
	case thriftI16, thriftI32, thriftI64:
		r.Uvarint()
	case thriftDouble:
		r.Uint64()
	case thriftBinary:
		r.Bytes()
	case thriftList, thriftSet:
		head := r.Byte()
		count := int(head >> 4)
		if count == 15 {
			count = r.Count()
		}
		for ; count > 0 && ok; count-- {
			ok = skipThrift(r, head&15, depth+1)
		}
	case thriftMap: // Parquet has none, but a writer may add fields of its own
		count := r.Count()
		var kinds byte
		if count > 0 {
			kinds = r.Byte()
		}
		for ; count > 0 && ok; count-- {
			ok = skipThrift(r, kinds>>4, depth+1) && skipThrift(r, kinds&15, depth+1)
		}
	case thriftStruct:
		for head := r.Byte(); head != 0 && ok; head = r.Byte() {
			if head>>4 == 0 {
				r.Uvarint() // the field's id
			}
			ok = head&15 == thriftTrue || head&15 == thriftFalse || skipThrift(r, head&15, depth+1)
		}
	default:
		return false
	}
	return ok && r.Err() == nil
}

// decodeLevels gives none for a column whose only level is 0.
func decodeLevels(dst, src []byte, most byte, count int) ([]byte, error) {
	if most == 0 {
		return nil, nil
	}
	return decodeRuns(dst, src, bits.Len8(most), count)
}

// decodeRuns reads count values from repeated and bit-packed runs.
func decodeRuns[T byte | int32](dst []T, src []byte, width, count int) ([]T, error) {
	dst = slices.Grow(dst[:0], count)[:count]
	r := record.NewReader(src)
	for out := dst; len(out) > 0; {
		head := r.Uvarint()
		if r.Err() != nil || width > 32 || head >= 1<<33 {
			return nil, errPage
		}
		var held uint64
		if head&1 == 0 {
			for i, b := range r.Next((width + 7) / 8) {
				held |= uint64(b) << (8 * i)
			}
			run := out[:min(head>>1, uint64(len(out)))]
			for i := range run {
				run[i] = T(held)
			}
			out = out[len(run):]
			continue
		}
		run, have := out[:min(head>>1*8, uint64(len(out)))], 0
		packed := r.Next((len(run)*width + 7) / 8)
		if r.Err() != nil {
			break
		}
		for i := range run {
			for ; have < width; have, packed = have+8, packed[1:] {
				held |= uint64(packed[0]) << have
			}
			run[i], held, have = T(held&(1<<width-1)), held>>width, have-width
		}
		out = out[len(run):]
	}
	if r.Err() != nil {
		return nil, errPage
	}
	return dst, nil
}

// skipDeltas passes over count delta-packed integers of at most widest bits.
func skipDeltas(data []byte, count, widest int) (rest []byte, ok bool) {
	r := record.NewReader(data)
	block, parts, total, _ := r.Uvarint(), r.Uvarint(), r.Uvarint(), r.Uvarint()
	if total != uint64(count) || parts == 0 || block < parts || block > 1<<16 {
		return nil, false
	}
	each := int(block / parts)
	for count--; count > 0 && r.Err() == nil; {
		r.Uvarint() // the least delta
		for _, width := range r.Next(int(parts)) {
			if count <= 0 {
				break
			}
			if int(width) > widest {
				return nil, false
			}
			// Some writers leave the padding off the last run.
			r.Next(max(min(each*int(width)/8, r.Len()), (min(each, count)*int(width)+7)/8))
			count -= each
		}
	}
	return r.Rest(), r.Err() == nil
}

// inflate unpacks a page of size bytes.
func inflate(codec format.CompressionCodec, src []byte, size int) ([]byte, error) {
	var unpack groups.Inflate
	switch {
	case codec == format.Uncompressed || len(src) == 0:
		return src, nil
	case codec == format.Snappy:
		unpack = groups.Snappy
	case codec == format.Zstd:
		unpack = groups.Zstd
	case codec == format.Gzip:
		unpack = groups.Streamed(func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) })
	case codec == format.Brotli:
		unpack = groups.Streamed(func(r io.Reader) (io.Reader, error) { return brotli.NewReader(r), nil })
	case codec == format.Lz4Raw:
		unpack = rawLZ4
	case codec == format.Lz4:
		unpack = hadoopLZ4
	default:
		return nil, fmt.Errorf("its codec is %s; weir reads snappy, gzip, zstd, lz4 and brotli", codec)
	}
	data, err := unpack(src, size)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errPage, err)
	}
	if len(data) != size {
		return nil, errPage
	}
	return data, nil
}

func rawLZ4(src []byte, size int) ([]byte, error) {
	data := make([]byte, size)
	n, err := lz4.UncompressBlock(src, data)
	return data[:max(n, 0)], err
}

// hadoopLZ4 reads frames that each have their unpacked length, and then blocks behind their own. Some writers mean a
// bare block by the same codec.
func hadoopLZ4(src []byte, size int) ([]byte, error) {
	data, done, frameEnd := make([]byte, size), 0, 0
	for r := record.NewReader(src); r.Len() >= 4; {
		length := int(binary.BigEndian.Uint32(r.Next(4)) & (1<<31 - 1))
		if done == frameEnd {
			frameEnd += length
			continue
		}
		n, err := lz4.UncompressBlock(r.Next(length), data[done:])
		if err != nil {
			break
		}
		done += n
	}
	if done == size {
		return data, nil
	}
	return rawLZ4(src, size)
}
