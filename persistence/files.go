package persistence

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
)

// syncFiles makes the contents and the names of some files in dir durable.
func syncFiles(dir string, names []string) error {
	for _, name := range names {
		if err := syncFile(dir, name); err != nil {
			return err
		}
	}
	if len(names) == 0 {
		return nil
	}
	return syncFolder(dir)
}

func syncFolder(dir string) error {
	// Windows cannot sync a folder, and journals names by itself.
	if runtime.GOOS == "windows" {
		return nil
	}
	return syncPath(dir, os.O_RDONLY)
}

// makeFolder is like [os.MkdirAll], but the new folders survive a power cut.
func makeFolder(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return os.MkdirAll(dir, 0o700)
	}
	if err := makeFolder(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return syncFolder(parent)
}

// syncFile ignores a missing file, because a file that has been deleted no longer needs to be durable.
func syncFile(dir, name string) error {
	if err := syncPath(filepath.Join(dir, name), os.O_WRONLY); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func syncPath(path string, flag int) error {
	file, err := os.OpenFile(path, flag, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func readFile(path string, buffer []byte) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	data := slices.Grow(buffer[:0], int(info.Size()))[:info.Size()]
	_, err = io.ReadFull(file, data)
	return data, err
}

func readFileAt(path string, offset int64, buffer []byte) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.ReadAt(buffer, offset)
	return err
}
