package persistence

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

const roomy = 1 << 30

func openSpool(t *testing.T, dir string, committed SpoolPosition, limit int64) *Spool {
	t.Helper()
	s, err := OpenSpool(dir, committed, limit)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func appendFrames(t *testing.T, s *Spool, frames ...string) {
	t.Helper()
	for _, frame := range frames {
		must(t, s.Append(t.Context(), append(NewFrame(nil), frame...)))
	}
}

// readFrames reads to the end, and gives "damaged" for each stretch that is.
func readFrames(t *testing.T, s *Spool, at SpoolPosition, bufferBytes int) (frames []string, end SpoolPosition) {
	t.Helper()
	for {
		var err error
		at, err = s.Read(at, make([]byte, bufferBytes), func(frame []byte) bool {
			frames = append(frames, string(frame))
			return true
		})
		switch {
		case errors.Is(err, io.EOF):
			return frames, at
		case errors.Is(err, ErrDamaged):
			frames = append(frames, "damaged")
		default:
			must(t, err)
		}
	}
}

func wantFrames(t *testing.T, s *Spool, at SpoolPosition, want ...string) SpoolPosition {
	t.Helper()
	got, end := readFrames(t, s, at, 64)
	if !slices.Equal(got, want) {
		t.Fatalf("read %.20q, want %.20q", got, want)
	}
	return end
}

func TestSpoolGivesFramesInOrderWhateverTheBuffer(t *testing.T) {
	s := openSpool(t, t.TempDir(), SpoolPosition{}, roomy)
	want := []string{"one", "", strings.Repeat("long", spoolFileBytes/4), "in the next file", "last"}
	appendFrames(t, s, want...)
	for _, size := range []int{1, frameHeaderBytes, 12, 30, 2 * spoolFileBytes} {
		if got, _ := readFrames(t, s, SpoolPosition{}, size); !slices.Equal(got, want) {
			t.Errorf("with a buffer of %d bytes, read %.20q", size, got)
		}
	}
}

func TestSpoolGoesOnFromTheCommittedPosition(t *testing.T) {
	dir := t.TempDir()
	s := openSpool(t, dir, SpoolPosition{}, roomy)
	appendFrames(t, s, "a", "b", "c")
	committed, err := s.Read(SpoolPosition{}, make([]byte, 64), func(frame []byte) bool { return string(frame) == "a" })
	must(t, errors.Join(err, s.Close()))

	s = openSpool(t, dir, committed, roomy)
	appendFrames(t, s, "d")
	end := wantFrames(t, s, committed, "b", "c", "d")
	if !SpoolHasUnread(dir, committed) || SpoolHasUnread(dir, end) || SpoolHasUnread(filepath.Join(dir, "none"), committed) {
		t.Error("SpoolHasUnread disagrees with Read")
	}
}

func TestSpoolThatWasDeletedStartsAfterTheCommittedPosition(t *testing.T) {
	committed := SpoolPosition{7, 100}
	s := openSpool(t, t.TempDir(), committed, roomy)
	appendFrames(t, s, "a")
	wantFrames(t, s, committed, "a")
}

// spoiled returns a spool whose first file held "first", "second" and "third" before a change, and whose next has "later".
// Unless they were synced, the spool was killed. A change to nil deletes the file.
func spoiled(t *testing.T, synced bool, change func(file []byte) []byte) *Spool {
	dir := t.TempDir()
	s := openSpool(t, dir, SpoolPosition{}, roomy)
	appendFrames(t, s, "first", "second", "third")
	path := filepath.Join(dir, spoolFileName(1))
	if !synced {
		s.unsynced = nil
	}
	file, err := os.ReadFile(path)
	must(t, errors.Join(err, s.Close(), os.Remove(path)))
	if file = change(file); file != nil {
		must(t, os.WriteFile(path, file, 0o600))
	}
	s = openSpool(t, dir, SpoolPosition{}, roomy)
	appendFrames(t, s, "later")
	return s
}

func TestSpoolSkipsATornTail(t *testing.T) {
	for lost := 1; lost <= frameHeaderBytes+len("third"); lost++ {
		t.Run(fmt.Sprint(lost), func(t *testing.T) {
			s := spoiled(t, false, func(file []byte) []byte { return file[:len(file)-lost] })
			wantFrames(t, s, SpoolPosition{}, "first", "second", "later")
		})
	}
}

func TestSpoolReportsTheLossOfWhatWasSynced(t *testing.T) {
	for lost := 1; lost <= frameHeaderBytes+len("third"); lost++ {
		s := spoiled(t, true, func(file []byte) []byte { return file[:len(file)-lost] })
		wantFrames(t, s, SpoolPosition{}, "first", "second", "damaged", "later")
	}
	s := spoiled(t, true, func([]byte) []byte { return nil })
	must(t, s.Trim(wantFrames(t, s, SpoolPosition{}, "damaged", "later")))
	must(t, s.Close())
	wantFrames(t, openSpool(t, s.dir, SpoolPosition{}, roomy), SpoolPosition{}, "later")
}

func TestSpoolReportsDamageAndGoesOnWithTheNextFile(t *testing.T) {
	const second = frameHeaderBytes + len("first")
	for offset := second; offset < second+frameHeaderBytes+len("second"); offset++ {
		t.Run(fmt.Sprint(offset), func(t *testing.T) {
			s := spoiled(t, false, func(file []byte) []byte { file[offset] ^= 2; return file })
			wantFrames(t, s, SpoolPosition{}, "first", "damaged", "later")
		})
	}
}

func TestTrimDeletesOnlyWhatWasRead(t *testing.T) {
	dir, large := t.TempDir(), strings.Repeat("x", spoolFileBytes)
	s := openSpool(t, dir, SpoolPosition{}, roomy)
	appendFrames(t, s, large, "a")
	committed := wantFrames(t, s, SpoolPosition{}, large, "a")
	appendFrames(t, s, "b")
	must(t, errors.Join(s.Trim(committed), s.Sync()))
	if used := folderBytes(t, dir); used > 100 {
		t.Errorf("the spool still takes %d bytes", used)
	}
	wantFrames(t, s, committed, "b")
}

func TestFullSpoolHoldsBackAppendsUntilItIsTrimmedOrTheJobStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		large := strings.Repeat("x", spoolFileBytes)
		s := openSpool(t, t.TempDir(), SpoolPosition{}, 2*spoolFileBytes)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		appendHeldBack := func(frame string, until func()) {
			done := make(chan error, 1)
			go func() { done <- s.Append(ctx, append(NewFrame(nil), frame...)) }()
			if synctest.Wait(); !s.Full() || len(done) > 0 {
				t.Fatal("the spool took a frame beyond its limit")
			}
			until()
			must(t, <-done)
		}
		appendFrames(t, s, large)
		committed := wantFrames(t, s, SpoolPosition{}, large)
		appendFrames(t, s, large)
		appendHeldBack(large, func() { must(t, s.Trim(committed)) })
		appendHeldBack("kept", stop)
		wantFrames(t, s, committed, large, large, "kept")
	})
}

func TestWaitEndsWithTheNextFrame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, done := openSpool(t, t.TempDir(), SpoolPosition{}, roomy), make(chan bool, 1)
		go func() {
			s.Wait(t.Context(), SpoolPosition{})
			done <- true
		}()
		if synctest.Wait(); len(done) > 0 {
			t.Fatal("Wait returned on an empty spool")
		}
		appendFrames(t, s, "a")
		<-done
	})
}

func TestASenderWhoseFrameAnotherHasSyncedDoesNotSyncLaterOnes(t *testing.T) {
	s := openSpool(t, t.TempDir(), SpoolPosition{}, roomy)
	appendFrames(t, s, "ours")
	ours := s.end()
	must(t, s.Sync())
	appendFrames(t, s, "later")
	if must(t, s.syncTo(ours)); s.synced != ours {
		t.Error("it waited for the disk a second time")
	}
	if must(t, s.Sync()); s.synced != s.end() {
		t.Error("the later frame is never synced")
	}
}
