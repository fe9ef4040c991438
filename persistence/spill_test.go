package persistence

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/weir/weir/internal/state"
)

func TestSpillReusesFreedRoomAndLeavesNothing(t *testing.T) {
	const largest = 4 << 10
	dir, random := filepath.Join(t.TempDir(), "spill"), rand.New(rand.NewPCG(3, 4))
	s := NewSpill(dir)
	var extents [8]state.Extent
	var pages [8][]byte
	for i := range 1000 {
		at := random.IntN(len(pages))
		if pages[at] != nil {
			got, err := s.Read(extents[at])
			if must(t, err); !bytes.Equal(got, pages[at]) {
				t.Fatalf("the page at %v has changed", extents[at])
			}
			s.Free(extents[at])
		}
		var err error
		pages[at] = content(fmt.Sprint(i), 1+random.IntN(largest))
		extents[at], err = s.Write(pages[at])
		must(t, err)
	}
	if used := folderBytes(t, dir); used > int64(2*len(pages)*largest) {
		t.Errorf("%d pages take %d bytes", len(pages), used)
	}
	if must(t, s.Close()); folderBytes(t, dir) > 0 {
		t.Error("the file is still there")
	}
}
