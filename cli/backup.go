package cli

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/node"
)

func backupCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "backup JOB FILE", Short: "Save a job's last commit to a file, or with - to standard output",
		Args: exactly(2, "name a job, and the file to save it to"),
	}
	return inspecting(command, func(w io.Writer, state node.Inspector, _ node.LoadPlan, rest []string) error {
		if rest[0] == "-" {
			return state.WriteBackup(w)
		}
		path, err := backupPath(rest[0])
		if err != nil {
			return err
		}
		if extension := filepath.Ext(path); extension == ".yaml" || extension == ".yml" {
			return misuse{fmt.Errorf("%s looks like a job file; name the job first, and then the backup", path)}
		}
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return fmt.Errorf("cannot save the backup: %w", err)
		}
		if err := replaceFile(path, state.WriteBackup); err != nil {
			return err
		}
		fmt.Fprintf(command.ErrOrStderr(), "The backup is in %s.\n", path)
		return nil
	})
}

// backupPath checks the name of a backup file, which need not exist.
func backupPath(name string) (string, error) {
	path := name
	if strings.Contains(name, "://") {
		u, err := url.Parse(name)
		if err != nil || u.Scheme != "file" || u.Host != "" && u.Host != "localhost" {
			return "", misuse{errors.New("a backup is a local file; write a plain path, or file:///absolute/path")}
		}
		if path = u.Path; filepath.VolumeName(strings.TrimPrefix(path, "/")) != "" {
			path = path[1:] // file:///C:/backup
		}
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", misuse{fmt.Errorf("%s is a folder or a device; a backup is a plain file", path)}
	}
	return path, nil
}

func openBackup(name string) (*os.File, error) {
	path, err := backupPath(name)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, misuse{fmt.Errorf("--restore: %w", err)}
	}
	return file, nil
}

func restore(dir, name string) error {
	backup, err := openBackup(name)
	if err != nil {
		return err
	}
	defer backup.Close()
	if err := node.Restore(dir, backup); err != nil {
		return fmt.Errorf("cannot restore %s into %s: %w", name, dir, err)
	}
	return nil
}
