package spool

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// A sender may have been acknowledged for input that is still in the spool, so a backup holds that input too, as
// segments of frames. Each segment is a split of its receiver, whose position is the offset read so far. The commit that
// ends such a split thereby deletes its segment, and each record counts once.
const restoredSplitPrefix = "restored/"

// Held is a job's spools on one node, kept from being trimmed while a backup is taken.
type Held struct {
	folder Folder
	logs   map[int]*persistence.Spool // by step number
}

// Hold keeps what the spools have now until [Held.Release] is called.
func (f Folder) Hold() (*Held, error) {
	held := &Held{folder: f, logs: map[int]*persistence.Spool{}}
	for _, step := range f.Steps() {
		log, err := persistence.HoldSpool(f.Path(step))
		if err != nil {
			held.Release()
			return nil, err
		}
		held.logs[step] = log
	}
	return held, nil
}

// IsEmpty reports whether no spool holds anything.
func (h *Held) IsEmpty() bool { return len(h.logs) == 0 }

// Release lets go of the spools.
func (h *Held) Release() {
	for _, log := range h.logs {
		log.Release()
	}
}

// AddUnread adds to the backup of a checkpoint what the spools hold after its positions.
func (h *Held) AddUnread(backup *persistence.BackupWriter, saved *checkpoint.Checkpoint) error {
	for _, step := range saved.Identity().Steps.Steps {
		log := h.logs[step.Number]
		if log == nil {
			continue
		}
		// The time puts these splits behind any that the job was itself restored with.
		began := time.Now().UnixNano()
		segments := 0
		err := eachUnreadSegment(log, h.folder.committed(saved, step.Number), func(data []byte) error {
			segments++
			name := fmt.Sprintf("spooled-%020d-%d-%06d", began, step.Number, segments)
			key := checkpoint.Position.Key(step.Number) + restoredSplitPrefix + name
			return backup.Add(key, persistence.Entry{Segment: name, Value: restoredPosition(0)}, data)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func eachUnreadSegment(log *persistence.Spool, at persistence.SpoolPosition, take func(data []byte) error) error {
	var data []byte
	add := func(frame []byte) bool {
		data = record.AppendBytes(data, frame)
		return true
	}
	buffer := make([]byte, checkpoint.SegmentBytes)
	for {
		var err error
		at, err = log.Read(at, buffer, add)
		ended := errors.Is(err, io.EOF)
		switch {
		case errors.Is(err, persistence.ErrDamaged):
			add(appendChunk(nil, damageNotice(err)))
		case err != nil && !ended:
			return err
		}
		if len(data) >= checkpoint.SegmentBytes || ended && len(data) > 0 {
			if err := take(data); err != nil {
				return err
			}
			data = data[:0]
		}
		if ended {
			return nil
		}
	}
}

// restoredInput reads the splits that a backup has brought, in order.
type restoredInput struct {
	saved  *checkpoint.Checkpoint
	splits []restoredSplit
	// frames is the segment of the first split, once that has been loaded.
	frames []byte
}

type restoredSplit struct {
	name, segment string
	offset        int
}

// newRestoredInput goes on from a receiver's positions, which are later than the checkpoint's if it has read since.
func newRestoredInput(saved *checkpoint.Checkpoint, step int, positions map[string][]byte) restoredInput {
	input := restoredInput{saved: saved}
	for rest, entry := range saved.Under(checkpoint.Position.Key(step) + restoredSplitPrefix) {
		name := restoredSplitPrefix + rest
		if position, unread := positions[name]; unread {
			r := record.NewReader(position)
			input.splits = append(input.splits, restoredSplit{name: name, segment: entry.Segment, offset: int(r.Uvarint())})
		}
	}
	return input
}

// read gives take the first split's next frames, until take returns false, and returns the split's new position.
func (in *restoredInput) read(take func(frame []byte) bool) (position spi.Position, err error) {
	split := &in.splits[0]
	if in.frames == nil {
		in.frames, err = in.saved.Segment(split.segment, nil)
		if errors.Is(err, persistence.ErrDamaged) {
			err = spi.Fatal(err)
		}
		if err != nil {
			return position, err
		}
	}
	r := record.NewReader(in.frames[split.offset:])
	for r.Len() > 0 && take(r.Bytes()) {
		split.offset = len(in.frames) - r.Len()
	}
	position.Split = split.name
	if split.offset < len(in.frames) {
		position.Value = restoredPosition(split.offset)
	} else {
		in.splits = in.splits[1:]
		in.frames = nil
	}
	return position, nil
}

func restoredPosition(offset int) []byte { return binary.AppendUvarint(nil, uint64(offset)) }
