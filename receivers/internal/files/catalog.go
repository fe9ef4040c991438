package files

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/plugin/spi"
)

const (
	// blink is how long a file may be away while an editor or a copier replaces it.
	blink = time.Second
	// keepDeleted is how long a split outlives its file, in case that comes back or turns up compressed.
	keepDeleted = 10 * time.Minute
	// keepAway is the same for a file whose whole folder is away, as on a disk that is not mounted.
	keepAway = 30 * 24 * time.Hour
	// recheck is how often a server is asked about a file that the path no longer names.
	recheck   = time.Hour
	mostNames = 4
)

// split is a run of bytes that is read once, in whichever file holds it.
type split struct {
	position
	number uint64
	// file is nil while no listed file holds the split, which is then an orphan since the time lost.
	file *file
	lost time.Time
	// asked is when a server last said that an orphan is not deleted.
	asked time.Time
	// copies counts the files that are passed over for being copies of this split.
	copies int
}

// file is a listed file.
type file struct {
	*entry
	// A file holds a split, or is a copy of one, or is neither and has not been read.
	split, copyOf *split
	// checked says that the file was compared with the orphans, and neither has changed since.
	checked bool
	// still is since when the file has not changed.
	still time.Time
	// waiting says that all was read but an end that has to settle.
	waiting bool
	// lingers says that this end is whole lines, which settle sooner.
	lingers bool
	// stalled says that a compressed file is being written again, and has not come as far as it was read.
	stalled bool
	// rest is until when a file that is costly to open again is left alone.
	rest time.Time
	// fetch is set while the file is queued, if it is being read ahead.
	fetch *fetch
	// ranged is the offset up to which [ranges] were started, while the file is queued or being read.
	ranged int64
}

// catalog knows which file holds which split.
type catalog struct {
	location filesystem.Location
	system   filesystem.System
	// store says that the system is a [filesystem.Store].
	store bool
	// unpacks is false for a format such as Parquet, whose files may be named after the compression inside them.
	unpacks bool
	env     *spi.ReceiverEnv
	root    string
	rootID  filesystem.Identity
	// now is the time of the last listing.
	now time.Time

	files   map[filesystem.Identity]*file
	orphans map[*split]struct{}
	// named has the splits by each name that they have had.
	named map[string][]*split
	next  uint64
	// textKeys has the keys of partitions whose values are not all whole numbers.
	textKeys map[string]bool
	// lingering has the last visit of splits whose end is kept in memory.
	lingering map[*split]*visit
	// unsaved has the splits whose position goes with the next chunk: true to save it, false to forget it.
	unsaved map[*split]bool

	// failure is the first trouble with a file or folder since the last listing, and unsure says that one has changed.
	failure error
	unsure  bool
	// outage is set once the system as a whole is out of reach.
	outage error
}

func newCatalog(location filesystem.Location, env *spi.ReceiverEnv) (*catalog, error) {
	c := &catalog{
		location: location, env: env, files: map[filesystem.Identity]*file{}, orphans: map[*split]struct{}{},
		named: map[string][]*split{}, unsaved: map[*split]bool{}, lingering: map[*split]*visit{},
		textKeys: map[string]bool{},
	}
	for name, saved := range env.Positions {
		s := &split{}
		var err error
		if s.number, err = strconv.ParseUint(name, 10, 64); err == nil {
			err = s.decode(saved)
		}
		if err != nil {
			return nil, fmt.Errorf("the saved position %q cannot be read (--reset starts over): %w", name, err)
		}
		s.Done = s.Done && !s.refused // An edit of the job may have made the file readable.
		c.next, c.orphans[s] = max(c.next, s.number+1), struct{}{}
		for _, had := range s.names {
			c.named[had] = append(c.named[had], s)
		}
	}
	env.Positions = nil // The engine has its own.
	return c, nil
}

// save moves the changed positions into chunk.
func (c *catalog) save(chunk *spi.Chunk) {
	for s, keep := range c.unsaved {
		saved := spi.Position{Split: strconv.FormatUint(s.number, 10)}
		if keep {
			saved.Value = s.encode()
		}
		chunk.Positions = append(chunk.Positions, saved)
	}
	// A cleared map would stay as costly to range over as it was at its largest.
	c.unsaved = map[*split]bool{}
}

// fail notes trouble with one file, which must not keep the others from being read.
func (c *catalog) fail(err error) {
	if errors.Is(err, filesystem.ErrChanged) {
		c.unsure = true
	} else {
		c.failure = cmp.Or(c.failure, err)
	}
	if c.outage == nil && filesystem.IsOutage(err) {
		if _, probe := c.system.Stat(filesystem.Join(c.root, "_")); filesystem.IsOutage(probe) {
			c.outage = err
		}
	}
}

// lacks reports whether a file that was read is not in a listing.
func (c *catalog) lacks(l *listing) bool {
	for id, f := range c.files {
		if f.split != nil && l.files[id] == nil {
			return true
		}
	}
	return false
}

// update brings the catalog in line with a listing.
func (c *catalog) update(l *listing, now time.Time) {
	c.now, c.rootID, c.failure, c.unsure = now, l.rootID, l.failure, false
	if c.root != l.root && len(l.folders) > 0 {
		if c.root = l.root; !c.store {
			c.followRoot()
		}
	}
	orphans := len(c.orphans)
	for id, f := range c.files {
		if l.files[id] == nil {
			c.release(f)
			delete(c.files, id)
		}
	}
	for _, e := range l.files {
		c.observe(e)
	}
	c.adopt(len(c.orphans) > orphans)
	if orphans > 2*len(c.orphans) { // A map never shrinks, and at the start every split is an orphan.
		c.orphans = maps.Collect(maps.All(c.orphans))
	}
	for s := range c.orphans {
		c.age(s)
	}
}

// followRoot expects the files of a folder that is no longer there, or was copied with the job, under the same names in
// the new one.
func (c *catalog) followRoot() {
	for s := range c.orphans {
		if below, inside := strings.CutPrefix(s.path(), s.root+"/"); inside && s.root != c.root {
			if _, err := c.system.Stat(s.path()); errors.Is(err, fs.ErrNotExist) || c.copiedFrom(s.root) {
				c.rename(s, filesystem.Join(c.root, below))
			}
		}
	}
}

// copiedFrom reports whether an earlier root has a data folder beside it just as the present one has ours.
func (c *catalog) copiedFrom(root string) bool {
	own, err := filepath.Abs(c.env.Dir)
	if err != nil || c.env.Dir == "" || !c.location.Local() {
		return false
	}
	for above := c.root; above != filesystem.Dir(above); above = filesystem.Dir(above) {
		if inside, holds := strings.CutPrefix(filepath.ToSlash(own), above+"/"); holds {
			data, _, _ := strings.Cut(inside, "/")
			original, alike := strings.CutSuffix(root, c.root[len(above):])
			_, err := c.system.Stat(filesystem.Join(original, data))
			return alike && err == nil
		}
	}
	return false
}

func (c *catalog) observe(e *entry) {
	f := c.files[e.ID]
	if f == nil {
		f = &file{entry: &entry{}}
		c.files[e.ID] = f
	}
	was := f.entry
	f.entry = e
	if was.path != e.path {
		c.noteTextKeys(e.path)
	}
	if was.Stamp != e.Stamp || was.path != e.path {
		f.checked, f.waiting, f.stalled = false, false, false
		c.uncopy(f)
		// Growth that was seen counts for more than the file's own time, which may be from another clock.
		f.still = c.now
		if grew := was.Stamp.Size > 0 && was.Stamp.Size != e.Stamp.Size; !grew && e.Stamp.Modified < c.now.UnixNano() {
			f.still = time.Unix(0, e.Stamp.Modified)
		}
	}
	if s := f.split; s != nil && !f.stalled {
		c.confirm(f, s)
	}
}

// hold makes f the file of s.
func (c *catalog) hold(f *file, s *split) {
	if s.ID != f.ID || s.Folder != f.folder || s.Missing != 0 || s.Root != c.rootID || s.root != c.root || s.path() != f.path {
		s.ID, s.Folder, s.Root, s.root, s.Missing, s.Deleted = f.ID, f.folder, c.rootID, c.root, 0, false
		c.rename(s, f.path)
		c.unsaved[s] = true
	}
	c.uncopy(f)
	f.split, s.file, s.asked = s, f, time.Time{}
	delete(c.orphans, s)
}

// begin starts a split for a file that is new input.
func (c *catalog) begin(f *file) {
	c.hold(f, &split{number: c.next})
	c.next++
}

// release parts a file from what it was taken for.
func (c *catalog) release(f *file) {
	if s := f.split; s != nil {
		if f.waiting && c.lingering[s] == nil {
			c.env.Log.Warn("a file went away before its unfinished end was read", "file", c.location.Name(s.path()))
		}
		s.file, s.lost, c.orphans[s] = nil, c.now, struct{}{}
	}
	c.uncopy(f)
	f.split, f.checked, f.waiting = nil, false, false
}

func (c *catalog) markCopy(f *file, of *split) {
	c.uncopy(f)
	f.copyOf = of
	of.copies++
}

func (c *catalog) uncopy(f *file) {
	if f.copyOf != nil {
		f.copyOf.copies--
		f.copyOf = nil
	}
}

func (c *catalog) rename(s *split, name string) {
	if len(s.names) > 0 && s.path() == name {
		return
	}
	if at := slices.Index(s.names, name); at >= 0 {
		s.names = slices.Delete(s.names, at, at+1)
	} else {
		c.named[name] = append(c.named[name], s)
	}
	if s.names = append(s.names, name); len(s.names) > mostNames {
		c.unname(s, s.names[1])
		s.names = slices.Delete(s.names, 1, 2)
	}
}

func (c *catalog) unname(s *split, name string) {
	if c.named[name] = slices.DeleteFunc(c.named[name], func(other *split) bool { return other == s }); len(c.named[name]) == 0 {
		delete(c.named, name)
	}
}

// age notes since when an orphan's file is gone, and forgets it once that is for good.
func (c *catalog) age(s *split) {
	if c.now.Sub(s.lost) < blink && c.env.Mode == spi.Follow || s.copies > 0 {
		return
	}
	if !s.Deleted && c.outage == nil && c.now.Sub(s.asked) >= recheck {
		if !c.location.Local() {
			s.asked = c.now
		}
		// A file that the path no longer names, or that cannot be looked at, is not gone.
		if info, err := c.system.Stat(s.path()); !errors.Is(err, fs.ErrNotExist) && (err != nil || info.ID == s.ID) {
			if filesystem.IsOutage(err) {
				c.fail(err)
			}
			return
		}
		if deleted := c.store || c.folderInPlace(s); deleted || s.Missing == 0 {
			s.Missing, s.Deleted, c.unsaved[s] = c.now.UnixNano(), deleted, true
		}
	}
	if gone := c.now.Sub(time.Unix(0, s.Missing)); s.Missing != 0 && gone > keepAway || s.Deleted && gone > keepDeleted {
		for _, name := range s.names {
			c.unname(s, name)
		}
		delete(c.orphans, s)
		c.unsaved[s] = false
	}
}

// folderInPlace reports whether the folder of a missing file is still there, or was deleted from a root that is.
func (c *catalog) folderInPlace(s *split) bool {
	own := filesystem.Dir(s.path())
	for folder := own; ; folder = filesystem.Dir(folder) {
		info, err := c.system.Stat(folder)
		if err == nil {
			return info.ID == s.Folder.ID || folder != own && info.Device == s.Folder.Device && s.Root == c.rootID
		}
		if !errors.Is(err, fs.ErrNotExist) || len(folder) <= len(s.root) {
			return false
		}
	}
}
