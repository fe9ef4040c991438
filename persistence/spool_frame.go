package persistence

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"
)

// frameHeaderBytes is the size of a frame's header, which is three little-endian uint32s: the length of the payload,
// the checksum of that length, and the checksum of the payload.
const frameHeaderBytes = 12

func checksum(data []byte) uint32 { return uint32(xxh3.Hash(data)) }

// NewFrame returns an empty frame in the memory of buffer. The caller appends the payload, and passes the frame to
// [Spool.Append].
func NewFrame(buffer []byte) []byte { return append(buffer[:0], make([]byte, frameHeaderBytes)...) }

// sealFrame fills in the header of a frame.
func sealFrame(frame []byte) {
	binary.LittleEndian.PutUint32(frame, uint32(len(frame)-frameHeaderBytes))
	binary.LittleEndian.PutUint32(frame[4:], checksum(frame[:4]))
	binary.LittleEndian.PutUint32(frame[8:], checksum(frame[frameHeaderBytes:]))
}

// frameLength returns the length, with the header, of the frame at the start of data. If the header is incomplete or
// its length is damaged, frameLength returns the length of a header and false.
func frameLength(data []byte) (length int64, valid bool) {
	if len(data) < frameHeaderBytes || checksum(data[:4]) != binary.LittleEndian.Uint32(data[4:]) {
		return frameHeaderBytes, false
	}
	return frameHeaderBytes + int64(binary.LittleEndian.Uint32(data)), true
}

func hasIntactPayload(frame []byte) bool {
	return checksum(frame[frameHeaderBytes:]) == binary.LittleEndian.Uint32(frame[8:])
}
