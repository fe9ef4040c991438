package persistence

import (
	"errors"
	"io/fs"
	"os"
	"slices"
)

// HoldSpool opens the spool in dir only for [Spool.Read], with what it holds now. The files stay readable though the
// job that owns the spool trims it meanwhile. It must be read from the position of a commit that is read after the call.
func HoldSpool(dir string) (*Spool, error) {
	// Unlike other files, those opened through a root can be deleted on Windows too.
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	witnessed, _ := root.ReadFile(spoolWitnessName) // a witness may be lost
	found, err := listSegments(dir)
	if err != nil {
		return nil, err
	}
	s := &Spool{dir: dir, held: map[int64]*os.File{}}
	s.segments = (&spoolWitness{synced: decodeSynced(witnessed)}).restore(found)
	for _, segment := range found {
		file, err := root.Open(spoolFileName(segment.File))
		switch {
		case err == nil:
			s.held[segment.File] = file
		case !errors.Is(err, fs.ErrNotExist):
			s.Release()
			return nil, err
		}
	}
	return s, nil
}

// Release closes a spool from [HoldSpool].
func (s *Spool) Release() {
	for _, file := range s.held {
		_ = file.Close() // nothing was written
	}
}

// SpoolHasFrames reports whether the spool in dir, if there is one, holds anything, read or not.
func SpoolHasFrames(dir string) bool {
	segments, _ := listSegments(dir)
	return slices.ContainsFunc(segments, func(segment SpoolPosition) bool { return segment.Offset > 0 })
}
