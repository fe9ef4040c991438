package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/persistence"
)

const (
	diskIsFull  = "is full"
	noSpaceLeft = "no space left on device"
)

func TestFullDiskStopsCommitsAndTheJobResumesWithRoom(t *testing.T) {
	t.Parallel()
	d, j := smallDisk(t, 80), newJob(t, wordTotals)
	d.keep(j, ".weir")
	j.write("in/1", "a b\n")
	p := j.run()
	j.awaitStatus(p, "that all is written", func(s status.Status) bool { return s.Run.Written == 2 })
	d.leave(0)
	j.write("in/2", "a\n")
	j.awaitStatus(p, "the full disk", diskIsDown)
	d.makeRoom()
	j.awaitStatus(p, "that it goes on", func(s status.Status) bool { return s.Run.Written == 3 && s.Paused == "" })

	d.leave(0)
	j.write("in/3", "a\n")
	j.awaitStatus(p, "the full disk", diskIsDown)
	p.signal(syscall.SIGTERM)
	p.exits(1, diskIsFull, "make room")
	j.drain().exits(1, diskIsFull)

	d.makeRoom()
	wantRows(t, applied(t, p.stdout.String()+j.drain().output(), "word"), total("a", 3), total("b", 1))
	d.leave(0)
	j.wantState(total("a", 3), total("b", 1))
}

func diskIsDown(s status.Status) bool {
	return len(s.Storage) == 1 && s.Storage[0].What == status.StorageDisk && !s.Storage[0].DownSince.IsZero() &&
		strings.Contains(s.Paused, diskIsFull)
}

func TestStateThatFillsTheDiskGivesAnErrorAndNoWrongNumber(t *testing.T) {
	t.Parallel()
	const count, width = 6000, 4000
	d := smallDisk(t, 200)
	j := newJob(t, "batch: 1h\nsteps: [files: in, count: {by: line, over: all}, select: count, stdout]")
	d.keep(j, ".weir")
	p := j.weir("run", "--memory=16MiB", "--log-level=debug")
	p.awaitLog(logRunning, logCommitted)
	d.leave(1 << 20)
	j.write("in/keys", asFile(numbered("%d"+strings.Repeat("x", width), 1, count)))
	p.awaitLog("waiting for room", diskIsFull)
	p.kill()
	d.makeRoom()
	wantRows(t, lines(j.drain("--memory=16MiB").output()), slices.Repeat([]string{`{"count":1}`}, count)...)
}

func TestFullDiskUnderTheSpoolMakesSendersWait(t *testing.T) {
	t.Parallel()
	port := freePort(t)
	d, j := smallDisk(t, 80), newJob(t, "batch: 1h\nsteps: [http: "+port+", split, count: {by: word, over: all}, stdout]")
	d.keep(j, ".weir")
	p := j.weir("run", "--log-level=debug")
	p.awaitLog(logRunning, logCommitted, "listening")
	d.leave(1 << 20)
	const words = 50_000
	const bodies = 30
	acknowledged := make(chan int)
	go func() {
		n := 0
		for n < bodies && posted(port, strings.Repeat("a ", words)) {
			n++
		}
		acknowledged <- n
	}()
	j.awaitStatus(p, "the full disk", func(s status.Status) bool {
		return strings.Contains(s.Steps[0].LastError, noSpaceLeft)
	})
	d.makeRoom()
	if n := <-acknowledged; n != bodies {
		t.Errorf("only %d requests have waited for room", n)
	}
	p.kill()
	wantRows(t, applied(t, j.drain().output(), "word"), total("a", bodies*words))
}

func TestFilesSinkWaitsForRoomAndShowsEachRowOnce(t *testing.T) {
	t.Parallel()
	d, j := smallDisk(t, 8), newJob(t, "batch: 50ms\nsteps: [files: in, files: {path: out, format: lines, roll: 0s}]")
	d.keep(j, "out")
	d.leave(128 << 10)
	records := numbered("record %d", 1, 50_000)
	j.write("in/records", asFile(records))
	p := j.run()
	j.awaitStatus(p, "the full disk", func(s status.Status) bool {
		return s.Run.Read == int64(len(records)) && strings.Contains(s.Steps[1].LastError, noSpaceLeft)
	})
	d.makeRoom()
	p.signal(syscall.SIGTERM)
	p.exits(0)
	wantRows(t, lines(strings.Join(j.parts("out"), "")), records...)
	if entries, _ := os.ReadDir(j.path("out")); len(entries) != len(j.parts("out")) {
		t.Errorf("unfinished files are left: %v", entries)
	}
}

func TestSegmentsThatFillTheDiskGiveAnErrorAndAreFreedByTheFailedCommit(t *testing.T) {
	t.Parallel()
	d := smallDisk(t, 120)
	store, err := persistence.OpenBadger(d.path)
	must(t, err)
	segment := make([]byte, 1<<20)
	must(t, store.Put("kept", segment))
	must(t, store.Commit("", "first"))
	for n := 0; err == nil; n++ {
		err = store.Put(fmt.Sprint(n), segment)
	}
	wantText(t, err.Error(), diskIsFull)
	wantText(t, fmt.Sprint(store.Commit("first", "second")), diskIsFull)
	must(t, store.Close())

	store, err = persistence.OpenBadger(d.path)
	must(t, err)
	must(t, store.ReadAt("kept", 0, segment))
	must(t, store.Commit("first", "second"))
	must(t, store.Close())
}

func TestStoreClosedOnAFullDiskOpensAgainInTheSameProcess(t *testing.T) {
	t.Parallel()
	d := smallDisk(t, 80)
	store, err := persistence.OpenBadger(d.path)
	must(t, err)
	must(t, store.Commit("", "first"))
	must(t, store.Put("uncommitted", make([]byte, 20<<20)))
	d.leave(0)
	wantText(t, fmt.Sprint(store.Commit("first", "second")), diskIsFull)
	wantText(t, fmt.Sprint(store.Close()), diskIsFull)

	d.makeRoom()
	store, err = persistence.OpenBadger(d.path)
	must(t, err)
	must(t, store.Commit("first", "second"))
	must(t, store.Close())
}
