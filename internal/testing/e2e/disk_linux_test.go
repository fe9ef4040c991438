package e2e

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// disk is a file system of a test's own. It is mounted in a namespace that ends with the test's process, however that
// ends, and is reached through that namespace's root.
type disk struct {
	t       *testing.T
	path    string
	unmount func()
}

func mountDisk(t *testing.T, args ...string) *disk {
	t.Helper()
	point := t.TempDir()
	holder := exec.Command("sh", append([]string{"-c", `mount "$@" "$0" && echo && read -r _; umount "$0"`, point}, args...)...)
	var complaint bytes.Buffer
	holder.SysProcAttr, holder.Stderr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}, &complaint
	if os.Getuid() != 0 {
		// Any user may mount a tmpfs as the root of a user namespace.
		holder.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		holder.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		holder.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	}
	release, err := holder.StdinPipe()
	must(t, err)
	mounted, err := holder.StdoutPipe()
	must(t, err)
	if err := holder.Start(); err != nil {
		t.Skip("mounting a file system needs root, or a user namespace:", err)
	}
	d := &disk{t, fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, point), func() { _, _ = release.Close(), holder.Wait() }}
	t.Cleanup(func() { d.unmount() })
	if _, err := bufio.NewReader(mounted).ReadByte(); err != nil {
		d.unmount()
		t.Skip("this system does not mount a file system:", complaint.String())
	}
	return d
}

// smallDisk has that many mebibytes.
func smallDisk(t *testing.T, size int) *disk {
	return mountDisk(t, "-t", "tmpfs", "-o", fmt.Sprintf("size=%dm", size), "tmpfs")
}

// leave fills the disk until that many bytes are free.
func (d *disk) leave(free int64) {
	d.t.Helper()
	var stat unix.Statfs_t
	must(d.t, unix.Statfs(d.path, &stat))
	file, err := os.Create(filepath.Join(d.path, "ballast"))
	must(d.t, err)
	defer file.Close()
	// It goes in steps, since a job may be writing too.
	const step = 64 << 10
	for at := int64(0); at < int64(stat.Bavail)*stat.Bsize-free && err == nil; at += step {
		err = unix.Fallocate(int(file.Fd()), 0, at, step)
	}
	if !errors.Is(err, unix.ENOSPC) {
		must(d.t, err)
	}
}

func (d *disk) makeRoom() { must(d.t, os.Remove(filepath.Join(d.path, "ballast"))) }

// journalledDisk is ext4 in a file. Left to itself it writes nothing out for as long as a test lasts.
type journalledDisk struct {
	*disk
	image string
}

func newJournalledDisk(t *testing.T) *journalledDisk {
	needs(t, "mkfs.ext4")
	d := &journalledDisk{image: filepath.Join(t.TempDir(), "image")}
	if output, err := exec.Command("mkfs.ext4", "-q", d.image, "256M").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	d.mount(t)
	return d
}

func (d *journalledDisk) mount(t *testing.T) {
	d.disk = mountDisk(t, "-o", "loop,commit=600,noauto_da_alloc", d.image)
}

// cutPower ends a process, loses all that was not synced, and mounts the disk again at a new path.
func (d *journalledDisk) cutPower(p *process) {
	d.t.Helper()
	const shutDown, withoutFlushing = 0x8004587d, 2 // EXT4_IOC_SHUTDOWN, EXT4_GOING_FLAGS_NOLOGFLUSH
	p.kill()
	root, err := os.Open(d.path)
	must(d.t, err)
	must(d.t, errors.Join(unix.IoctlSetPointerInt(int(root.Fd()), shutDown, withoutFlushing), root.Close()))
	d.unmount()
	d.mount(d.t)
}

// keep puts one of a job's folders on the disk.
func (d *disk) keep(j *job, folder string) {
	d.t.Helper()
	_ = os.Remove(j.path(folder)) // the link to an earlier mount
	must(d.t, os.Symlink(d.path, j.path(folder)))
}
