//go:build unix

package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/testing/testserver"
)

func TestSpoolIsReadWhenItsNodeIsBackThoughTheListenerHasMoved(t *testing.T) {
	t.Parallel()
	port := freePort(t)
	f := newFleet(t, `name: demo
batch: 50ms
steps: [socket: {listen: `+port+`, node: any}, split, count: {by: word, over: all}, stdout]`)
	holder := f.startOne()
	guest := f.addGuest().start()
	f.awaitMembers()
	guest.weir("submit", "job.yaml").exits(0)
	sendWords := func(words string) {
		var conn net.Conn
		f.await(func(context.Context) (err error) {
			conn, err = net.Dial("tcp", "127.0.0.1:"+port)
			return err
		})
		sendAll(t, connected(t, conn, nil), words+"\n")
	}
	guest.awaitLog("step=socket")
	sendWords("early")
	f.awaitState("demo", total("early", 1))

	holder.crash()
	guest.awaitLog("out of touch")
	sendWords("stranded early")
	guest.away = true
	guest.signal(syscall.SIGTERM)
	guest.exits(1, `job "demo" has input in this node's spool`)

	holder.start().awaitLog("step=socket")
	sendWords("meanwhile")
	f.awaitState("demo", total("early", 1), total("meanwhile", 1))
	warned := func(info control.JobInfo) bool {
		return strings.Contains(fmt.Sprint(info.Warnings), "node n2 was lost")
	}
	f.awaitJob("demo", "warning of the spool", warned)
	f.write("edit.yaml", "name: demo\nsteps: [files: in, split, count: {by: word, over: all}, stdout]")
	holder.weir("submit", "edit.yaml").exits(2, "--reset socket")

	guest.start()
	all := []string{total("early", 2), total("meanwhile", 1), total("stranded", 1)}
	f.awaitState("demo", all...)
	f.awaitJob("demo", "rid of the warning", func(info control.JobInfo) bool { return !warned(info) })
	guest.leave()
	guest.start()
	f.awaitSpread()
	sendWords("last")
	f.awaitState("demo", append(all, total("last", 1))...)
	if strings.Contains(guest.stderr.String(), "step=socket") {
		t.Error("the listener has moved back, which drops its connections")
	}
}

func TestSpooledInputMovesToANodeWithItsBackup(t *testing.T) {
	t.Parallel()
	port := freePort(t)
	f := newFleet(t, "name: demo\nbatch: 1h\nsteps: [http: "+port+", split, count: {by: word, over: all}, stdout]")
	p := f.run()
	p.awaitLog("listening")
	if !posted(port, "a b a\n") {
		t.Fatalf("no acknowledgement from %s", p)
	}
	p.kill()
	f.weir("backup", "demo.weir").exits(0)
	m := f.startOne()
	m.weir("submit", "job.yaml", "--restore", "demo.weir", "--drain", "--wait").exits(0)
	m.weir("submit", "job.yaml", "--drain", "--wait").exits(0)
	f.awaitState("demo", total("a", 2), total("b", 1))
}

// blocks returns the files of JetStream's messages in the streams that match a pattern.
func (m *member) blocks(streams string) []string {
	found, err := filepath.Glob(filepath.Join(m.data, "nats/jetstream/*/streams", streams, "msgs/*.blk"))
	must(m.t, err)
	return found
}

// longestStream names the stream of segments that has the most files.
func (m *member) longestStream() string {
	streams := numbered("WEIR_SEGMENTS_%d", 0, 3)
	return slices.MaxFunc(streams, func(a, b string) int { return len(m.blocks(a)) - len(m.blocks(b)) })
}

func TestDamagedReplicaIsCopiedAgainFromItsPeers(t *testing.T) {
	testserver.Long(t, "is a long run of faults")
	t.Parallel()
	f := newFleet(t, `name: demo
steps: [files: {path: in, node: any}, count: {by: line, over: all}, count: {over: all}, stdout]`)
	// The state fills several files of one stream, of which the first is damaged, and then the last.
	const keys, mark = 4500, "a-key:"
	var input []string
	for range keys {
		input = append(input, mark+strings.Repeat(rand.Text(), 160))
	}
	f.write("in/keys", asFile(input))
	f.startThree()
	damaged := f.members[0]
	damaged.weir("submit", "job.yaml", "--drain", "--wait").exits(0)
	stream := damaged.longestStream()
	for _, pick := range []func([]string) string{slices.Min[[]string], slices.Max[[]string]} {
		damaged.leave()
		blocks := damaged.blocks(stream)
		if len(blocks) < 2 {
			t.Fatal("the stream's files are", blocks)
		}
		must(t, os.Truncate(pick(blocks), 0))
		damaged.start()
		f.await(func(context.Context) error {
			var content strings.Builder
			for _, block := range damaged.blocks("WEIR_SEGMENTS_*") {
				data, _ := os.ReadFile(block) // the node may have just deleted it
				content.Write(data)
			}
			// A few keys are cut in two by the end of a message.
			if found := strings.Count(content.String(), mark); found < keys-30 {
				return fmt.Errorf("the replica has %d keys", found)
			}
			return nil
		})
		f.awaitMembers()
	}
	f.awaitState("demo", fmt.Sprintf(`{"count":%d}`, keys))
}

func TestStateIsReadFromTheHealthyReplicaOfTwo(t *testing.T) {
	testserver.Long(t, "replicates 40 MB of state")
	t.Parallel()
	f := newFleet(t, `name: demo
steps: [files: {path: in, node: any}, count: {by: line, over: all}, count: {over: all}, stdout]`)
	const keys = 9500
	var input []string
	for range keys {
		input = append(input, strings.Repeat(rand.Text(), 160))
	}
	f.write("in/keys", asFile(input))
	f.startThree()
	f.members[0].weir("submit", "job.yaml", "--drain", "--wait").exits(0)
	f.members[2].leave()
	f.awaitMembers()
	// Each copy lacks another file, so the leader's is damaged whichever leads.
	stream := f.members[0].longestStream()
	for i, m := range f.members[:2] {
		m.crash()
		blocks := m.blocks(stream)
		if len(blocks) < 3 {
			t.Fatal("the stream's files are", blocks)
		}
		must(t, os.RemoveAll(filepath.Join(m.data, ".state")))
		must(t, os.Truncate(blocks[i], 0))
	}
	f.members[0].start()
	f.members[1].start()
	f.awaitMembers()
	f.members[0].weir("submit", "job.yaml", "--drain", "--wait").exits(0)
	f.awaitState("demo", fmt.Sprintf(`{"count":%d}`, keys))
}
