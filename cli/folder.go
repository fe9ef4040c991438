package cli

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"runtime"
)

const (
	defaultData = ".weir"
	// A node keeps these in its data folder, for the clients that share it.
	tokenName   = "token"
	addressName = "address"
)

// jobDir is where `weir run` keeps a job's state, given --data.
func jobDir(data, jobFile, name string) string {
	return filepath.Join(cmp.Or(data, filepath.Join(filepath.Dir(jobFile), defaultData)), name)
}

// replaceFile gives path new contents, for its owner only. Even after a crash it holds the old or all of the new.
func replaceFile(path string, write func(io.Writer) error) error {
	dir := filepath.Dir(path)
	file, err := os.CreateTemp(dir, ".weir-*.tmp")
	if err != nil {
		return err
	}
	if err = cmp.Or(write(file), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return cmp.Or(err, os.Remove(file.Name()))
	}
	if runtime.GOOS == "windows" { // which cannot sync a folder
		return nil
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}

func replaceWithLine(path, line string) error {
	return replaceFile(path, func(w io.Writer) error {
		_, err := io.WriteString(w, line+"\n")
		return err
	})
}
