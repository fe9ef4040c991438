//go:build unix

package sinks

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestRenamingByLinkNeverOverwrites(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"ours", "theirs"} {
		expect(t, os.WriteFile(filepath.Join(dir, name), []byte(name), 0o600), nil)
	}
	expect(t, errors.Is(renameByLink(filepath.Join(dir, "ours"), filepath.Join(dir, "theirs")), fs.ErrExist), true)
	expect(t, renameByLink(filepath.Join(dir, "ours"), filepath.Join(dir, "free")), nil)
	expectFiles(t, dir, map[string]string{"free": "ours", "theirs": "theirs"})
}
