package files

import (
	"os"

	"github.com/weir/weir/record"
)

// sampleRunBytes is how much of a sample is in memory at a time.
const sampleRunBytes = 8 << 20

// sample holds the rows of a folder's first files while they decide its types. All but the last run of them wait in a
// temporary file. The zero value is empty.
type sample struct {
	run []byte
	// runs has the lengths of those in the file, and size the bytes of all.
	runs []int
	size int
	file *os.File
}

func (s *sample) add(subfolder string, rows *record.Block) {
	if rows.Len == 0 {
		return
	}
	before := len(s.run)
	s.run = record.AppendBlock(record.AppendBytes(s.run, subfolder), rows)
	s.size += len(s.run) - before
}

// spill moves a full run to the file. After an error the sample still has all its rows.
func (s *sample) spill() error {
	if len(s.run) < sampleRunBytes {
		return nil
	}
	if s.file == nil {
		file, err := os.CreateTemp("", "weir-sample-")
		if err != nil {
			return err
		}
		s.file = file
		_ = os.Remove(file.Name()) // so that a crash leaves nothing, except on Windows
	}
	if _, err := s.file.Write(s.run); err != nil {
		return err
	}
	s.runs = append(s.runs, len(s.run))
	s.run = s.run[:0]
	return nil
}

// drain gives all the rows to write, in order, and leaves the sample empty.
func (s *sample) drain(write func(subfolder string, rows *record.Block) error) error {
	defer s.discard()
	var offset int64
	for _, length := range s.runs {
		run := make([]byte, length)
		if _, err := s.file.ReadAt(run, offset); err != nil {
			return err
		}
		if err := drainRun(run, write); err != nil {
			return err
		}
		offset += int64(length)
	}
	return drainRun(s.run, write)
}

func drainRun(run []byte, write func(subfolder string, rows *record.Block) error) error {
	var rows record.Block
	for r := record.NewReader(run); r.Len() > 0; {
		subfolder := string(r.Bytes())
		r.Block(&rows)
		if r.Err() != nil {
			return r.Err()
		}
		if err := write(subfolder, &rows); err != nil {
			return err
		}
	}
	return nil
}

func (s *sample) discard() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
	*s = sample{}
}
