package persistence

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"testing"
)

func TestSpillReusesFreedRoomAndLeavesNothing(t *testing.T) {
	const largest = 4 << 10
	dir, random := filepath.Join(t.TempDir(), "spill"), rand.New(rand.NewPCG(3, 4))
	s := NewSpill(dir)
	var pages, held [8][]byte
	for i := range 1000 {
		at := random.IntN(len(pages))
		if pages[at] != nil {
			if !bytes.Equal(held[at], pages[at]) {
				t.Fatalf("page %d has changed", at)
			}
			s.Free(held[at])
		}
		var err error
		pages[at] = content(fmt.Sprint(i), 1+random.IntN(largest))
		held[at], err = s.Hold(pages[at])
		must(t, err)
	}
	if used := folderBytes(t, dir); used > firstSpillFile {
		t.Errorf("%d pages take %d bytes", len(pages), used)
	}
	if must(t, s.Close()); folderBytes(t, dir) > 0 {
		t.Error("the file is still there")
	}
}
