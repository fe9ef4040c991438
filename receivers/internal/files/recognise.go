package files

import (
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/weir/weir/internal/clients/filesystem"
)

// Which split a file holds is decided here. Only content decides that a file continues a split; identity and names
// say which splits are worth comparing. In order of strength, a file is:
//
//  1. the same file, renamed or not;
//  2. a rotation of a name that an orphan has had;
//  3. a replacement at an orphan's own path;
//  4. a rotation that only repeats the start of a file which is still there, and so is passed over for now;
//  5. new input.

func (c *catalog) compare(f *file, m mark) (likeness, error) {
	bytes, err := c.openContent(f)
	if err != nil {
		return different, err
	}
	defer bytes.close()
	return bytes.compare(m)
}

// unchanged reports whether a file's stamp vouches for what was read of it. A rename does not count for a compressed
// file, which is costly to compare.
func unchanged(f *entry, now filesystem.Stamp, s *split) bool {
	if compressed(f.path) && (now.Changed >= 0 || now.Changed == s.Stamp.Changed) {
		return now.Size == s.Stamp.Size && now.Modified == s.Stamp.Modified && compressed(s.path())
	}
	return now == s.Stamp && s.Reliable
}

// confirm checks that the file which held a split still does.
func (c *catalog) confirm(f *file, s *split) {
	if unchanged(f.entry, f.Stamp, s) {
		c.hold(f, s)
		return
	}
	like, err := unfinished, error(nil)
	if s.Read.Length == 0 {
		like = different
	} else if !compressed(f.path) || !c.now.Before(f.rest) {
		like, err = c.compare(f, s.Read)
	}
	switch {
	case err != nil:
		c.fail(err)
		fallthrough
	case like == unfinished:
		c.hold(f, s)
		s.Done = false
	case like == same:
		c.resume(f, s)
	default:
		// The file was emptied. Whatever it holds from now on is new, even the same bytes.
		f.waiting = false
		c.release(f)
		s.ID, s.Stamp, s.Missing, s.Deleted, c.unsaved[s] = filesystem.Identity{}, filesystem.Stamp{}, c.now.UnixNano(), true, true
	}
}

// resume makes f, which was just found to hold all that was read of s, its file.
func (c *catalog) resume(f *file, s *split) {
	if compressed(f.path) {
		s.Done = false
	} else {
		s.Done = s.Done && f.Stamp.Size == s.Read.Length
	}
	s.Stamp, s.Reliable = f.Stamp, f.Stamp.Reliable(c.now)
	c.hold(f, s)
}

// adopt finds files for the orphans. If there are new orphans, files that continued none of the old are tried again.
func (c *catalog) adopt(newOrphans bool) {
	for s := range c.orphans {
		// In a store, an object that is put where one was deleted has its identity, and is new all the same.
		if f := c.files[s.ID]; f != nil && f.split == nil && (!c.store || !s.Deleted || f.Stamp == s.Stamp) {
			c.confirm(f, s)
		}
	}
	var unknown []*file
	for _, f := range c.files {
		if f.split == nil && f.Stamp.Size > 0 && (!f.checked || newOrphans) {
			if f.copyOf != nil && f.copyOf.file == nil {
				c.uncopy(f)
			}
			f.checked = true
			unknown = append(unknown, f)
		}
	}
	if len(c.orphans) == 0 {
		return
	}
	slices.SortFunc(unknown, oldestFirst)
	for _, f := range unknown {
		c.continueAny(f, c.splitsNamed(append(rotatedFrom(f.path), renumberedFrom(f.path)...)), true)
	}
	for _, f := range unknown {
		replaced := slices.DeleteFunc(c.splitsNamed([]string{f.path}), func(s *split) bool {
			return s.path() != f.path || s.Deleted && s.Stamp.Modified != f.Stamp.Modified
		})
		c.continueAny(f, replaced, false)
	}
	// A copy of an orphan that has found its own file may be something else after all.
	for _, f := range unknown {
		if f.copyOf != nil && f.copyOf.file != nil {
			c.uncopy(f)
		}
	}
}

// splitsNamed returns the splits that have had any of these names, those read furthest first.
func (c *catalog) splitsNamed(names []string) []*split {
	var splits []*split
	for _, name := range names {
		splits = append(splits, c.named[name]...)
	}
	slices.SortFunc(splits, func(a, b *split) int {
		return cmp.Or(cmp.Compare(b.Read.Length, a.Read.Length), cmp.Compare(a.number, b.number))
	})
	return slices.Compact(splits)
}

// continueAny lets f continue the first orphan among the candidates whose bytes it holds.
func (c *catalog) continueAny(f *file, candidates []*split, rotation bool) {
	for _, s := range candidates {
		if f.split != nil || s.file != nil || s.Read.Length == 0 {
			continue
		}
		like, err := c.compare(f, s.Read)
		if like == shorter && s.hole > 0 {
			like, err = c.compareHoles(f, s)
		}
		if err == nil && like == different && rotation && s.Copy.Length > 0 && s.Copy.Length < s.Read.Length {
			like, err = c.isLastCopy(f, s)
		}
		switch {
		case err != nil:
			c.fail(err)
			f.checked = false
			return
		case like == same:
			c.resume(f, s)
		case like == unfinished, like == shorter && rotation:
			// A file that is rotated by copying can be read further than the copy got.
			c.markCopy(f, s)
		}
	}
}

// isLastCopy returns shorter if f is just the copy that was once made of s.
func (c *catalog) isLastCopy(f *file, s *split) (likeness, error) {
	if whole, err := c.wholeMark(f); err != nil || whole != s.Copy {
		return different, err
	}
	return shorter, nil
}

func (c *catalog) wholeMark(f *file) (mark, error) {
	bytes, err := c.openContent(f)
	if err != nil {
		return mark{}, err
	}
	defer bytes.close()
	return bytes.whole()
}

// passOver reports whether an unread file is a rotation in the making: a copy of the start of a file that is still
// there. It then takes over that file's split when the file goes or is emptied.
func (c *catalog) passOver(f *file) (bool, error) {
	earlier := rotatedFrom(f.path)
	var whole *mark
	for _, s := range c.splitsNamed(append(earlier, renumberedFrom(f.path)...)) {
		// Generations of one log may well be alike, so a copy goes by the original's present name, or compresses it.
		if s.file == nil || !slices.Contains(earlier, s.path()) && (!compressed(f.path) || compressed(s.path())) {
			continue
		}
		if whole == nil {
			m, err := c.wholeMark(f)
			if err != nil {
				return false, err
			}
			whole = &m
		}
		copied, err := c.startsWith(s, *whole)
		if err != nil {
			return false, err
		}
		if copied {
			c.markCopy(f, s)
			if s.Copy != *whole {
				s.Copy, c.unsaved[s] = *whole, true
			}
			return true, nil
		}
	}
	return false, nil
}

// awaitsOriginal reports whether an unread file is a copy of the start of one that has not had its turn yet. Being born
// later tells it from an earlier generation that happens to be alike.
func (c *catalog) awaitsOriginal(f *file, unread map[string]*file) (bool, error) {
	for _, name := range rotatedFrom(f.path) {
		original := unread[name]
		if original == nil || original.ID.Origin >= f.ID.Origin || compressed(f.path) {
			continue
		}
		whole, err := c.wholeMark(f)
		if err != nil {
			return false, err
		}
		if like, err := c.compare(original, whole); like == same || errors.Is(err, filesystem.ErrChanged) {
			return true, nil
		}
	}
	return false, nil
}

// startsWith reports whether the file of s starts with the marked bytes.
func (c *catalog) startsWith(s *split, m mark) (bool, error) {
	bytes, err := c.openContent(s.file)
	if err != nil {
		return false, err
	}
	defer bytes.close()
	like, err := bytes.compare(m)
	if like == same || err != nil {
		return like == same, err
	}
	// The original may have been emptied since the listing.
	if err := verify(bytes, s); err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
		return false, err
	}
	return false, nil
}

// verify checks that open content holds what was read of s. It returns [io.ErrUnexpectedEOF] if that does not show yet.
func verify(bytes *content, s *split) error {
	if bytes.decompress != nil && bytes.stamp == s.Stamp {
		return nil
	}
	switch like, err := bytes.compare(s.Read); {
	case err != nil || like == same:
		return err
	case like == unfinished:
		return io.ErrUnexpectedEOF
	}
	return filesystem.ErrChanged
}
