package sinks

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/weir/weir/plugin"
)

const (
	noteVersion = 1
	partPrefix  = "part-"
)

// folder shows hidden files under numbered names, exactly once:
//
//  1. The hidden files, and their entries in the folder, are synced.
//  2. A commit records their rows as delivered, with a note of the name that each is to get.
//  3. Each is renamed. If another writer has taken the name meanwhile, step 2 is repeated with a higher one.
//
// A hidden name is never used twice. After a crash, a hidden file that the note lists therefore still needs its rename,
// a listed one that is gone has had it, and any other holds rows that will be delivered again.
type folder struct {
	path string
	env  *plugin.SinkEnv
	note note
	// listed has the sub-folders whose part numbers are accounted for in note.Last.
	listed map[string]bool
}

// note is the sink's saved state.
type note struct {
	Version  int    `json:"version"`
	Sequence uint64 `json:"sequence"`
	// Last is the highest part number that was used or seen.
	Last  uint64 `json:"last"`
	Moves []move `json:"moves"`
}

// move is the rename of one hidden file.
type move struct {
	Hidden    string `json:"hidden"`
	Subfolder string `json:"subfolder,omitempty"`
	Number    uint64 `json:"number"`
	Extension string `json:"extension"`
}

func openFolder(ctx context.Context, path string, env *plugin.SinkEnv) (*folder, error) {
	f := &folder{path: path, env: env, note: note{Version: noteVersion}, listed: map[string]bool{"": true}}
	if len(env.Note) > 0 {
		if err := json.Unmarshal(env.Note, &f.note); err != nil || f.note.Version != noteVersion {
			return nil, plugin.Fatal(fmt.Errorf("the saved state of the files in %s is damaged, or from a newer weir", path))
		}
	}
	if err := makeFolder(path); err != nil {
		err = fmt.Errorf("path must be a folder that can be written to: %w", err)
		if errors.Is(err, syscall.ENOTDIR) || errors.Is(err, fs.ErrPermission) {
			err = plugin.Fatal(err)
		}
		return nil, err
	}
	hidden, err := f.list("")
	if err != nil {
		return nil, err
	}
	var unfinished []move
	for _, m := range f.note.Moves {
		if hidden[m.Hidden] && !isLinkedTwice(f.join(m.Hidden)) {
			unfinished = append(unfinished, m)
			delete(hidden, m.Hidden)
		}
	}
	// A commit after the listing shows that none of these belongs to a node that has since taken the job over.
	if len(hidden) > 0 {
		if err := env.Commit(ctx, f.note.Sequence, env.Note); err != nil {
			return nil, err
		}
	}
	for name := range hidden {
		if err := removeIfThere(f.join(name)); err != nil {
			return nil, err
		}
	}
	f.note.Moves = unfinished
	return f, f.rename(ctx)
}

func (f *folder) join(name string) string { return filepath.Join(f.path, name) }

func (f *folder) hiddenPrefix() string { return ".weir-" + f.env.Instance + "-" }

func (f *folder) newHiddenName() string { return f.hiddenPrefix() + rand.Text() + ".tmp" }

func (f *folder) target(m move) string {
	return filepath.Join(f.path, m.Subfolder, fmt.Sprintf("%s%010d.%s", partPrefix, m.Number, m.Extension))
}

// list raises note.Last to the part numbers in a sub-folder, and returns the hidden files of this sink there.
func (f *folder) list(subfolder string) (hidden map[string]bool, err error) {
	dir, err := os.Open(f.join(subfolder))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	hidden, ours := map[string]bool{}, f.hiddenPrefix()
	for {
		names, err := dir.Readdirnames(1024)
		if errors.Is(err, io.EOF) {
			return hidden, nil
		} else if err != nil {
			return nil, err
		}
		for _, name := range names {
			if strings.HasPrefix(name, ours) {
				hidden[name] = true
			}
			f.note.Last = max(f.note.Last, partNumber(name))
		}
	}
}

// partNumber returns the number in a part's name, or 0.
func partNumber(name string) uint64 {
	rest, isPart := strings.CutPrefix(name, partPrefix)
	if !isPart {
		return 0
	}
	digits := rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))]
	number, err := strconv.ParseUint(digits, 10, 63)
	if err != nil {
		return 0
	}
	return number
}

// publish commits and shows synced hidden files, which hold the deliveries up to sequence.
func (f *folder) publish(ctx context.Context, sequence uint64, moves []move) error {
	for i := range moves {
		// Rows must not be called delivered if someone has cleared the folder under them.
		if _, err := os.Lstat(f.join(moves[i].Hidden)); err != nil {
			return err
		}
		if err := f.number(&moves[i]); err != nil {
			return err
		}
	}
	if err := syncFolder(f.path); err != nil {
		return err
	}
	f.note.Sequence, f.note.Moves = sequence, moves
	if err := f.commit(ctx); err != nil {
		return err
	}
	return f.rename(ctx)
}

// number gives m the next number that is free.
func (f *folder) number(m *move) error {
	if err := makeFolder(f.join(m.Subfolder)); err != nil {
		return err
	}
	if !f.listed[m.Subfolder] {
		if _, err := f.list(m.Subfolder); err != nil {
			return err
		}
		f.listed[m.Subfolder] = true
	}
	for {
		f.note.Last++
		m.Number = f.note.Last
		if _, err := os.Lstat(f.target(*m)); errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (f *folder) commit(ctx context.Context) error {
	saved, err := json.Marshal(f.note)
	if err != nil {
		return err
	}
	return f.env.Commit(ctx, f.note.Sequence, saved)
}

// rename carries out the committed moves.
func (f *folder) rename(ctx context.Context) error {
	for len(f.note.Moves) > 0 {
		m := &f.note.Moves[0]
		err := makeFolder(f.join(m.Subfolder))
		if err != nil {
			return err
		}
		switch err = renameNew(f.join(m.Hidden), f.target(*m)); {
		case errors.Is(err, fs.ErrExist):
			if err = f.number(m); err == nil {
				err = f.commit(ctx)
			}
		case err == nil:
			err = syncFolder(f.join(m.Subfolder))
			f.note.Moves = f.note.Moves[1:]
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// makeFolder is [os.MkdirAll], but what it makes survives a power cut.
func makeFolder(path string) error {
	parent := filepath.Dir(path)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || parent == path {
		return os.MkdirAll(path, 0o777)
	}
	if err := makeFolder(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o777); err != nil {
		return err
	}
	return syncFolder(parent)
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
