package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/weir/weir/internal/server/datadir"
)

// keepLetters saves the dead letters of a batch job, whose state is about to be deleted, and tells the user where. They
// hold whole records, so they go beside the folder in which any other run of the job would keep them. If nothing can be
// written there, they are shown instead.
func keepLetters(notices io.Writer, running *datadir.Running, jobDir string) error {
	snapshot := running.Snapshot()
	defer snapshot.Close()
	write := func(w io.Writer) error { return snapshot.WriteLetters(w, time.UTC) }
	name, err := saveLetters(jobDir, write)
	if err != nil {
		fmt.Fprintf(notices, "The dead letters follow, since they cannot be saved (%v); --data names another folder.\n", err)
		return write(notices)
	}
	fmt.Fprintf(notices, "All the dead letters are in %s\n", name)
	return nil
}

// saveLetters makes a new file that only its owner can read, so that no run replaces the letters of another.
func saveLetters(jobDir string, write func(io.Writer) error) (name string, err error) {
	data, err := filepath.Abs(filepath.Dir(jobDir))
	if err == nil {
		err = os.MkdirAll(data, 0o700)
	}
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp(data, filepath.Base(jobDir)+".dead-"+time.Now().UTC().Format("20060102T150405Z")+"-*.jsonl")
	if err != nil {
		return "", err
	}
	if err := errors.Join(write(file), file.Close()); err != nil {
		_ = os.Remove(file.Name()) // the letters are shown in its place
		return "", err
	}
	return file.Name(), nil
}
