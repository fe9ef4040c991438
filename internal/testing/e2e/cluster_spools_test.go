//go:build unix

package e2e

import (
	"context"
	"fmt"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/server/control"
)

func TestEditDoesNotDropTheSpoolOfAnotherNodeInSilence(t *testing.T) {
	t.Parallel()
	port := freePort(t)
	const rest = ", split, count: {by: word, over: all}, stdout]"
	f := newFleet(t, "name: demo\nbatch: 50ms\nsteps: [socket: {listen: "+port+", node: n2}"+rest)
	f.write("edit.yaml", "name: demo\nsteps: [files: {path: in, node: any}"+rest)
	// A job that waits for a node commits nothing, and its listener goes on.
	f.write("job.yaml", strings.Replace(f.read("job.yaml"), "stdout", "files: {path: out, node: n3}", 1))
	holder := f.startOne()
	listener, writer := f.addGuest().start(), f.addGuest().start()
	f.awaitMembers()
	holder.weir("submit", "job.yaml").exits(0)
	listener.awaitLog("step=socket")
	writer.leave()
	f.awaitJob("demo", "waiting for n3", func(info control.JobInfo) bool {
		return strings.Contains(info.Paused, "n3")
	})
	conn, err := net.Dial("tcp", "127.0.0.1:"+port)
	sendAll(t, connected(t, conn, err), "stranded\n")
	holder.weir("stop", "demo").exits(0)
	holder.weir("check", "edit.yaml").exits(2, "--reset socket")
	holder.weir("submit", "edit.yaml").exits(2, "--reset socket")

	// The job has ended, so the node's exit code is not what is tested.
	listener.away = true
	listener.signal(syscall.SIGTERM)
	listener.wait()
	f.await(func(ctx context.Context) error {
		info, err := holder.api().Job(ctx, "demo")
		if err == nil && !strings.Contains(fmt.Sprint(info.Warnings), "node n2 has left with input") {
			err = fmt.Errorf("the warnings are %q", info.Warnings)
		}
		return err
	})
	holder.weir("submit", "edit.yaml").exits(2, "--reset socket")
	// Nor is the spool forgotten after a run without its node.
	f.write("moved.yaml", "name: demo\nsteps: [socket: {listen: "+port+", node: any}"+rest)
	holder.weir("submit", "moved.yaml", "--drain", "--wait").exits(0)
	holder.weir("submit", "edit.yaml").exits(2, "--reset socket")
	holder.weir("submit", "edit.yaml", "--reset", "socket").exits(0, "spool of step socket on node n2")
	f.awaitJob("demo", "rid of the warning", func(info control.JobInfo) bool { return len(info.Warnings) == 0 })
}

func TestListenerThatHasLeftNothingBehindCanBeDeleted(t *testing.T) {
	t.Parallel()
	port := freePort(t)
	const rest = ", split, count: {by: word, over: all}, stdout]"
	f := newFleet(t, "name: demo\nbatch: 50ms\nsteps: [socket: {listen: "+port+", node: n2}"+rest)
	f.write("edit.yaml", "name: demo\nsteps: [files: {path: in, node: any}"+rest)
	holder := f.startOne()
	listener := f.addGuest().start()
	f.awaitMembers()
	holder.weir("submit", "job.yaml").exits(0)
	listener.awaitLog("step=socket")
	conn, err := net.Dial("tcp", "127.0.0.1:"+port)
	sendAll(t, connected(t, conn, err), "read\n")
	f.awaitState("demo", total("read", 1))
	listener.leave()
	f.awaitMembers()
	f.write("in/more", "read\n")
	holder.weir("submit", "edit.yaml", "--drain", "--wait").exits(0)
	f.awaitState("demo", total("read", 2))
}
