package files

import (
	"bytes"
	"slices"

	"github.com/fxamacker/cbor/v2"
	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
)

// rangeRequest asks for the lines of a local file that start at or after From, and before To.
type rangeRequest struct {
	_ struct{} `cbor:",toarray"`
	// Path need not be UTF-8.
	Path []byte
	// Inode and Stamp are the file's at the listing.
	Inode    uint64
	Stamp    filesystem.Stamp
	From, To int64
	Guess    guess
}

// guess is how the cutter is expected to stand at the start of a range.
type guess struct {
	_          struct{} `cbor:",toarray"`
	State      []byte
	Projection spi.Projection
}

// rangeResult describes the lines that were read. Its zero value says that they have to be read in the usual way.
type rangeResult struct {
	_     struct{} `cbor:",toarray"`
	Start int64
	Cut   framing.RangeCut
	// Before is the hash of the markBytes before Start, and Tail has the range's last bytes for the next mark.
	Before uint64
	Tail   []byte
}

// readRange is [spi.ReceiverPlan.ReadRange]. It fails if this node does not have the file.
func readRange(reading *spi.Reading, encoded []byte, chunk *spi.Chunk) ([]byte, error) {
	var request rangeRequest
	if err := cbor.Unmarshal(encoded, &request); err != nil {
		return nil, err
	}
	file, info, err := filesystem.Local().Open(string(request.Path), filesystem.Info{})
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// Nodes see one inode on a network file system. A copy on each node's own disk has the same size and time.
	isCopy := info.Stamp.Size == request.Stamp.Size && info.Stamp.Modified == request.Stamp.Modified
	if info.ID.Inode != request.Inode && !isCopy {
		return nil, filesystem.ErrChanged
	}
	result, err := request.read(&content{file: file}, reading, chunk)
	if err != nil {
		return nil, err
	}
	return cbor.Marshal(result)
}

func (r *rangeRequest) read(c *content, reading *spi.Reading, chunk *spi.Chunk) (rangeResult, error) {
	start, err := c.lineStart(r.From, r.To)
	if err != nil || start == r.To {
		return rangeResult{}, err
	}
	end, err := c.lineStart(r.To, min(r.To+rangeBytes, r.Stamp.Size))
	if err != nil {
		return rangeResult{}, err
	}
	chunk.Data = slices.Grow(chunk.Data, int(end-start))
	lines := chunk.Data[:end-start]
	if err := c.readAt(lines, start); err != nil {
		return rangeResult{}, err
	}
	// These bytes are read last, so that they show whether the file was emptied and refilled before the lines were read.
	var before [markBytes]byte
	if err := c.readAt(before[:], start-markBytes); err != nil {
		return rangeResult{}, err
	}
	lines = lines[:bytes.LastIndexByte(lines, '\n')+1]
	tail := bytes.Clone(lines[max(0, len(lines)-markBytes):]) // Cutting may rewrite the lines.
	chunk.Data = lines
	cut, ok := framing.CutRange(reading, r.Guess.Projection, r.Guess.State, chunk)
	if !ok {
		return rangeResult{}, nil
	}
	return rangeResult{Start: start, Cut: cut, Before: xxh3.Hash(before[:]), Tail: tail}, nil
}

// lineStart returns the offset of the first line that starts at or after from, or else limit.
func (c *content) lineStart(from, limit int64) (int64, error) {
	var buffer [2 << 10]byte
	for at := from - 1; at+1 < limit; at += int64(len(buffer)) {
		piece := buffer[:min(int64(len(buffer)), limit-at)]
		if err := c.readAt(piece, at); err != nil {
			return 0, err
		}
		if end := bytes.IndexByte(piece, '\n'); end >= 0 {
			return at + int64(end) + 1, nil
		}
	}
	return limit, nil
}
