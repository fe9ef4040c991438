package persistence

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// badgerSyncsWrites is false where a sync of a file covers what was written through a map of it. The store then syncs
// once for each commit, where Badger would sync both of its logs for each write.
const badgerSyncsWrites = false

// syncMapped makes durable what Badger has written to one of its logs.
func syncMapped(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	err = unix.Fdatasync(int(file.Fd()))
	for errors.Is(err, unix.EINTR) {
		err = unix.Fdatasync(int(file.Fd()))
	}
	if err != nil {
		return &os.PathError{Op: "sync", Path: path, Err: err}
	}
	return nil
}

var zeros [1 << 20]byte

// prepareRange writes zeros where Badger is about to write through its map of a sparse file. A full disk then gives an
// error here, and not a signal there. It also keeps the kernel from reading ahead into the hole, in large pages that
// each sync would write whole: a commit of 12 KB would write 400 KB.
func prepareRange(path string, offset, length int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if offset == logHeaderBytes {
		// Writing the header began a read-ahead, which would go on from any page that it has left.
		_ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
	}
	for done := int64(0); done < length && err == nil; done += int64(len(zeros)) {
		_, err = file.WriteAt(zeros[:min(length-done, int64(len(zeros)))], offset+done)
	}
	return errors.Join(err, file.Close())
}

// evictUpTo takes a shared map of a file out of the process's memory, from the file's start to the end of value. The
// value lies in that map, at offset. The pages stay in the kernel's cache, and nothing that was written is lost.
func evictUpTo(value []byte, offset int64) {
	if len(value) == 0 {
		return
	}
	start := uintptr(unsafe.Pointer(&value[0])) - uintptr(offset)
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, uintptr(offset)+uintptr(len(value)), unix.MADV_DONTNEED)
}
