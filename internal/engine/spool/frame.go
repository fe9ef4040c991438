package spool

import (
	"bytes"
	"encoding/binary"
	"strings"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// appendChunk encodes a chunk as one frame of the log. The encoding is stored.
func appendChunk(dst []byte, chunk *spi.Chunk) []byte {
	dst = record.AppendBytes(dst, chunk.Source)
	dst = record.AppendBytes(dst, chunk.Dialect)
	dst = binary.AppendVarint(dst, chunk.Line)
	dst = binary.AppendUvarint(dst, uint64(len(chunk.Refused)))
	for _, refused := range chunk.Refused {
		dst = binary.AppendVarint(dst, refused.Line)
		dst = record.AppendBytes(dst, refused.Bytes)
		dst = record.AppendBytes(dst, refused.Reason)
	}
	return append(dst, chunk.Data...)
}

// gatherInto returns a function that adds a frame to a chunk, and reports false if the frame must start another chunk.
// Joining frames keeps chunks large when senders send a line at a time.
func gatherInto(chunk *spi.Chunk, reading *spi.Reading) func(frame []byte) bool {
	newline := []byte("\n")
	nextLine := int64(-1)
	return func(frame []byte) bool {
		r := record.NewReader(frame)
		source := r.Text()
		dialect := r.Bytes()
		line := r.Varint()
		switch {
		case nextLine < 0:
			chunk.Source = strings.Clone(source)
			chunk.Dialect = bytes.Clone(dialect)
			chunk.Line = line
		case source != chunk.Source || len(chunk.Data)+r.Len() > spi.ChunkBytes:
			return false
		case reading.Messages:
			chunk.Dialect = append(chunk.Dialect, dialect...)
		case line != nextLine || !bytes.Equal(dialect, chunk.Dialect) || !bytes.HasSuffix(chunk.Data, newline):
			return false
		}
		for range r.Count() {
			refused := spi.Refused{Line: r.Varint(), Bytes: bytes.Clone(r.Bytes()), Reason: string(r.Bytes())}
			chunk.Refused = append(chunk.Refused, refused)
		}
		chunk.Data = append(chunk.Data, r.Rest()...)
		nextLine = line + int64(bytes.Count(r.Rest(), newline))
		return true
	}
}

// damageNotice returns the chunk that stands for frames which cannot be read. It makes one dead letter.
func damageNotice(err error) *spi.Chunk {
	return &spi.Chunk{Source: "the spool", Refused: []spi.Refused{{Reason: err.Error()}}}
}
