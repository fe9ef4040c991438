package files

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/clients/filesystem"
)

// entry is a file or folder as one listing saw it.
type entry struct {
	filesystem.Info
	path   string
	folder place
	// aside says that the path does not name this file, only one that it may be a rotation of. It can continue a known
	// file, but is no input of its own.
	aside bool
	link  bool
}

// place tells a folder from another that is mounted or made at the same path.
type place struct {
	ID     filesystem.Identity
	Device uint64
}

// listing is one look at everything that a path names.
type listing struct {
	system filesystem.System
	// store is the same system, if it is one.
	store filesystem.Store
	// root is the folder that the path starts from. pattern is the rest, which is empty for all that root holds.
	root, pattern string
	rootID        filesystem.Identity
	segments      []string
	glob          bool
	// skip, if set, names plain files that are left out without a look.
	skip func(path string) bool

	// files has each file once, however many links lead to it.
	files   map[filesystem.Identity]*entry
	folders map[filesystem.Identity]*entry
	// matched says that the path names something. Otherwise missing says why not, unless a glob just has no match.
	matched bool
	missing error
	// failure is the first thing that could not be looked at.
	failure error
	// seen counts all that was listed, wanted or not.
	seen int
}

func isGlob(name string) bool { return strings.ContainsAny(name, "*?[{") }

func list(system filesystem.System, location filesystem.Location, skip func(path string) bool) *listing {
	target, name := location.Path, location.String()
	l := &listing{system: system, root: target, skip: skip, files: map[filesystem.Identity]*entry{}, folders: map[filesystem.Identity]*entry{}}
	if l.store, _ = system.(filesystem.Store); l.store != nil {
		l.listStore(name)
		return l
	}
	// What exists is taken as it is written, even with a bracket in its name.
	info, err := system.Stat(l.root)
	literalErr := err
	if filesystem.IsOutage(err) {
		l.fail(err)
		return l
	}
	if err == nil && info.Type == fs.ModeIrregular {
		l.failure = fmt.Errorf("%s is not a file or a folder; to read a pipe or a device, use the stdin receiver", name)
		return l
	}
	for (err != nil || info.Type != fs.ModeDir) && (l.pattern == "" || isGlob(l.root)) {
		l.root, l.pattern = filesystem.Dir(l.root), path.Join(path.Base(l.root), l.pattern)
		info, err = system.Stat(l.root)
	}
	l.glob = literalErr != nil && isGlob(l.pattern)
	l.segments, l.matched = strings.Split(l.pattern, "/"), l.pattern == ""
	switch {
	case l.glob && !doublestar.ValidatePattern(l.pattern):
		l.failure = unclosed(name)
	case err != nil || info.Type != fs.ModeDir:
		l.fail(err)
		l.missing = fmt.Errorf("%s matches nothing: there is no folder %s", name, location.Name(l.root))
	default:
		l.rootID = info.ID
		l.walk(&entry{Info: info, path: l.root}, "", l.matched)
		if !l.matched && !l.glob {
			l.missing = fmt.Errorf("%s does not exist", name)
		}
	}
	return l
}

func unclosed(name string) error {
	return fmt.Errorf("%s does not exist, and as a glob it has an unclosed bracket", name)
}

// listStore spends as few requests as it can. A folder there cannot be told from a missing one until it has files.
func (l *listing) listStore(name string) {
	if l.glob = isGlob(l.root); !l.glob {
		if l.walk(storeFolder(l.root), "", true); l.matched || l.root == "/" || filesystem.IsOutage(l.failure) {
			return
		}
	}
	for l.pattern == "" || isGlob(l.root) {
		l.root, l.pattern = filesystem.Dir(l.root), path.Join(path.Base(l.root), l.pattern)
	}
	if l.segments = strings.Split(l.pattern, "/"); l.glob && !doublestar.ValidatePattern(l.pattern) {
		l.failure = unclosed(name)
		return
	}
	l.walk(storeFolder(l.root), "", false)
}

func storeFolder(name string) *entry {
	return &entry{path: name, Info: filesystem.Info{ID: filesystem.Identity{Inode: xxh3.HashString(name + "/")}, Type: fs.ModeDir}}
}

// fail notes an error, unless it only says that something has just gone.
func (l *listing) fail(err error) {
	if filesystem.IsOutage(err) {
		l.failure = err
	} else if !errors.Is(err, fs.ErrNotExist) {
		l.failure = cmp.Or(l.failure, err)
	}
}

// walk lists a folder, whose path below the root is relative. If whole is set, all that it holds is wanted.
func (l *listing) walk(folder *entry, relative string, whole bool) {
	if l.folders[folder.ID] != nil || filesystem.IsOutage(l.failure) {
		return
	}
	l.folders[folder.ID] = folder
	listFolder, prefix := l.system.List, ""
	if !whole {
		segment := l.segments[min(strings.Count(join(relative, "x"), "/"), len(l.segments)-1)]
		if l.store != nil && !strings.Contains(l.pattern, "{") {
			// A rotation shares no more than the start of a name, up to a dot.
			prefix = segment[:strings.IndexAny(segment+".", `.*?[\`)]
		}
		if l.store != nil && segment == "**" {
			listFolder = l.store.Walk
		}
	} else if l.store != nil {
		listFolder = l.store.Walk
	}
	err := listFolder(folder.path, prefix, func(child filesystem.Entry) {
		l.seen++
		if wanted, shown := l.above(relative, child); shown {
			l.visit(folder, join(relative, child.Name), child, whole || wanted)
		}
	})
	if err != nil && !whole && !l.glob && !filesystem.IsOutage(err) { // A file can be readable in a folder that is not.
		l.visit(folder, l.pattern, filesystem.Entry{}, false)
		return
	}
	l.fail(err)
}

// join leaves the name as it is, since a store allows any.
func join(folder, name string) string {
	if folder == "" || strings.HasSuffix(folder, "/") && filesystem.Dir(folder) == folder {
		return folder + name
	}
	return folder + "/" + name
}

// above looks at a name in a folder, which from a store may be a path. It says whether a folder in that path is wanted
// with all that it holds, and whether nothing in it is hidden.
func (l *listing) above(relative string, child filesystem.Entry) (wanted, shown bool) {
	name, end := child.Name, 0
	for part := range strings.SplitSeq(name, "/") {
		end += len(part) + 1
		// A partition's key or value may look like a hidden name, as in _id=7 or ending=.tmp.
		partition := (end < len(name) || child.Type.IsDir()) && isPartition(part)
		if part != "" && hidden(part) && !partition && !slices.Contains(l.segments, part) {
			return false, false
		}
		wanted = wanted || l.glob && end < len(name) && l.matches(join(relative, name[:end-1]))
	}
	return wanted, true
}

func (l *listing) visit(folder *entry, relative string, child filesystem.Entry, whole bool) {
	kind, name := child.Type, join(l.root, relative)
	if l.skip != nil && kind.IsRegular() && l.skip(name) {
		return
	}
	wanted := whole || l.matches(relative)
	aside := !wanted && !kind.IsDir() && slices.ContainsFunc(rotatedFrom(relative), l.matches)
	onTheWay := !wanted && !kind.IsRegular() && l.leadsOn(relative)
	if !wanted && !aside && !onTheWay {
		return
	}
	found := &entry{
		Info: child.Info, path: name, folder: place{folder.ID, folder.Device},
		aside: aside, link: folder.link || kind&fs.ModeSymlink != 0,
	}
	if !child.Complete {
		var err error
		if found.Info, err = l.system.Stat(found.path); err != nil {
			if !aside {
				l.fail(err)
			}
			return
		}
	}
	l.matched = l.matched || wanted
	switch {
	case found.Type.IsDir() && (wanted || onTheWay):
		l.walk(found, relative, wanted)
	case found.Type.IsRegular() && (wanted || aside):
		if other := l.files[found.ID]; other == nil || found.isBetterName(other) {
			l.files[found.ID] = found
		}
	}
}

// isBetterName chooses between two names of one file, whatever order they are listed in.
func (e *entry) isBetterName(other *entry) bool {
	switch {
	case e.aside != other.aside:
		return other.aside
	case e.link != other.link:
		return other.link
	}
	return e.path < other.path
}

func (l *listing) matches(relative string) bool {
	return relative == l.pattern || l.glob && doublestar.MatchUnvalidated(l.pattern, relative)
}

// covers reports whether the pattern names a file, or a folder above it.
func (l *listing) covers(file string) bool {
	relative, inside := strings.CutPrefix(file, join(l.root, ""))
	for ; inside && relative != "." && relative != "/"; relative = path.Dir(relative) {
		if l.pattern == "" || l.matches(relative) {
			return true
		}
	}
	return false
}

var slashInBraces = regexp.MustCompile(`\{[^}]*/`)

// leadsOn reports whether something in a folder could match.
func (l *listing) leadsOn(folder string) bool {
	if !l.glob {
		return false
	}
	if slashInBraces.MatchString(l.pattern) {
		return true
	}
	for i, name := range strings.Split(folder, "/") {
		if l.segments[i] == "**" {
			return true
		}
		if i == len(l.segments)-1 || !doublestar.MatchUnvalidated(l.segments[i], name) {
			return false
		}
	}
	return true
}
