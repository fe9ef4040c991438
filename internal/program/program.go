// Package program finds plugin programs, and runs them as children that speak docs/protocol.md. It carries no promise
// to other modules.
package program

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/weir/weir/internal/hosting"
	"github.com/weir/weir/plugin/spi"
)

var errNotExecutable = errors.New("it is a script that is not executable")

// Folder is a folder of plugin programs, whose steps go into a registry.
type Folder struct {
	dir      string
	registry *spi.Registry
	log      *slog.Logger

	// mu is held for the whole of a Load. Both maps are by a program's path.
	mu      sync.Mutex
	loaded  map[string]bool
	leftOut map[string]string
}

// NewFolder returns a folder that has yet to be loaded.
func NewFolder(dir string, registry *spi.Registry, log *slog.Logger) *Folder {
	return &Folder{dir: dir, registry: registry, log: log, loaded: map[string]bool{}}
}

// Load adds the steps of every program that it has not added before. A program that cannot say what it offers is left
// out, so that it stops no job that does without it. Load returns a sentence on each of those, and logs the new ones.
func (f *Folder) Load(ctx context.Context) (leftOut []string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	offers, err := f.find()
	if err != nil {
		return nil, fmt.Errorf("cannot read the plugins folder: %w", err)
	}
	var asking sync.WaitGroup
	for _, o := range offers {
		if o.err == nil {
			asking.Go(func() { o.entries, o.err = hosting.Describe(ctx, Dial(o.path), slog.New(slog.DiscardHandler)) })
		}
	}
	asking.Wait()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	causes := map[string]string{}
	var clashes []error
	for _, o := range offers {
		if o.err == nil {
			clashes = append(clashes, f.add(o))
			continue
		}
		causes[o.path] = fmt.Sprintf("the plugin program %s is left out: %v", filepath.Base(o.path), o.err)
		if f.leftOut[o.path] != causes[o.path] {
			f.log.Warn("leaving out a plugin program", "program", o.path, "cause", o.err)
		}
	}
	f.leftOut = causes
	return slices.Sorted(maps.Values(causes)), errors.Join(clashes...)
}

// offer is a program's steps, or the reason why they are unknown.
type offer struct {
	path    string
	entries []spi.Entry
	err     error
}

// add adds all of a program's steps, or none.
func (f *Folder) add(o *offer) error {
	own := spi.NewRegistry()
	for _, entry := range o.entries {
		for _, registry := range []*spi.Registry{f.registry, own} {
			if _, taken := registry.Step(entry.Name, entry.Kind == spi.KindReceiver); taken {
				return fmt.Errorf("%s offers a step called %q, and so does weir or another program; rename or remove one",
					o.path, entry.Name)
			}
		}
		own.Add(entry)
	}
	for _, entry := range o.entries {
		f.registry.Add(entry)
	}
	f.loaded[o.path] = true
	if f.leftOut[o.path] != "" {
		f.log.Info("a plugin program that was left out works now", "program", o.path)
	}
	return nil
}

// find returns the programs that are not loaded.
func (f *Folder) find() (offers []*offer, err error) {
	dir, err := filepath.Abs(f.dir)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch info, err := os.Stat(path); {
		case err != nil || isIgnored(info) || f.loaded[path]:
		case executable(info):
			offers = append(offers, &offer{path: path})
		case isScript(path):
			offers = append(offers, &offer{path: path, err: errNotExecutable})
		}
	}
	return offers, err
}

func isIgnored(info fs.FileInfo) bool {
	name := info.Name()
	return !info.Mode().IsRegular() || strings.HasPrefix(name, ".") || strings.HasSuffix(name, "~")
}

func isScript(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	var start [2]byte
	_, _ = file.Read(start[:]) // a file that cannot be read is no script
	return string(start[:]) == "#!"
}
