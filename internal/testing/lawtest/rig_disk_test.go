package lawtest

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
)

// The real files sink writes to a rig's disk under the path disk://$RIG/FOLDER.
func init() {
	filesystem.Register(filesystem.Driver{
		Check: func(filesystem.Location) (reach spi.Reach, _ error) { return reach, nil },
		Connect: func(_ context.Context, l filesystem.Location) (filesystem.System, error) {
			r, _ := findRig(l.Host)
			return diskSystem{disk: &r.disk, power: &r.power}, nil
		},
	}, "disk")
}

// power kills a job between two of its lasting changes, which are the commits and the changes to files. From then on
// every change fails, so that the job cannot tidy up any more than a killed process could.
type power struct {
	mu sync.Mutex
	// changes has the kinds of those that were made, and lasts says how many it lasts for.
	changes []string
	lasts   int
	// failed is closed at the kill. It is nil for a rig that does not count.
	failed chan struct{}
}

const forever = -1

func (p *power) switchOn(lasts int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.changes, p.lasts = nil, lasts
	p.failed = make(chan struct{})
}

func (p *power) made() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.changes)
}

func (p *power) change(kind string, apply func() error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.changes) != p.lasts {
		p.changes = append(p.changes, kind)
		return apply()
	}
	select {
	case <-p.failed:
	default:
		close(p.failed)
	}
	return errInjected
}

type poweredStore struct {
	persistence.Store
	power *power
}

func (s poweredStore) Commit(previous, head string) error {
	return s.power.change("commit", func() error { return s.Store.Commit(previous, head) })
}

// disk is files in memory, by path.
type disk struct {
	mu    sync.Mutex
	files map[string][]byte
	// refusesRenames makes those fail, as on a disk that has no room for another folder. refused counts them.
	refusesRenames bool
	refused        int
}

func (d *disk) with(use func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.files == nil {
		d.files = map[string][]byte{}
	}
	return use()
}

func (d *disk) wipe() {
	d.mu.Lock()
	defer d.mu.Unlock()
	clear(d.files)
}

func (d *disk) refuseRenames(refuse bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.refusesRenames = refuse
}

func (d *disk) hasRefused() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.refused > 0
}

// lines returns those of the files below a folder that a reader would see.
func (d *disk) lines(folder string) (lines []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for name, data := range d.files {
		if strings.HasPrefix(name, "/"+folder+"/") && !strings.HasPrefix(path.Base(name), ".") {
			lines = slices.AppendSeq(lines, strings.Lines(string(data)))
		}
	}
	return lines
}

// diskSystem has the part of a file system that a sink of JSON uses.
type diskSystem struct {
	filesystem.System
	*disk
	power *power
}

func (s diskSystem) change(kind string, apply func() error) error {
	return s.power.change(kind, func() error { return s.with(apply) })
}

func (s diskSystem) List(folder, prefix string, visit func(filesystem.Entry)) error {
	return s.with(func() error {
		for name := range s.files {
			if path.Dir(name) == folder && strings.HasPrefix(path.Base(name), prefix) {
				visit(filesystem.Entry{Name: path.Base(name)})
			}
		}
		return nil
	})
}

func (s diskSystem) find(name string) error {
	if _, found := s.files[name]; !found {
		return &fs.PathError{Op: "find", Path: name, Err: fs.ErrNotExist}
	}
	return nil
}

func (s diskSystem) Stat(name string) (filesystem.Info, error) {
	return filesystem.Info{}, s.with(func() error { return s.find(name) })
}

func (s diskSystem) Rename(from, to string) error {
	return s.change("rename", func() error {
		if err := s.find(from); err != nil {
			return err
		}
		if s.refusesRenames {
			s.refused++
			return &fs.PathError{Op: "rename", Path: to, Err: errors.New("no space left on device")}
		}
		if s.find(to) == nil {
			return &fs.PathError{Op: "rename", Path: to, Err: fs.ErrExist}
		}
		s.files[to] = s.files[from]
		delete(s.files, from)
		return nil
	})
}

func (s diskSystem) Remove(name string) error {
	return s.change("remove", func() error {
		delete(s.files, name)
		return nil
	})
}

func (s diskSystem) Create(name string) (filesystem.Draft, error) {
	return &diskDraft{system: s, name: name}, nil
}

func (diskSystem) MakeFolder(string) error { return nil }
func (diskSystem) Close() error            { return nil }

type diskDraft struct {
	bytes.Buffer
	system diskSystem
	name   string
}

func (d *diskDraft) Finish() error {
	return d.system.change("sync", func() error {
		d.system.files[d.name] = d.Bytes()
		return nil
	})
}

func (d *diskDraft) Discard() error { return d.system.Remove(d.name) }
