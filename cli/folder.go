package cli

import (
	"cmp"
	"io"
	"path/filepath"

	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/internal/server/datadir"
)

const (
	defaultData = datadir.Default
	// A node keeps these in its data folder, for the clients that share it. `weir run` keeps its address with its job.
	tokenName   = datadir.TokenName
	addressName = "address"
)

// jobDir is where `weir run` keeps a job's state, given --data.
func jobDir(data, jobFile, name string) string {
	return datadir.JobDir(cmp.Or(data, filepath.Join(filepath.Dir(jobFile), defaultData)), name)
}

func replaceWithLine(path, line string) error {
	return filesystem.Local().Replace(path, func(w io.Writer) error {
		_, err := io.WriteString(w, line+"\n")
		return err
	})
}
