package files

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/plugin/spi"
)

func liveHeap() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkManyFiles times one listing of a folder that has been read, and weighs what is kept for each file.
func BenchmarkManyFiles(b *testing.B) {
	const files = 100_000
	j := newJob(b, "")
	for n := range files {
		must(b, os.WriteFile(j.at(fmt.Sprintf("events-%06d.log", n)), []byte("a\n"), 0o600))
	}
	lines, _ := j.look()
	if len(lines) != files {
		b.Fatalf("read %d lines", len(lines))
	}
	saved := 0
	for _, position := range j.positions {
		saved += len(position)
	}
	j.restart()
	before := liveHeap()
	j.expect("")
	held := liveHeap() - before
	b.ReportAllocs()
	for b.Loop() {
		must(b, j.reader.scan(time.Now()))
	}
	b.ReportMetric(held/files, "held-B/file")
	b.ReportMetric(float64(saved)/files, "saved-B/file")
}

func TestOneNewFileAmongManySavesOnePosition(t *testing.T) {
	j := newJob(t, "")
	for n := range 200 {
		j.write(fmt.Sprint("f", n), "a\n")
	}
	j.ahead = time.Minute
	_, _ = j.look()
	j.restart()
	j.write("new", "b\n")
	j.start()
	must(t, j.reader.scan(time.Now()))
	var chunk spi.Chunk
	must(t, j.reader.Read(t.Context(), &chunk))
	if string(chunk.Data) != "b\n" || len(chunk.Positions) != 1 {
		t.Errorf("read %q with %d positions", chunk.Data, len(chunk.Positions))
	}
}

// unlistable fails the test if a folder is listed.
type unlistable struct {
	filesystem.System
	t testing.TB
}

func (u unlistable) List(string, string, func(filesystem.Entry)) error {
	u.t.Error("the folder was listed")
	return nil
}

func TestAnAppendIsReadWithoutAListingWhereThoseAreCostly(t *testing.T) {
	j := newJob(t, "")
	j.write("log", "a\n")
	j.expect("a")
	j.reader.system = unlistable{filesystem.Local(), t}
	j.reader.pace.costs, j.reader.pace.last = [2]time.Duration{time.Minute, time.Minute}, time.Now().Add(-time.Hour)
	j.append("log", "b\n")
	j.reader.Wait(t.Context())
	if lines, err := j.chunk(); err != nil || !slices.Equal(lines, []string{"b"}) {
		t.Fatalf("read %q, and %v", lines, err)
	}
	// Longer, but not the same file's bytes.
	j.write("log", "c\nd\ne\n")
	j.reader.system = filesystem.Local()
	j.reader.Wait(t.Context())
	if lines, err := j.chunk(); err != nil || !slices.Equal(lines, []string{"c", "d", "e"}) {
		t.Fatalf("read %q, and %v", lines, err)
	}
}

// statCounter counts the looks at one path.
type statCounter struct {
	filesystem.System
	path  string
	looks int
}

func (s *statCounter) Stat(path string) (filesystem.Info, error) {
	if filepath.FromSlash(path) == s.path {
		s.looks++
	}
	return s.System.Stat(path)
}

// glanced returns what one glance finds in a folder that is costly to list, and whether it asks for a listing at once.
func (j *job) glanced() (text string, asks bool) {
	p := &j.reader.pace
	p.costs, p.nextNames, p.wake, p.last = [2]time.Duration{time.Minute, time.Minute}, time.Time{}, time.Time{}, time.Now()
	p.folders[0].Stamp.Changed-- // the file system's clock may not have moved
	j.reader.glance()
	asks = !p.wake.IsZero() && time.Until(p.wake) <= 0
	for {
		lines, err := j.chunk()
		if text += strings.Join(lines, ""); err != nil {
			return text, asks
		}
	}
}

func TestANewFileAmongManyIsReadWithoutALookAtTheOthers(t *testing.T) {
	j := newJob(t, "")
	j.write("old.log", "a\n")
	j.expect("a")
	system := &statCounter{System: filesystem.Local(), path: j.at("old.log")}
	j.reader.system, j.reader.pace.files = system, nil
	want := func(want string, listing bool) {
		t.Helper()
		if got, asks := j.glanced(); got != want || asks != listing {
			t.Fatalf("read %q, want %q; asked for a listing: %v", got, want, asks)
		}
	}
	j.write("new.log", "b\n")
	j.write("empty.log", "")
	want("b", false)
	j.append("empty.log", "c\n")
	j.write("sub/new.log", "d\n")
	want("cd", false)
	if system.looks > 0 {
		t.Errorf("the old file was looked at %d times", system.looks)
	}

	// What may continue a known file waits for a listing, and is not read twice.
	j.move("old.log", "renamed.log")
	want("", true)
	j.expect("")
	j.write("new.log.1", "b\ne\n")
	j.remove("new.log")
	want("", true)
	j.expect("e")
}
