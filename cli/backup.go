package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/internal/server/datadir"
)

func backupCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "backup JOB FILE", Short: "Save a job's last commit to a file (local, hdfs:// or s3://), or with - to standard output",
		Args: exactly(2, "name a job, and the file to save it to"),
	}
	return inspecting(command, func(w io.Writer, state datadir.Inspector, _ datadir.LoadPlan, rest []string) error {
		if rest[0] == "-" {
			return state.WriteBackup(w)
		}
		location, system, err := reachBackup(command.Context(), rest[0])
		if err != nil {
			return err
		}
		defer system.Close()
		defer filesystem.Obey(command.Context(), system)()
		if extension := path.Ext(location.Path); extension == ".yaml" || extension == ".yml" {
			return misuse{fmt.Errorf("%s looks like a job file; name the job first, and then the backup", rest[0])}
		}
		if _, isStore := system.(filesystem.Store); !isStore {
			if _, err := system.Stat(filesystem.Dir(location.Path)); err != nil {
				return fmt.Errorf("cannot save the backup: %w", err)
			}
		}
		if err := system.Replace(location.Path, state.WriteBackup); err != nil {
			return err
		}
		fmt.Fprintf(command.ErrOrStderr(), "The backup is in %s.\n", rest[0])
		return nil
	})
}

// reachBackup connects to where a backup file is, or is to be.
func reachBackup(ctx context.Context, name string) (filesystem.Location, filesystem.System, error) {
	location, err := filesystem.Locate(name, clients.AWS{})
	if err != nil {
		return location, nil, misuse{fmt.Errorf("the backup's path: %w", err)}
	}
	system, err := location.Connect(ctx)
	if err != nil {
		return location, nil, err
	}
	if info, err := system.Stat(location.Path); err == nil && !info.Type.IsRegular() {
		return location, nil, errors.Join(misuse{fmt.Errorf("%s is a folder or a device; a backup is a plain file", name)}, system.Close())
	}
	return location, system, nil
}

// backupFile is a backup that is being read.
type backupFile struct {
	io.Reader
	file   filesystem.File
	system filesystem.System
}

func (b backupFile) Close() error { return errors.Join(b.file.Close(), b.system.Close()) }

func openBackup(name string) (io.ReadCloser, error) {
	location, system, err := reachBackup(context.Background(), name)
	if err != nil {
		return nil, err
	}
	file, info, err := system.Open(location.Path, filesystem.Info{})
	if err != nil {
		_ = system.Close()
		if err = fmt.Errorf("--restore: %w", err); filesystem.IsOutage(err) {
			return nil, err
		}
		return nil, misuse{err}
	}
	return backupFile{io.NewSectionReader(file, 0, info.Stamp.Size), file, system}, nil
}

func restore(dir, name string) error {
	backup, err := openBackup(name)
	if err != nil {
		return err
	}
	defer backup.Close()
	if err := datadir.Restore(dir, backup); err != nil {
		return fmt.Errorf("cannot restore %s into %s: %w", name, dir, err)
	}
	return nil
}
