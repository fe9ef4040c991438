//go:build linux || darwin || freebsd

package filesystem

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// NextData returns an offset up to which a file is known to hold only zero bytes from a given one on. That is the given
// offset itself, unless the file is local and has a sparse hole there.
func NextData(file File, offset int64) int64 {
	local, ok := file.(*os.File)
	if !ok {
		return offset
	}
	info, err := local.Stat()
	if err != nil {
		return offset
	}
	next, err := local.Seek(offset, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) { // The hole runs to the end.
		return max(offset, info.Size())
	} else if err != nil {
		return offset
	}
	return next
}
