//go:build unix

package e2e

import (
	"flag"
	"io"
	"io/fs"
	"log"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

var releaseSource = flag.String("release", "", "with -make-fixture, the `folder` that has the source of the release")

// releaseVariable names a binary that takes the test binary's place as weir, so that every helper can drive a release.
const releaseVariable = "E2E_RELEASE"

func init() {
	if binary := os.Getenv(releaseVariable); binary != "" {
		log.Fatal(syscall.Exec(binary, os.Args, os.Environ()))
	}
}

// fixture is a job's folder as a release left it, in testdata/format-N/NAME.zip. Its job reads no files, since their
// positions would hold the paths of the machine that made it.
type fixture struct {
	name, yaml string
	// leave runs the job, in which weir is the release.
	leave func(t *testing.T, j *job)
}

// eachFixture runs a test on what each release has left. This makes the archives of a new one:
//
//	go test ./internal/testing/e2e -run OfARelease -make-fixture format-N -release FOLDER
func eachFixture(t *testing.T, f fixture, test func(t *testing.T, archive string)) {
	t.Parallel()
	if *makeFixture != "" {
		f.make(t, filepath.Join("testdata", *makeFixture, f.name+".zip"))
	}
	archives, _ := filepath.Glob("testdata/format-*/" + f.name + ".zip")
	if len(archives) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, archive := range archives {
		t.Run(filepath.Base(filepath.Dir(archive)), func(t *testing.T) { test(t, archive) })
	}
}

// passing are the files that say where a process could be reached, or that are built for one machine.
var passing = []string{"control.json", "address", "plugins"}

func (f fixture) make(t *testing.T, archive string) {
	if *releaseSource == "" {
		t.Fatal("-make-fixture needs -release")
	}
	binary := filepath.Join(t.TempDir(), "weir")
	goCommand(t, *releaseSource, "build", "-o", binary, "./cmd/weir")
	j := newJob(t, f.yaml, releaseVariable+"="+binary)
	f.leave(t, j)
	must(t, filepath.WalkDir(j.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !slices.Contains(passing, entry.Name()) {
			return err
		}
		must(t, os.RemoveAll(path))
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	}))
	pack(t, j.dir, archive)
}

// unpacked returns the job of an archive.
func unpacked(t *testing.T, archive string, env ...string) *job {
	j := newJob(t, "", env...)
	must(t, os.Remove(j.path("job.yaml")))
	unpack(t, archive, j.dir)
	return j
}

// fromFolderAndBackup runs a test on an archive's data folder, and on its backup, which the first run must restore.
func fromFolderAndBackup(t *testing.T, archive string, test func(t *testing.T, j *job, restore []string)) {
	t.Run("data folder", func(t *testing.T) { test(t, unpacked(t, archive), nil) })
	t.Run("backup", func(t *testing.T) {
		j := unpacked(t, archive)
		must(t, os.RemoveAll(j.path(".weir")))
		test(t, j, []string{"--restore", "backup"})
	})
}

// drainText drains a job that reads standard input.
func (j *job) drainText(input string, args ...string) *process {
	p := j.command("run", append(args, "--drain")...)
	p.cmd.Stdin = strings.NewReader(input)
	return p.start()
}

// serveEach starts a server that sends each client a short text and hangs up, and returns its address.
func serveEach(t *testing.T, text string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.WriteString(conn, text) // a failure shows in the job's results
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

// portOf waits until a step has logged the port that it was given.
func (p *process) portOf(step string) string {
	p.t.Helper()
	sign := "step=" + step + " address=127.0.0.1:"
	p.awaitLog(sign)
	_, rest, _ := strings.Cut(p.stderr.String(), sign)
	return strings.Fields(rest)[0]
}

// postTo gives a body to the job's step `http`.
func (p *process) postTo(body string) {
	p.t.Helper()
	if !posted(p.portOf("http"), body) {
		p.t.Fatalf("no acknowledgement from %s", p)
	}
}
