package cli

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/program"
	"github.com/weir/weir/plugin/spi"
)

const pluginsFolder = "plugins"

// offerPlugins gives --plugins to the commands that read job files, and has them load that folder before they run.
func offerPlugins(root *cobra.Command) {
	for _, command := range root.Commands() {
		if !slices.Contains([]string{"run", "check", "test", "schema", "steps", "state", "status", "dead", "submit", "node"}, command.Name()) {
			continue
		}
		dir := command.Flags().String("plugins", "", "the `folder` of plugin programs (default plugins, beside the job file or else in the working folder)")
		command.PreRunE = action(func(command *cobra.Command, args []string) error { return loadPlugins(command, *dir, args) })
	}
}

func loadPlugins(command *cobra.Command, dir string, args []string) error {
	if dir == "" {
		if dir = pluginsFolder; len(args) > 0 && isJobFile(args[0]) {
			dir = filepath.Join(filepath.Dir(args[0]), pluginsFolder)
		}
		if info, _ := os.Stat(dir); info == nil || !info.IsDir() {
			return nil
		}
	}
	folder := program.NewFolder(dir, spi.Default, newLogger(command, slog.LevelInfo))
	if _, err := folder.Load(command.Context()); err != nil {
		return misuse{err}
	}
	command.SetContext(context.WithValue(command.Context(), pluginsKey{}, folder))
	return nil
}

type pluginsKey struct{}

// pluginsOf returns the folder that was loaded for a command, or nil.
func pluginsOf(command *cobra.Command) *program.Folder {
	folder, _ := command.Context().Value(pluginsKey{}).(*program.Folder)
	return folder
}
