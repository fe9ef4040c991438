package files

import (
	"context"
	"errors"
	"io"
	"reflect"

	"github.com/fxamacker/cbor/v2"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/internal/sniff"
)

const (
	// rangeBytes leaves a chunk room for the rest of the range's last line.
	rangeBytes = spi.ChunkBytes - 16<<10
	// smallestRange is the least that costs less to hand out than to read.
	smallestRange = 128 << 10
	// Each range that is read in vain adds missCost to the doubt, and each chunk takes 1 off. No range is started beyond
	// mostDoubt, so input that never fits is read only a quarter more than once.
	missCost, mostDoubt = 4, 16
)

// ranges has the large plain files of a local path read on other cores, a range of lines at a time.
//
// The reader still passes through each file in order, with its one cutter. When it comes to the start of a range that
// was cut from the cutter's own state, and that follows the very bytes that it has last seen, it takes the range's chunk
// and leaps to its end. It reads all else itself: a file's first bytes and its unfinished end, and any range that has
// failed or does not fit, as when it starts within a quoted cell or the file has changed. So positions, line numbers
// and the order of records are the same as without ranges, and a range needs no recovery of its own.
type ranges struct {
	// readers is nil if there are no other cores.
	readers spi.RangeReaders
	// started is in the order of reading, and all of them were started with guess.
	started []startedRange
	guess   guess
	doubt   int
}

type startedRange struct {
	spi.Range
	file *file
}

// cutText fills chunk from the current file, with a range if one fits, and otherwise as the cutter does.
func (r *reader) cutText(ctx context.Context, v *visit, chunk *spi.Chunk) error {
	rs := &r.ranges
	rs.doubt = max(0, rs.doubt-1)
	rs.startMore(v, r.queue)
	for rs.hasOf(v.file) {
		var next rangeResult
		err := cbor.Unmarshal(rs.started[0].Wait(ctx), &next)
		if err != nil || next.Cut.Bytes == 0 || next.Start < v.bytes.offset || next.Start+next.Cut.Bytes > v.bytes.limit {
			rs.miss()
			continue
		}
		if next.Start > v.bytes.offset || v.cutter.Pending() {
			err := v.cutter.Cut(io.LimitReader(v, next.Start-v.bytes.offset), chunk)
			if !errors.Is(err, io.EOF) {
				return err
			}
		}
		if !v.skipRange(next, rs.guess, chunk) {
			rs.miss()
			continue
		}
		rs.pop().Take(chunk)
		return nil
	}
	return v.cutter.Cut(v, chunk)
}

// skipRange goes to the end of a range that starts where the visit stands, and reports false if the range does not fit.
func (v *visit) skipRange(next rangeResult, guessed guess, chunk *spi.Chunk) bool {
	follows := v.bytes.offset == next.Start && v.bytes.mark().Tail == next.Before
	if !follows || !reflect.DeepEqual(v.projection, guessed.Projection) {
		return false
	}
	if !v.cutter.SkipRange(guessed.State, next.Cut, chunk) {
		return false
	}
	v.bytes.note(next.Tail)
	v.bytes.offset = next.Start + next.Cut.Bytes
	v.suspect = false
	return true
}

// startMore starts on the rest of the current file, and then on the new files that are queued. Those are guessed to be
// like the current file, so that the cores have work while the reader goes from one file to the next.
func (rs *ranges) startMore(v *visit, queue []*file) {
	if rs.readers == nil || v.bytes.decompress != nil {
		return
	}
	present := guess{State: v.cutter.RangeState(), Projection: v.projection}
	if present.State == nil {
		return
	}
	if !reflect.DeepEqual(present, rs.guess) {
		rs.discardAll()
		rs.guess = present
	}
	if rs.doubt > mostDoubt || !rs.startIn(v.file, v.bytes.offset) {
		return
	}
	for _, f := range queue[:min(len(queue), rs.readers.Ahead())] {
		if f.Stamp.Size < smallestRange {
			continue
		}
		if f.split != nil || compressed(f.path) || !rs.startIn(f, 0) {
			return
		}
	}
}

// startIn starts ranges of a file from an offset on, and reports whether it has come to the file's end.
func (rs *ranges) startIn(f *file, offset int64) (isDone bool) {
	// The reader needs the first bytes to tell what a file is.
	from := max(offset, f.ranged, sniff.SampleBytes)
	for ; f.Stamp.Size-from >= smallestRange; from = f.ranged {
		if len(rs.started) >= rs.readers.Ahead() {
			return false
		}
		f.ranged = min(from+rangeBytes, f.Stamp.Size)
		request, _ := cbor.Marshal(rangeRequest{ // None of its types can fail.
			Path: []byte(f.path), Inode: f.ID.Inode, Stamp: f.Stamp, From: from, To: f.ranged, Guess: rs.guess,
		})
		rs.started = append(rs.started, startedRange{Range: rs.readers.Start(request), file: f})
	}
	return true
}

func (rs *ranges) hasOf(f *file) bool { return len(rs.started) > 0 && rs.started[0].file == f }

func (rs *ranges) pop() spi.Range {
	first := rs.started[0]
	rs.started = rs.started[1:]
	return first.Range
}

func (rs *ranges) miss() {
	rs.pop().Discard()
	rs.doubt += missCost
}

// leave discards the ranges of a file whose turn is over.
func (rs *ranges) leave(f *file) {
	for rs.hasOf(f) {
		rs.miss()
	}
	f.ranged = 0
}

func (rs *ranges) discardAll() {
	for len(rs.started) > 0 {
		rs.leave(rs.started[0].file)
	}
}
