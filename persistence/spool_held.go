package persistence

import (
	"errors"
	"io/fs"
	"os"
)

// HoldSpool opens the spool in dir for [Spool.Read] only, with the frames that it holds now. The files are kept open,
// so they stay readable even if the job that owns the spool trims it. Take the position to read from out of a commit
// that is read after this call, because the files at an older position may be gone already.
func HoldSpool(dir string) (*Spool, error) {
	// On Windows, the owner can delete a file that is open here only if it was opened through a root.
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	witnessed, _ := root.ReadFile(spoolWitnessName) // a witness may be lost
	found, err := listSpoolFiles(dir)
	if err != nil {
		return nil, err
	}
	s := &Spool{dir: dir, held: map[int64]*os.File{}}
	witness := spoolWitness{synced: decodeSynced(witnessed)}
	s.files = witness.expectedFiles(found)
	for _, listed := range found {
		file, err := root.Open(spoolFileName(listed.number))
		switch {
		case err == nil:
			s.held[listed.number] = file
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
