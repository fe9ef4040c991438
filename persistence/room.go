package persistence

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/shirou/gopsutil/v4/disk"
)

const (
	// A commit needs the most free space and a deletion the least, so that segments which fill the disk before their
	// commit can still be deleted.
	spaceToCommit = 64 << 20
	spaceToPut    = 32 << 20
	spaceToFree   = 16 << 20

	// handlesToOpen is high enough that a store which opens leaves file handles for a small job to run.
	handlesToOpen  = 32
	handlesToWrite = 3

	makeRoom = "make room on that disk"
)

// CheckSpace fails unless the disk that holds dir has the needed number of bytes free.
func CheckSpace(dir string, needed uint64) error { return checkSpace(dir, needed, needed) }

// checkSpace fails below least, but its error asks for all the space that is needed to go on.
func checkSpace(dir string, least, needed uint64) error {
	usage, err := disk.Usage(dir)
	if err != nil || usage.Free >= least {
		return err
	}
	return fmt.Errorf("the disk that holds %s is full, and a commit needs %s free; %s",
		dir, humanize.IBytes(needed), makeRoom)
}

// IsFullDisk reports whether a full disk caused an error. It matches the text, because the error may come from another
// node, or from a library that does not wrap its causes.
func IsFullDisk(err error) bool {
	signs := []string{makeRoom, "no space left on device", "disk quota exceeded", "not enough space on the disk"}
	if err == nil {
		return false
	}
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(err.Error(), sign) })
}

// checkRoom checks for free space and file handles before Badger writes, because Badger cannot report a lack of either.
// Badger writes through memory maps, so a full disk kills the process. When Badger cannot open a file, it exits the
// process or retries for ever.
func checkRoom(dir string, space uint64, handles int) error {
	if err := checkSpace(dir, space, spaceToCommit); err != nil {
		return err
	}
	if err := checkHandles(handles); err != nil {
		return fmt.Errorf("too few file handles are left; raise the limit on open files (ulimit -n): %w", err)
	}
	return nil
}

// checkHandles fails unless n more files can be open at once.
func checkHandles(n int) error {
	if n == 0 {
		return nil
	}
	file, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer file.Close()
	return checkHandles(n - 1)
}
