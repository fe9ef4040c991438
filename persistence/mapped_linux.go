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
	return withDescriptor("sync", path, unix.Fdatasync)
}

// allocate gives a range of a sparse file its blocks, if the file system can.
func allocate(path string, offset, length int64) error {
	err := withDescriptor("allocate", path, func(fd int) error {
		return unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, offset, length)
	})
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

func withDescriptor(operation, path string, call func(fd int) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	err = call(int(file.Fd()))
	for errors.Is(err, unix.EINTR) {
		err = call(int(file.Fd()))
	}
	if err != nil {
		return &os.PathError{Op: operation, Path: path, Err: err}
	}
	return nil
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
