// Package program finds plugin programs, and runs them as children that speak docs/protocol.md. It carries no promise
// to other modules.
package program

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/weir/weir/plugin"
)

// Load adds the steps of every program in a folder to a registry. A program that cannot say what it offers is logged
// and left out, so that it stops no job that does without it.
func Load(ctx context.Context, dir string, registry *plugin.Registry, log *slog.Logger) error {
	paths, err := find(dir, log)
	if err != nil {
		return fmt.Errorf("cannot read the plugins folder: %w", err)
	}
	offers := make([][]plugin.Entry, len(paths))
	var asking sync.WaitGroup
	for i, path := range paths {
		asking.Go(func() {
			var err error
			if offers[i], err = plugin.Describe(ctx, Dial(path), slog.New(slog.DiscardHandler)); err != nil {
				log.Warn("leaving out a plugin program", "program", path, "cause", err)
			}
		})
	}
	asking.Wait()
	for i, entries := range offers {
		for _, entry := range entries {
			if _, taken := registry.Step(entry.Name, entry.Kind == plugin.KindReceiver); taken {
				return fmt.Errorf("%s offers a step called %q, and so does weir or another program; rename or remove one", paths[i], entry.Name)
			}
			registry.Add(entry)
		}
	}
	return nil
}

func find(dir string, log *slog.Logger) (paths []string, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch info, err := os.Stat(path); {
		case err != nil || isIgnored(info):
		case executable(info):
			paths = append(paths, path)
		case isScript(path):
			log.Warn("leaving out a script that is not executable", "program", path)
		}
	}
	return paths, err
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
