package spool

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strconv"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/record"
)

// Folder finds a job's spools on one node's disk, whether or not the job is running.
type Folder struct {
	// Dir is the job's folder.
	Dir string
	// Node is empty outside a cluster. It matters only where a checkpoint is read.
	Node string
}

func (f Folder) parent() string { return filepath.Join(f.Dir, "spool") }

// Path returns the folder of the step with some [job.Step.Number].
func (f Folder) Path(step int) string { return filepath.Join(f.parent(), strconv.Itoa(step)) }

// Steps returns the numbers of the steps whose spools hold anything.
func (f Folder) Steps() []int {
	var numbers []int
	folders, _ := os.ReadDir(f.parent()) // Most jobs have none.
	for _, folder := range folders {
		number, err := strconv.Atoi(folder.Name())
		if err == nil && persistence.SpoolHasFrames(f.Path(number)) {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// HasUnread reports whether a step's spool holds input that a checkpoint has not read.
func (f Folder) HasUnread(saved *checkpoint.Checkpoint, step int) bool {
	return persistence.SpoolHasUnread(f.Path(step), f.committed(saved, step))
}

// Delete deletes the spools of a job that is not running.
func (f Folder) Delete() error { return os.RemoveAll(f.parent()) }

func (f Folder) committed(saved *checkpoint.Checkpoint, step int) persistence.SpoolPosition {
	return decodePosition(saved.Get(checkpoint.Position.Key(step) + checkpoint.SpoolSplit(f.Node)).Value)
}

func encodePosition(at persistence.SpoolPosition) []byte {
	return binary.AppendVarint(binary.AppendVarint(nil, at.File), at.Offset)
}

func decodePosition(data []byte) persistence.SpoolPosition {
	r := record.NewReader(data)
	return persistence.SpoolPosition{File: r.Varint(), Offset: r.Varint()}
}
