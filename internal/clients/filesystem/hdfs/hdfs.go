package hdfs

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"path"
	"reflect"
	"strings"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/colinmarc/hdfs/v2"

	"github.com/weir/weir/internal/clients/filesystem"
)

// pageEntries is how many entries a name node gives at a time by default.
const pageEntries = 1000

type system struct {
	location filesystem.Location
	client   *hdfs.Client
	defaults hdfs.ServerDefaults
	staging  filesystem.Staging
	life     context.Context
	end      context.CancelFunc
}

func (s *system) Close() error {
	s.end()
	return nil
}

func describe(info fs.FileInfo) filesystem.Info {
	return filesystem.Info{
		ID:    filesystem.Identity{Inode: info.Sys().(*hdfs.FileStatus).GetFileId()},
		Stamp: filesystem.Stamp{Size: info.Size(), Modified: info.ModTime().UnixNano()},
		Type:  info.Mode().Type(),
	}
}

func (s *system) Stat(name string) (filesystem.Info, error) {
	info, err := s.client.Stat(name)
	if err != nil {
		return filesystem.Info{}, s.failure("stat", name, err)
	}
	return describe(info), nil
}

func (s *system) List(folder, prefix string, visit func(filesystem.Entry)) error {
	dir, err := s.client.Open(folder)
	for err == nil {
		var page []fs.FileInfo
		page, err = dir.Readdir(pageEntries)
		for _, info := range page {
			if strings.HasPrefix(info.Name(), prefix) {
				visit(filesystem.Entry{Name: info.Name(), Info: describe(info), Complete: true})
			}
		}
		// A bare EOF ends the folder, and a wrapped one the connection.
		if err == io.EOF || err == nil && len(page) < pageEntries { //nolint:errorlint // See above.
			return nil
		}
	}
	return s.failure("list", folder, err)
}

func (s *system) Open(name string, _ filesystem.Info) (filesystem.File, filesystem.Info, error) {
	reader, err := s.client.Open(name)
	if err != nil {
		return nil, filesystem.Info{}, s.failure("open", name, err)
	}
	info := describe(reader.Stat())
	if err := s.refuseErasureCoding("open", name, reader.Stat()); err != nil {
		return nil, info, err
	}
	if info.Stamp.Size > 0 {
		// An empty read looks the blocks up. That goes by name, so the name must still be the same file's afterwards.
		if _, err := reader.Read(nil); err != nil {
			return nil, info, s.failure("open", name, err)
		}
		if after, err := s.Stat(name); err != nil {
			return nil, info, err
		} else if after.ID != info.ID {
			return nil, info, &fs.PathError{Op: "open", Path: s.location.Name(name), Err: filesystem.ErrChanged}
		}
		// The library learns this with the blocks, and has no method that tells.
		info.Unfinished = reflect.ValueOf(reader).Elem().FieldByName("underConstruction").Bool()
	}
	return &file{system: s, name: name, reader: reader, size: info.Stamp.Size}, info, nil
}

type file struct {
	system *system
	name   string
	reader *hdfs.FileReader
	size   int64
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	if offset >= f.size {
		return 0, io.EOF
	}
	want := int(min(int64(len(p)), f.size-offset))
	n, err := f.reader.ReadAt(p[:want], offset)
	if n < want { // A data node hangs up on a reader that has been held back for long.
		n, err = f.reader.ReadAt(p[:want], offset)
	}
	switch {
	case n < want:
		return n, f.system.failure("read", f.name, err)
	case n < len(p):
		return n, io.EOF
	}
	return n, nil
}

func (f *file) Close() error { return f.reader.Close() }

func (s *system) MakeFolder(name string) error {
	err := s.client.MkdirAll(name, 0o755)
	if errors.Is(err, fs.ErrExist) {
		err = filesystem.Explained(fs.ErrInvalid, "a file has that name")
	}
	return s.failure("make the folder", name, err)
}

func (s *system) Create(name string) (filesystem.Draft, error) {
	return s.staging.Draft(func(data *io.SectionReader) error { return s.upload(name, data, 0o644) }, func() error { return s.Remove(name) })
}

func (s *system) upload(name string, data io.Reader, mode fs.FileMode) error {
	writer, err := s.client.CreateFile(name, s.defaults.Replication, s.defaults.BlockSize, mode)
	if err != nil {
		return s.failure("create", name, err)
	}
	if err := s.checkNewFile(name); err != nil {
		_ = writer.Abandon()
		_ = s.Remove(name)
		return err
	}
	if _, err = io.CopyBuffer(writer, data, make([]byte, 256<<10)); err == nil {
		err = writer.Hsync()
	}
	if err != nil {
		_ = writer.Abandon() // It stops the writer's goroutines.
		return s.failure("write", name, err)
	}
	// The file cannot be closed until the data nodes have reported its last block.
	pauses := &backoff.ExponentialBackOff{InitialInterval: 5 * time.Millisecond, Multiplier: 2, MaxInterval: time.Second}
	_, err = backoff.Retry(s.life, func() (struct{}, error) {
		err := writer.Close()
		if err != nil && !hdfs.IsErrReplicating(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(time.Minute))
	return s.failure("close", name, err)
}

// checkNewFile looks at what a file has taken from its folder.
func (s *system) checkNewFile(name string) error {
	info, err := s.client.Stat(name)
	if err != nil {
		return s.failure("create", name, err)
	}
	return s.refuseErasureCoding("create", name, info)
}

// refuseErasureCoding fails for a striped file, whose groups of blocks the library would take for plain blocks.
func (s *system) refuseErasureCoding(action, name string, info fs.FileInfo) error {
	policy := info.Sys().(*hdfs.FileStatus).GetEcPolicy()
	if policy == nil {
		return nil
	}
	return s.failure(action, name, filesystem.Explained(fs.ErrInvalid, "weir cannot read or write erasure-coded files; "+
		"use a folder on which `hdfs ec -setPolicy -replicate -path FOLDER` has been run"))
}

func (s *system) Rename(from, to string) error {
	return filesystem.Claims{System: s, Mark: s.MakeFolder, Unmark: s.unmark, Move: s.move}.Rename(from, to)
}

func (s *system) unmark(mark string) error {
	if err := s.Remove(mark); err != nil {
		return err
	}
	err := s.client.Remove(path.Dir(mark))
	if errors.Is(err, syscall.ENOTEMPTY) || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return s.failure("remove", path.Dir(mark), err)
}

func (s *system) move(from, to string) error {
	if _, err := s.Stat(to); err == nil {
		return s.failure("rename", to, fs.ErrExist)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := s.MakeFolder(path.Dir(to)); err != nil {
		return err
	}
	return s.failure("rename", from, s.client.Rename(from, to))
}

func (s *system) Replace(name string, write func(io.Writer) error) error {
	return s.staging.Upload(write, func(data *io.SectionReader) error {
		hidden := path.Join(path.Dir(name), ".weir-"+rand.Text()+".tmp")
		err := s.upload(hidden, data, 0o600)
		if err == nil {
			err = s.failure("replace", name, s.client.Rename(hidden, name))
		}
		if err != nil {
			_ = s.Remove(hidden)
		}
		return err
	})
}

func (s *system) Remove(name string) error {
	if err := s.client.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return s.failure("remove", name, err)
	}
	return nil
}
