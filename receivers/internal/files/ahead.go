package files

import (
	"bytes"

	"github.com/weir/weir/internal/clients/filesystem"
)

const (
	// Of the next aheadFiles in the queue, those of up to aheadBytes are fetched before their turn, since a server takes
	// longer to begin a small file than to send it.
	aheadFiles = 16
	aheadBytes = 1 << 20
)

// fetch is a small file that is being read into memory.
type fetch struct {
	done chan struct{}
	// data is nil if that failed. The file is then read in the usual way, which reports the trouble.
	data []byte
	info filesystem.Info
}

// fetchAhead starts on the new files at the front of the queue.
func (r *reader) fetchAhead() {
	for _, f := range r.queue[:min(len(r.queue), aheadFiles)] {
		if f.fetch == nil && f.split == nil && f.Stamp.Size > 0 && f.Stamp.Size <= aheadBytes {
			f.fetch = &fetch{done: make(chan struct{})}
			go f.fetch.run(r.system, f.entry)
		}
	}
}

func (f *fetch) run(system filesystem.System, e *entry) {
	defer close(f.done)
	file, info, err := system.Open(e.path, e.Info)
	if err != nil {
		return
	}
	defer file.Close()
	data := make([]byte, e.Stamp.Size)
	if n, _ := file.ReadAt(data, 0); n == len(data) && info.Stamp == e.Stamp {
		f.data, f.info = data, info
	}
}

// openFile opens a file, in memory if it was fetched.
func (c *catalog) openFile(f *file) (filesystem.File, filesystem.Info, error) {
	if f.fetch != nil {
		if <-f.fetch.done; f.fetch.data != nil {
			return memoryFile{bytes.NewReader(f.fetch.data)}, f.fetch.info, nil
		}
	}
	return c.system.Open(f.path, f.Info)
}

type memoryFile struct{ *bytes.Reader }

func (memoryFile) Close() error { return nil }
