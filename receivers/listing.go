package receivers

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
)

// entry is a file or folder as one listing saw it.
type entry struct {
	fileInfo
	path   string
	folder place
	// aside says that the path does not name this file, only one that it may be a rotation of. It can continue a known
	// file, but is no input of its own.
	aside bool
	link  bool
}

// place tells a folder from another that is mounted or made at the same path.
type place struct {
	ID     identity
	Device uint64
}

// listing is one look at everything that a path names.
type listing struct {
	system fileSystem
	// root is the folder that the path starts from. pattern is the rest, which is empty for all that root holds.
	root, pattern string
	rootID        identity
	segments      []string
	glob          bool

	// files has each file once, however many links lead to it.
	files   map[identity]*entry
	folders map[identity]*entry
	// matched says that the path names something. Otherwise missing says why not, unless a glob just has no match.
	matched bool
	missing error
	// failure is the first thing that could not be looked at.
	failure error
}

func isGlob(name string) bool { return strings.ContainsAny(name, "*?[{") }

func list(system fileSystem, target string) *listing {
	l := &listing{system: system, root: target, files: map[identity]*entry{}, folders: map[identity]*entry{}}
	// What exists is taken as it is written, even with a bracket in its name.
	info, err := system.Stat(l.root)
	if err == nil && info.Type == fs.ModeIrregular {
		l.failure = fmt.Errorf("%s is not a file or a folder; to read a pipe or a device, use the stdin receiver", target)
		return l
	}
	for (err != nil || info.Type != fs.ModeDir) && (l.pattern == "" || isGlob(l.root)) {
		l.root, l.pattern = path.Dir(l.root), path.Join(path.Base(l.root), l.pattern)
		info, err = system.Stat(l.root)
	}
	_, literalErr := system.Stat(target)
	l.glob = literalErr != nil && isGlob(l.pattern)
	l.segments, l.matched = strings.Split(l.pattern, "/"), l.pattern == ""
	switch {
	case l.glob && !doublestar.ValidatePattern(l.pattern):
		l.failure = fmt.Errorf("%s does not exist, and as a glob it has an unclosed bracket", target)
	case err != nil || info.Type != fs.ModeDir:
		l.fail(err)
		l.missing = fmt.Errorf("%s matches nothing: there is no folder %s", target, l.root)
	default:
		l.rootID = info.ID
		l.walk(&entry{fileInfo: info, path: l.root}, "", l.matched)
		if !l.matched && !l.glob {
			l.missing = fmt.Errorf("%s does not exist", target)
		}
	}
	return l
}

// fail notes an error, unless it only says that something has just gone.
func (l *listing) fail(err error) {
	if !errors.Is(err, fs.ErrNotExist) {
		l.failure = cmp.Or(l.failure, err)
	}
}

// walk lists a folder, whose path below the root is relative. If whole is set, all that it holds is wanted.
func (l *listing) walk(folder *entry, relative string, whole bool) {
	if l.folders[folder.ID] != nil {
		return
	}
	l.folders[folder.ID] = folder
	children, err := l.system.List(folder.path)
	if err != nil && !whole && !l.glob { // A file can be readable in a folder that is not.
		l.visit(folder, l.pattern, 0, false)
		return
	}
	l.fail(err)
	for _, child := range children {
		if name := child.Name(); !hidden(name) || slices.Contains(l.segments, name) {
			l.visit(folder, path.Join(relative, name), child.Type(), whole)
		}
	}
}

func (l *listing) visit(folder *entry, relative string, kind fs.FileMode, whole bool) {
	wanted := whole || l.matches(relative)
	aside := !wanted && !kind.IsDir() && slices.ContainsFunc(rotatedFrom(relative), l.matches)
	onTheWay := !wanted && !kind.IsRegular() && l.leadsOn(relative)
	if !wanted && !aside && !onTheWay {
		return
	}
	found := &entry{
		path: path.Join(l.root, relative), folder: place{folder.ID, folder.Device},
		aside: aside, link: folder.link || kind&fs.ModeSymlink != 0,
	}
	var err error
	if found.fileInfo, err = l.system.Stat(found.path); err != nil {
		if !aside {
			l.fail(err)
		}
		return
	}
	l.matched = l.matched || wanted
	switch {
	case found.Type.IsDir() && (wanted || onTheWay):
		l.walk(found, relative, wanted)
	case found.Type.IsRegular() && (wanted || aside):
		if other := l.files[found.ID]; other == nil || other.aside && !aside || other.link && !found.link && !aside {
			l.files[found.ID] = found
		}
	}
}

func (l *listing) matches(relative string) bool {
	return relative == l.pattern || l.glob && doublestar.MatchUnvalidated(l.pattern, relative)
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
