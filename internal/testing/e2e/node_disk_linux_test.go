package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/testing/testserver"
)

const sharedWordTotals = `name: demo
batch: 50ms
steps: [files: {path: in, node: any}, split, count: {by: word, over: all}, stdout]
`

// fill leaves no room even for heartbeats.
func (d *disk) fill() {
	d.t.Helper()
	d.leave(0)
	ballast, err := os.OpenFile(filepath.Join(d.path, "ballast"), os.O_WRONLY|os.O_APPEND, 0)
	must(d.t, err)
	defer ballast.Close()
	for err == nil {
		_, err = ballast.Write(make([]byte, 4<<10))
	}
}

// awaitPage waits until one of the node's pages has a status and some texts.
func (m *member) awaitPage(path string, want int, texts ...string) {
	m.t.Helper()
	m.fleet.await(func(ctx context.Context) error {
		status, body, err := m.request(ctx, "GET", path, "")
		if status != want {
			return fmt.Errorf("%s of %s gives %d %q %w", path, m.name, status, body, err)
		}
		return holds(body, texts...)
	})
}

func TestLoneNodeShowsAFullDiskAndGoesOnWithRoom(t *testing.T) {
	testserver.Long(t, "is a long run of faults")
	t.Parallel()
	d, f := smallDisk(t, 48), newFleet(t, sharedWordTotals)
	m := f.add()
	m.data = d.path
	f.write("in/1", "a b\n")
	m.start()
	f.awaitMembers()
	m.weir("submit", "job.yaml").exits(0)
	f.awaitState("demo", total("a", 1), total("b", 1))

	d.fill()
	f.write("in/2", "a\n")
	m.awaitPage("/healthz", 503)
	f.awaitJob("demo", "paused by the disk", func(info control.JobInfo) bool {
		return strings.Contains(info.Paused, diskIsFull) && len(info.Storage) == 1 && !info.Storage[0].DownSince.IsZero()
	})
	m.awaitPage("/metrics", 200, "weir_node_healthy 0", `weir_job_paused{job_name="demo"} 1`)
	d.makeRoom()
	f.awaitState("demo", total("a", 2), total("b", 1))
	f.awaitMembers()

	// A node that waits for room still obeys a signal, and a failed write is no damage.
	d.fill()
	f.write("in/3", "b\n")
	m.awaitPage("/healthz", 503)
	m.leave()
	d.makeRoom()
	m.start()
	f.awaitState("demo", total("a", 2), total("b", 2))
}

func TestNodeGivesUpItsCopyOfTheStateWhenItsDiskIsFull(t *testing.T) {
	testserver.Long(t, "is a long run of faults")
	t.Parallel()
	d, f := smallDisk(t, 320), newFleet(t, `name: demo
batch: 50ms
steps: [files: {path: in, node: any}, count: {by: line, over: all}, sum: {of: count, over: all}, stdout]`)
	holder := f.startOne()
	guest := f.addGuest()
	guest.data = d.path
	guest.start()
	f.awaitMembers()
	holder.weir("submit", "job.yaml").exits(0)
	const keys = 20_000
	countAgain := func(round int) {
		f.write(fmt.Sprint("in/", round), fmt.Sprintln(round)+asFile(numbered("a-rather-long-name-for-key-%d", 1, keys)))
		f.awaitState("demo", fmt.Sprintf(`{"sum":%d}`, round*(keys+1)))
	}
	awaitCopy := func(wanted bool) {
		f.await(func(context.Context) error {
			logs, err := filepath.Glob(filepath.Join(guest.data, ".state/*/commits/*.vlog"))
			if (len(logs) > 0) != wanted {
				return fmt.Errorf("the copy has %q", logs)
			}
			return err
		})
	}
	countAgain(1)
	awaitCopy(true)

	d.fill()
	countAgain(2)
	awaitCopy(false)
	d.makeRoom()
	countAgain(3)
	awaitCopy(true)
	guest.leave()
	if log := holder.stderr.String(); strings.Contains(log, "restarting") {
		t.Error("the job has had a fault:", log)
	}
}

func TestReplicaIsUnhealthyWhileItsDiskIsFullAndCountsAgainAfterwards(t *testing.T) {
	testserver.Long(t, "is a long run of faults")
	t.Parallel()
	d, f := smallDisk(t, 64), newFleet(t, sharedWordTotals)
	for range 3 {
		f.addListening()
	}
	cramped := f.members[0]
	cramped.data = d.path
	for _, m := range f.members {
		m.flags = append(m.flags, "--peers", strings.Join(f.advertised(m), ","))
		m.start()
	}
	f.awaitMembers()
	f.write("in/1", "a\n")
	cramped.weir("submit", "job.yaml").exits(0)
	f.awaitState("demo", total("a", 1))

	d.fill()
	f.write("in/2", "a\n")
	cramped.awaitPage("/healthz", 503)
	cramped.away = true
	f.awaitMembers()
	f.awaitState("demo", total("a", 2))

	d.makeRoom()
	cramped.away = false
	f.awaitMembers()
	f.members[1].signal(syscall.SIGTERM)
	f.members[1].away = true
	f.members[1].exits(0)
	f.write("in/3", "a\n")
	f.awaitState("demo", total("a", 3))
}

func TestPowerCutUnderANodeIsNoDamage(t *testing.T) {
	testserver.Long(t, "is a long run of faults")
	t.Parallel()
	d, f := newJournalledDisk(t), newFleet(t, sharedWordTotals)
	m := f.add()
	for round := 1; round <= 3; round++ {
		m.data = d.path + "/node"
		m.start()
		f.awaitMembers()
		f.write(fmt.Sprint("in/", round), "a\n")
		m.weir("submit", "job.yaml").exits(0)
		f.awaitState("demo", total("a", round))
		// The witnesses are as far ahead as they can be.
		syncWitnesses(t, m.data)
		d.cutPower(m.process)
	}
}

func syncWitnesses(t *testing.T, data string) {
	heads, err := filepath.Glob(data + "/jobs/*/witness")
	if len(heads) != 1 {
		t.Fatal("the job's witnesses are", heads, err)
	}
	for _, path := range append(heads, data+"/nats/revisions") {
		file, err := os.Open(path)
		must(t, err)
		must(t, errors.Join(file.Sync(), file.Close()))
	}
}
