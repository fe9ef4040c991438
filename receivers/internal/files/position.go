package files

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/record"
)

// The first byte of a position is its version. Few positions need the second, which adds refused and hole.
const (
	plainPosition    = 1
	extendedPosition = 2
)

// position is what is saved of one split: the bytes of one file, under whatever names they go.
type position struct {
	progress
	// names lists paths that the split has had: the first, and the latest few, with the present one last.
	names []string
	// root is the folder that the receiver's path started from.
	root string
	// state is the cutter's.
	state []byte
	// refused says that the file is not text, and has had its dead letter.
	refused bool
	// hole is how many zero bytes the split starts with, if they fill the head of its mark.
	hole int64
}

// progress is the part of a position that has a fixed size. Its layout is the stored format.
type progress struct {
	// Offset is where the cutter goes on. Read covers at least that much, and also any part of a record after it.
	Offset int64
	Read   mark
	// Copy is the last rotation seen that was copied from the file while that went on.
	Copy mark

	ID     filesystem.Identity
	Folder place
	Root   filesystem.Identity
	// Stamp is the file's when it was last found to hold Read. Reliable says that it still does if the stamp is the
	// same, and Done that it then has nothing more.
	Stamp          filesystem.Stamp
	Reliable, Done bool

	// Missing is when the file was found gone, in Unix nanoseconds, or 0. Deleted says that its folder was in place.
	Missing int64
	Deleted bool
}

func (p *position) path() string { return p.names[len(p.names)-1] }

func (p *position) encode() []byte {
	// The engine keeps this for each file, so it has no room to spare.
	size := 1 + binary.Size(&p.progress) + len(p.root) + 2 + len(p.state)
	for _, name := range p.names {
		size += 1 + len(name)
	}
	data := append(make([]byte, 0, size), plainPosition)
	if p.refused || p.hole > 0 {
		data = append(data[:0], extendedPosition, 0)
		if p.refused {
			data[1] = 1
		}
		data = binary.AppendVarint(data, p.hole)
	}
	data, _ = binary.Append(data, binary.LittleEndian, &p.progress) // Fails only for types of no fixed size.
	data = append(data, p.root...)
	for _, name := range p.names {
		data = append(append(data, 0), name...)
	}
	return append(append(data, 0, 0), p.state...)
}

func (p *position) decode(data []byte) error {
	r := record.NewReader(data)
	switch r.Byte() {
	case plainPosition:
	case extendedPosition:
		p.refused, p.hole = r.Byte() == 1, r.Varint()
	default:
		return errors.New("it was written by another version of weir")
	}
	data = r.Rest()
	size, err := binary.Decode(data, binary.LittleEndian, &p.progress)
	if err != nil {
		return fmt.Errorf("it is cut short: %w", err)
	}
	text, state, found := bytes.Cut(data[size:], []byte{0, 0})
	paths := strings.Split(string(text), "\x00")
	if !found || len(paths) < 2 {
		return errors.New("it names no file")
	}
	p.root, p.names = paths[0], paths[1:]
	if len(state) > 0 {
		p.state = state
	}
	return nil
}
