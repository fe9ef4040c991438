package receivers

import (
	"io"
	"io/fs"
	"os"
	"time"
)

// fileSystem is what the files receiver needs of a place that holds files. Paths are absolute and use slashes. An
// error is an [fs.PathError], which for a missing path is [fs.ErrNotExist].
type fileSystem interface {
	// List returns what is in a folder.
	List(folder string) ([]fs.DirEntry, error)
	// Stat follows symbolic links.
	Stat(path string) (fileInfo, error)
	// Open also describes the very file that it opened.
	Open(path string) (handle, fileInfo, error)
}

type handle interface {
	io.ReaderAt
	io.Closer
}

type fileInfo struct {
	ID     identity
	Stamp  stamp
	Device uint64
	// Type is 0 for a regular file.
	Type fs.FileMode
}

// identity stays with a file when it is renamed.
type identity struct {
	Inode uint64
	// Origin is the time of birth, which tells a reused inode apart and outlasts a remount, or failing that the device.
	Origin int64
}

// stamp changes when a file does. Its times are Unix nanoseconds.
type stamp struct{ Size, Modified, Changed int64 }

// reliable reports whether a write after now is sure to give another stamp, which the coarse clocks of file systems
// do not promise for a file that was just written.
func (s stamp) reliable(now time.Time) bool {
	last, grain := max(s.Modified, s.Changed), 20*time.Millisecond
	if last%int64(time.Second) == 0 {
		grain = 2 * time.Second
	}
	return now.Sub(time.Unix(0, last)).Abs() > grain
}

type localFiles struct{}

func (localFiles) List(folder string) ([]fs.DirEntry, error) { return os.ReadDir(folder) }

func (localFiles) Open(path string) (handle, fileInfo, error) {
	file, err := openShared(path)
	if err != nil {
		return nil, fileInfo{}, err
	}
	info, err := statOpen(file)
	if err != nil {
		_ = file.Close()
		return nil, fileInfo{}, err
	}
	return file, info, nil
}
