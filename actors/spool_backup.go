package actors

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

// A sender may have been acknowledged for input that is still in the spool, so a backup holds that input too, as pieces
// of frames. Each piece is a split of its receiver, whose position is the offset read so far. The commit that ends a
// split so deletes its piece, and each record counts once.
const (
	restoredSplits     = "restored/"
	restoredPieceBytes = 1 << 20
)

// heldSpools has a job's spools on this node, by step number.
type heldSpools map[int]*persistence.Spool

func holdSpools(dir string) (heldSpools, error) {
	held := heldSpools{}
	for _, number := range StoredSpools(dir) {
		log, err := persistence.HoldSpool(spoolDir(dir, number))
		if err != nil {
			held.release()
			return nil, err
		}
		held[number] = log
	}
	return held, nil
}

func (h heldSpools) release() {
	for _, log := range h {
		log.Release()
	}
}

// addUnread adds to a backup what the spools hold after the positions of its commit.
func (h heldSpools) addUnread(backup *persistence.BackupWriter, s *Snapshot) error {
	for _, step := range readJSON[identity](s.view.Get(keyIdentity)).Steps.Steps {
		log := h[step.Number]
		if log == nil {
			continue
		}
		// The time puts these splits behind any that the job was itself restored with.
		began, pieces := time.Now().UnixNano(), 0
		err := unreadPieces(log, committedSpool(s.view, step.Number, s.node), func(piece []byte) error {
			pieces++
			name := fmt.Sprintf("spooled-%020d-%d-%06d", began, step.Number, pieces)
			key := stepKey(step.Number, underPosition+restoredSplits+name)
			return backup.Add(key, persistence.Entry{Piece: name, Value: restoredPosition(0)}, piece)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func unreadPieces(log *persistence.Spool, at persistence.SpoolPosition, take func(piece []byte) error) (err error) {
	var piece []byte
	buffer := make([]byte, restoredPieceBytes)
	for {
		at, err = log.Read(at, buffer, func(frame []byte) bool {
			piece = record.AppendBytes(piece, frame)
			return true
		})
		ended := errors.Is(err, io.EOF)
		switch {
		case errors.Is(err, persistence.ErrDamaged):
			piece = record.AppendBytes(piece, appendChunk(nil, damageNotice(err)))
		case err != nil && !ended:
			return err
		}
		if len(piece) >= restoredPieceBytes || ended && len(piece) > 0 {
			if err := take(piece); err != nil {
				return err
			}
			piece = piece[:0]
		}
		if ended {
			return nil
		}
	}
}

// restoredInput reads the splits that a backup has brought, in order.
type restoredInput struct {
	ledger *persistence.Ledger
	splits []restoredSplit
	// frames is the piece of the first split, once that has been loaded.
	frames []byte
}

type restoredSplit struct {
	name, piece string
	offset      int
}

// newRestoredInput goes on from a receiver's positions, which are later than the generation's view if it has read.
func newRestoredInput(g *generation, number int, positions map[string][]byte) restoredInput {
	input := restoredInput{ledger: g.ledger}
	for rest, entry := range g.view.Under(stepKey(number, underPosition+restoredSplits)) {
		if position, unread := positions[restoredSplits+rest]; unread {
			r := record.NewReader(position)
			input.splits = append(input.splits, restoredSplit{restoredSplits + rest, entry.Piece, int(r.Uvarint())})
		}
	}
	return input
}

// read gives take the first split's next frames, until it returns false, and returns the split's new position.
func (in *restoredInput) read(take func(frame []byte) bool) (position plugin.Position, err error) {
	split := &in.splits[0]
	if in.frames == nil {
		in.frames, err = in.ledger.Get(split.piece, nil)
		if errors.Is(err, persistence.ErrDamaged) {
			err = plugin.Fatal(err)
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
		in.splits, in.frames = in.splits[1:], nil
	}
	return position, nil
}

func restoredPosition(offset int) []byte { return binary.AppendUvarint(nil, uint64(offset)) }
