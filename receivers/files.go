package receivers

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/weir/weir/plugin"
)

func init() {
	plugin.Register[Files]("files", "Reads files oldest first, then whatever is added or appended.")
}

const fileField = "_file"

// Files is the `files` receiver.
type Files struct {
	Path   string         `weir:"path,main,required,path" doc:"A folder with its sub-folders, a file, or a glob."`
	Settle *time.Duration `weir:"settle" default:"1m" doc:"How long a file must be still before a last line with no line end is read."`
	Meta   bool           `weir:"meta" doc:"Whether each record gets _file, the path that it came from."`
	plugin.ReadOptions
}

// PlanReceiver implements [plugin.Receiver].
func (f *Files) PlanReceiver(p *plugin.Planner) (plugin.ReceiverPlan, error) {
	system, path, pathErr := locate(f.Path)
	reading, readingErr := f.Plan(p)
	if err := errors.Join(pathErr, readingErr); err != nil {
		return plugin.ReceiverPlan{}, err
	}
	if f.Meta {
		reading.Meta = append(reading.Meta, fileField)
	}
	open := func(_ context.Context, env *plugin.ReceiverEnv) (plugin.Reader, error) {
		known, err := newCatalog(system, env)
		if err != nil {
			return nil, plugin.Fatal(err)
		}
		return &fileReader{catalog: known, path: path, reading: reading, settle: *f.Settle, meta: f.Meta, stale: true}, nil
	}
	reread := func(source string, offset int64, data []byte) error {
		file, _, err := system.Open(source)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = file.ReadAt(data, offset)
		return err
	}
	return plugin.ReceiverPlan{Source: path, Reading: reading, Open: open, Reread: reread}, nil
}

// locate finds the file system that a path is on, and the absolute path there.
func locate(written string) (fileSystem, string, error) {
	path := written
	if scheme, rest, isURL := strings.Cut(written, "://"); isURL {
		if !strings.EqualFold(scheme, "file") {
			return nil, "", plugin.BadOption("path", "%s:// cannot be read; give a local path, which may be on a mounted file system", scheme)
		}
		path = strings.TrimPrefix(rest, "localhost")
		if !strings.HasPrefix(path, "/") {
			return nil, "", plugin.BadOption("path", "%q names a host; a local path has three slashes, as in file:///var/log", written)
		}
		if volume := filepath.VolumeName(path[1:]); volume != "" {
			path = path[1:]
		}
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, "", &plugin.OptionError{Option: "path", Err: err}
	}
	return localFiles{}, filepath.ToSlash(path), nil
}
