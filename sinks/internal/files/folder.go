package files

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/plugin/spi"
)

const (
	noteVersion = 1
	partPrefix  = "part-"
	// mostAtOnce is how many files are synced, uploaded or renamed at the same time.
	mostAtOnce = 16
)

// folder shows hidden files under numbered names, exactly once:
//
//  1. The hidden files are made durable.
//  2. A commit records their rows as delivered, with a note of the name that each is to get.
//  3. Each is renamed. If another writer has taken the name meanwhile, step 2 is repeated with a higher one.
//
// A hidden name is never used twice. After a crash, a hidden file that the note lists therefore still needs its rename,
// a listed one that is gone has had it, and any other holds rows that will be delivered again.
type folder struct {
	system filesystem.System
	path   string
	env    *spi.SinkEnv
	shown  func(ctx context.Context, subfolders []string) error
	note   note
	// listed has sub-folders whose part numbers are accounted for in note.Last.
	listed map[string]bool
	// numbering guards note.Last while folders are listed.
	numbering sync.Mutex
}

// note is the sink's saved state.
type note struct {
	Version  int    `json:"version"`
	Sequence uint64 `json:"sequence"`
	// Last is the highest part number that was used or seen.
	Last  uint64  `json:"last"`
	Moves []*move `json:"moves"`
	// Declared has the types that the input gave rows which are not yet in a file.
	Declared map[string]string `json:"declared,omitempty"`
}

// move is the rename of one hidden file.
type move struct {
	Hidden    string `json:"hidden"`
	Subfolder string `json:"subfolder,omitempty"`
	Number    uint64 `json:"number"`
	Extension string `json:"extension"`
	// taken says that the name turned out to be another file's.
	taken bool
}

// draft is a hidden file that no commit names yet.
type draft struct {
	filesystem.Draft
	move
}

func openFolder(ctx context.Context, o Output, env *spi.SinkEnv) (f *folder, err error) {
	f = &folder{path: o.Location.Path, env: env, shown: o.Shown, note: note{Version: noteVersion}, listed: map[string]bool{"": true}}
	if len(env.Note) > 0 {
		if err := json.Unmarshal(env.Note, &f.note); err != nil || f.note.Version != noteVersion {
			return nil, spi.Fatal(fmt.Errorf("the saved state of the files in %s is damaged, or from a newer weir", o.Location))
		}
	}
	if f.system, err = o.Location.Connect(ctx); err == nil {
		defer filesystem.Obey(ctx, f.system)()
		if err = f.recover(ctx); err != nil {
			_ = f.system.Close()
		}
	}
	return f, f.judge(err)
}

// judge makes an error fatal if it says that the folder is unfit, and nothing was ever written there.
func (f *folder) judge(err error) error {
	unfit := errors.Is(err, syscall.ENOTDIR) || errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrInvalid)
	if !unfit || f.note.Sequence > 0 {
		return err
	}
	return spi.Fatal(fmt.Errorf("path must be a folder that can be written to: %w", err))
}

// recover removes the hidden files that no commit names, and shows those that one does.
func (f *folder) recover(ctx context.Context) error {
	if err := f.system.MakeFolder(f.path); err != nil {
		return err
	}
	if len(f.env.Note) == 0 && f.env.Inherited != nil {
		if err := f.inherit(ctx); err != nil {
			return err
		}
	}
	var strays []string
	ours, committed := f.hiddenPrefix(), map[string]bool{}
	for _, m := range f.note.Moves {
		committed[m.Hidden] = true
	}
	err := f.system.List(f.path, "", func(e filesystem.Entry) {
		if strings.HasPrefix(e.Name, ours) && !committed[e.Name] {
			strays = append(strays, f.join(e.Name))
		}
		f.note.Last = max(f.note.Last, partNumber(e.Name))
	})
	// A commit after the listing shows that none of these belongs to a node that has since taken the job over.
	if err == nil && len(strays) > 0 {
		if err = f.commit(ctx); err == nil {
			err = each(strays, f.system.Remove)
		}
	}
	if err != nil {
		return err
	}
	return f.show(ctx, true)
}

// inherit takes over the renames that a backup caught half done, if those files are in this folder. In another folder
// their rows are written again.
func (f *folder) inherit(ctx context.Context) error {
	var earlier note
	if json.Unmarshal(f.env.Inherited, &earlier) != nil || earlier.Version != noteVersion {
		return nil // it is of another kind of sink, which had the same id
	}
	for _, m := range earlier.Moves {
		for _, path := range []string{f.join(m.Hidden), f.target(m)} {
			_, err := f.system.Stat(path)
			if err == nil {
				f.note = earlier
				return f.commit(ctx)
			}
			if !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

// each calls do for all the items, several at a time, and starts no more after an error.
func each[T any](items []T, do func(T) error) error {
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(mostAtOnce)
	for _, item := range items {
		if failed.Err() == nil {
			group.Go(func() error { return do(item) })
		}
	}
	return group.Wait()
}

func (f *folder) join(name string) string { return filesystem.Join(f.path, name) }

func (f *folder) hiddenPrefix() string { return ".weir-" + f.env.Instance + "-" }

func (f *folder) target(m *move) string {
	return filesystem.Join(f.path, m.Subfolder, fmt.Sprintf("%s%010d.%s", partPrefix, m.Number, m.Extension))
}

func (f *folder) create(subfolder, extension string) (*draft, error) {
	hidden := f.hiddenPrefix() + rand.Text() + ".tmp"
	file, err := f.system.Create(f.join(hidden))
	if err != nil {
		return nil, f.judge(err)
	}
	return &draft{file, move{Hidden: hidden, Subfolder: subfolder, Extension: extension}}, nil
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

func subfoldersOf(moves []*move) []string {
	subfolders := make([]string, len(moves))
	for i, m := range moves {
		subfolders[i] = m.Subfolder
	}
	slices.Sort(subfolders)
	return slices.Compact(subfolders)
}

// prepare makes drafts durable, and chooses their names.
func (f *folder) prepare(drafts []*draft) ([]*move, error) {
	if err := each(drafts, (*draft).Finish); err != nil {
		return nil, f.judge(err)
	}
	moves := make([]*move, len(drafts))
	for i, d := range drafts {
		moves[i] = &d.move
	}
	return moves, f.number(moves)
}

// number gives the moves numbers above those in their sub-folders.
func (f *folder) number(moves []*move) error {
	subfolders := subfoldersOf(moves)
	err := each(subfolders, func(subfolder string) error {
		if f.listed[subfolder] {
			return nil
		}
		err := f.system.List(f.join(subfolder), partPrefix, func(e filesystem.Entry) {
			f.numbering.Lock()
			defer f.numbering.Unlock()
			f.note.Last = max(f.note.Last, partNumber(e.Name))
		})
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	if len(f.listed) > mostListed {
		clear(f.listed)
	}
	for _, m := range moves {
		f.note.Last++
		m.Number, f.listed[m.Subfolder] = f.note.Last, true
	}
	return nil
}

// mostListed keeps sub-folders that are named after times from piling up in memory.
const mostListed = 1 << 16

// publish commits and shows durable hidden files, which hold the deliveries up to sequence.
func (f *folder) publish(ctx context.Context, sequence uint64, moves []*move) error {
	f.note.Sequence, f.note.Moves = sequence, moves
	if err := f.commit(ctx); err != nil {
		return err
	}
	return f.show(ctx, false)
}

func (f *folder) commit(ctx context.Context) error {
	saved, err := json.Marshal(f.note)
	if err != nil {
		return err
	}
	return f.env.Commit(ctx, f.note.Sequence, saved)
}

// show carries out the committed moves. If that was tried before, some may be done.
func (f *folder) show(ctx context.Context, triedBefore bool) error {
	for left := slices.Clone(f.note.Moves); len(left) > 0; {
		err := each(left, func(m *move) error {
			err := f.system.Rename(f.join(m.Hidden), f.target(m))
			if m.taken = errors.Is(err, fs.ErrExist); m.taken || triedBefore && errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		})
		if left = slices.DeleteFunc(left, func(m *move) bool { return !m.taken }); err == nil && len(left) > 0 {
			err = f.renumber(ctx, left)
		}
		if err != nil {
			return err
		}
	}
	if f.shown == nil || len(f.note.Moves) == 0 {
		return nil
	}
	return f.shown(ctx, subfoldersOf(f.note.Moves))
}

// renumber goes above what another writer has put in the same sub-folders.
func (f *folder) renumber(ctx context.Context, moves []*move) error {
	for _, m := range moves {
		delete(f.listed, m.Subfolder)
	}
	if err := f.number(moves); err != nil {
		return err
	}
	return f.commit(ctx)
}
