package persistence

import (
	"fmt"
	"os"
	"slices"
	"strconv"
)

// spoolFile is one of the numbered files of a spool.
type spoolFile struct{ number, size int64 }

// spoolFiles lists a spool's files in order of number.
type spoolFiles []spoolFile

func spoolFileName(number int64) string { return fmt.Sprintf("%012d", number) }

func listSpoolFiles(dir string) (spoolFiles, error) {
	entries, err := os.ReadDir(dir)
	var files spoolFiles
	for _, entry := range entries {
		info, infoErr := entry.Info()
		number, nameErr := strconv.ParseInt(entry.Name(), 10, 64)
		if infoErr == nil && nameErr == nil {
			files = append(files, spoolFile{number: number, size: info.Size()})
		}
	}
	return files, err
}

// nextUnread returns the first position from at on that has data, and the size of the file that the position is in.
// If no data is left, more is false, and next is in the last file or later.
func (files spoolFiles) nextUnread(at SpoolPosition) (next SpoolPosition, size int64, more bool) {
	for _, file := range files {
		if file.number > at.File {
			at = SpoolPosition{File: file.number}
		}
		if file.number == at.File && at.Offset < file.size {
			return at, file.size, true
		}
	}
	return at, 0, false
}

func (files spoolFiles) hasUnread(at SpoolPosition) bool {
	_, _, more := files.nextUnread(at)
	return more
}

// SpoolHasUnread reports whether dir has a spool that holds anything after a position.
func SpoolHasUnread(dir string, at SpoolPosition) bool {
	files, _ := listSpoolFiles(dir)
	return files.hasUnread(at)
}

// SpoolHasFrames reports whether dir has a spool that holds anything, read or not.
func SpoolHasFrames(dir string) bool {
	files, _ := listSpoolFiles(dir)
	return slices.ContainsFunc(files, func(file spoolFile) bool { return file.size > 0 })
}
