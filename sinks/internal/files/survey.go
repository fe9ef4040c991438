package files

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/weir/weir/internal/clients/filesystem"
)

// Only so many of a folder's oldest and newest files are opened to learn its columns, since each may cost several
// requests. Readers go by the oldest, and the newest have any columns that were added.
const oldestSurveyed, newestSurveyed = 4, 12

// survey returns the paths of some finished files with an extension, in the folder and its partitions, oldest first.
func (f *folder) survey(extension string) ([]string, error) {
	var names []string
	var mutex sync.Mutex
	found := func(name string) {
		if isFinished(name, extension) {
			mutex.Lock()
			defer mutex.Unlock()
			names = append(names, name)
		}
	}
	var err error
	if store, ok := f.system.(filesystem.Store); ok {
		err = store.Walk(f.path, "", func(e filesystem.Entry) { found(e.Name) })
	} else {
		err = f.walkPartitions(found)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	slices.SortFunc(names, func(a, b string) int {
		return cmp.Or(cmp.Compare(partNumber(path.Base(a)), partNumber(path.Base(b))), cmp.Compare(a, b))
	})
	if len(names) > oldestSurveyed+newestSurveyed {
		names = slices.Delete(names, oldestSurveyed, len(names)-newestSurveyed)
	}
	for i, name := range names {
		names[i] = f.join(name)
	}
	return names, nil
}

// isFinished reports whether a path below the folder is that of a file which readers take for a part of it.
func isFinished(name, extension string) bool {
	subfolders, base := path.Split(name)
	for subfolder := range strings.FieldsFuncSeq(subfolders, func(r rune) bool { return r == '/' }) {
		if !isPartition(subfolder) {
			return false
		}
	}
	return strings.HasSuffix(strings.ToLower(base), "."+extension) && base[0] != '.' && base[0] != '_'
}

func isPartition(name string) bool { return strings.Contains(name, "=") && name[0] != '.' }

// walkPartitions gives found the path from the folder of each file, from several goroutines. It follows no links.
func (f *folder) walkPartitions(found func(name string)) error {
	var mutex sync.Mutex
	for level := []string{""}; len(level) > 0; {
		var below []string
		err := each(level, func(subfolder string) error {
			err := f.system.List(f.join(subfolder), "", func(e filesystem.Entry) {
				name := path.Join(subfolder, e.Name)
				if !e.Type.IsDir() {
					found(name)
				} else if isPartition(e.Name) {
					mutex.Lock()
					defer mutex.Unlock()
					below = append(below, name)
				}
			})
			if isGoneOrClosed(err) {
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
		level = below
	}
	return nil
}

// isGoneOrClosed reports whether a consumer has taken a file or folder away, or keeps it from the job.
func isGoneOrClosed(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, filesystem.ErrChanged)
}

// inspect gives a surveyed file to read. It passes over a file that is damaged or gone, and fails only if the file
// system does, since trying again may then show the file.
func (f *folder) inspect(name string, read func(*io.SectionReader) error) error {
	file, info, err := f.system.Open(name, filesystem.Info{})
	var damage error
	if err == nil {
		defer file.Close()
		watched := &watchedFile{file: file}
		damage = read(io.NewSectionReader(watched, 0, info.Stamp.Size))
		err = watched.err
	}
	if err != nil && !isGoneOrClosed(err) {
		return err
	}
	if cause := cmp.Or(err, damage); cause != nil && !errors.Is(cause, fs.ErrNotExist) {
		f.warn("a file in the folder cannot be read, so its columns are not followed", "file", name, "error", cause)
	}
	return nil
}

func (f *folder) warn(message string, attributes ...any) {
	if f.env.Log != nil {
		f.env.Log.Warn(message, attributes...)
	}
}

// watchedFile keeps the error of a read, which a decoder would report as damage.
type watchedFile struct {
	file io.ReaderAt
	err  error
}

func (w *watchedFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := w.file.ReadAt(p, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		w.err = err
	}
	return n, err
}
