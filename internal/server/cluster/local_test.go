package cluster

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/persistence"
)

func join(t *testing.T, options Options) *Cluster {
	t.Helper()
	options.Token = "token"
	options.Log = slog.New(slog.DiscardHandler)
	c, err := Join(options, Member{Folder: options.Name})
	must(t, err)
	t.Cleanup(c.Close)
	await(t, "the node to join", func() bool { return c.Healthy() == nil })
	return c
}

// pair returns a node that holds JetStream, and the options of another that joins it.
func pair(t *testing.T) (host *Cluster, guest Options) {
	t.Parallel()
	address := testserver.FreeAddress(t)
	host = join(t, Options{Name: "host", Dir: t.TempDir(), StateDir: t.TempDir(), Listen: address})
	return host, Options{Name: "guest", StateDir: t.TempDir(), URL: address}
}

func ledgerOn(t *testing.T, c *Cluster) *persistence.Ledger {
	t.Helper()
	ledger, err := persistence.OpenLedger(c.Store(t.Context(), "state", nil))
	must(t, err)
	return ledger
}

// segmentData takes several parts.
func segmentData(name string) []byte { return bytes.Repeat([]byte(name+"."), 1_200_000/(len(name)+1)) }

func commitSegments(t *testing.T, ledger *persistence.Ledger, names ...string) {
	t.Helper()
	var changes []persistence.Change
	for _, name := range names {
		must(t, ledger.Put(name, segmentData(name)))
		changes = append(changes, persistence.Change{Key: name, Entry: persistence.Entry{Segment: name}})
	}
	must(t, ledger.Commit(changes))
}

func wantRange(t *testing.T, ledger *persistence.Ledger, name string, offset int) {
	want := segmentData(name)[offset:][:8<<10]
	got := make([]byte, len(want))
	if err := ledger.ReadAt(name, int64(offset), got, uint32(xxh3.Hash(want))); err != nil || !bytes.Equal(got, want) {
		t.Errorf("a range of %s is wrong: %v", name, err)
	}
}

func wantSegment(t *testing.T, ledger *persistence.Ledger, name string) {
	t.Helper()
	if got, err := ledger.Get(name, nil); err != nil || !bytes.Equal(got, segmentData(name)) {
		t.Errorf("%s is wrong: %v", name, err)
	}
}

// wantFetched checks how many segments of a kind a node has fetched since its start.
func wantFetched(t *testing.T, c *Cluster, kind segmentKind, segments int64) {
	t.Helper()
	if got := c.Traffic().FetchedBytes[string(kind)]; (got+1000)/1_200_000 != segments {
		t.Errorf("%s has fetched %d bytes of %s, want %d segments", c.options.Name, got, kind, segments)
	}
}

func TestSegmentIsFetchedOnceAndKeptAcrossARestart(t *testing.T) {
	host, options := pair(t)
	written := ledgerOn(t, host)
	commitSegments(t, written, "read", "unread")
	wantSegment(t, written, "read")
	wantFetched(t, host, kindState, 0)

	guest := join(t, options)
	ledger := ledgerOn(t, guest)
	var readers sync.WaitGroup
	for i := range 16 {
		readers.Go(func() { wantRange(t, ledger, "read", i*70_000) })
	}
	readers.Wait()
	wantSegment(t, ledger, "read")
	wantFetched(t, guest, kindState, 1)
	guest.Close()

	guest = join(t, options)
	must(t, guest.dropUnlisted())
	wantRange(t, ledgerOn(t, guest), "read", 5)
	wantFetched(t, guest, kindState, 0)
}

func TestCopyWithAWrongChecksumIsReplaced(t *testing.T) {
	c := alone(t)
	ledger := ledgerOn(t, c)
	commitSegments(t, ledger, "whole", "range", "short")
	local := c.local.find("state")
	for name, size := range map[string]int{"whole": 1_200_009, "range": 1_200_009, "short": 10} {
		local.drop(name)
		local.keep(name, make([]byte, size))
	}
	for range 2 {
		wantSegment(t, ledger, "whole")
		wantRange(t, ledger, "range", 100_000)
		wantRange(t, ledger, "short", 100_000)
		wantFetched(t, c, kindState, 3)
	}
}

func TestNodeWithNoRoomForACopyStillFetchesASegmentOnce(t *testing.T) {
	host, options := pair(t)
	commitSegments(t, ledgerOn(t, host), "segment")
	options.StateDir += "/file"
	must(t, os.WriteFile(options.StateDir, nil, 0o600))
	guest := join(t, options)
	ledger := ledgerOn(t, guest)
	for i := range 3 {
		wantRange(t, ledger, "segment", i)
	}
	wantFetched(t, guest, kindState, 1)
}

func TestOutputIsReadFromMemoryOnceAndNeverKeptOnDisk(t *testing.T) {
	const name = "00000001-x-outbox-2-0-0000000001"
	c := alone(t)
	ledger := ledgerOn(t, c)
	commitSegments(t, ledger, name)
	for fetched := range int64(2) {
		wantSegment(t, ledger, name)
		wantFetched(t, c, kindOutput, fetched)
	}
	if !c.local.find("state").disk.IsEmpty() {
		t.Error("output or a commit is on the disk")
	}
}

func TestCopiesLoseWhatTheJobDeletesEvenOnANodeThatWasDown(t *testing.T) {
	host, options := pair(t)
	ledger := ledgerOn(t, host)
	names := []string{"first", "kept", "second"}
	commitSegments(t, ledger, names...)
	guest := join(t, options)
	for _, name := range names {
		wantSegment(t, ledgerOn(t, guest), name)
	}
	awaitCopy := func(c *Cluster, want ...string) {
		t.Helper()
		await(t, fmt.Sprint(c.options.Name, " to have ", want), func() bool {
			return slices.Equal(slices.Sorted(slices.Values(c.local.find("state").disk.Names())), want)
		})
	}

	must(t, ledger.Commit([]persistence.Change{{Key: "first", Delete: true}}))
	awaitCopy(guest, "kept", "second")
	guest.Close()
	must(t, ledger.Commit([]persistence.Change{{Key: "second", Delete: true}}))
	awaitCopy(host, "kept")
	await(t, "JetStream to delete it", func() bool {
		listed, err := host.listSegments(t.Context(), "state")
		return err == nil && !slices.Contains(listed, "second")
	})
	guest = join(t, options)
	awaitCopy(guest, "kept")

	must(t, host.Erase(t.Context(), "state"))
	awaitCopy(host)
	await(t, "the folder to go", func() bool {
		folders, err := os.ReadDir(options.StateDir)
		return err == nil && len(folders) == 0
	})
}

func TestPutsGoOnUpToABoundWhileJetStreamIsBusyAndCanBeRead(t *testing.T) {
	c := alone(t)
	store := c.Store(t.Context(), "state", nil)
	resume, err := c.publishing.enter(t.Context(), publishingBytes)
	must(t, err)
	wait := store.StartPut(t.Context(), "pending", []byte("data"))
	if data, err := store.Get("pending", nil); string(data) != "data" {
		t.Errorf("the pending segment is %q, %v", data, err)
	}
	if store.pending.room.TryAcquire(pendingBytes) || !c.isPutting(doomed{state: "state", names: []string{"pending"}}) {
		t.Error("the pending segment holds no room, or could be swept")
	}
	resume()
	must(t, wait())
	must(t, store.Put("larger-than-the-bound-outbox-", make([]byte, pendingBytes+1)))
	if names, err := store.List(); len(names) != 2 {
		t.Errorf("JetStream has %q, %v", names, err)
	}
}
