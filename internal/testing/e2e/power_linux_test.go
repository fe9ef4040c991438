package e2e

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// durableJob writes small and large pieces, a spool, and files in sub-folders.
const durableJob = `
batch: 20ms
steps:
  - http: {listen: $PORT, format: json}
  - fork:
      totals: [count: {by: n, over: all}, stdout]
      records: [files: {path: disk/out/records, roll: 0s, partition_by: odd}]
`

func postNumbers(port string, first, last int) bool {
	var body []byte
	for n := first; n <= last; n++ {
		body = fmt.Appendf(body, `{"n":%d,"odd":%d}`+"\n", n, n%2)
	}
	return posted(port, string(body))
}

func TestPowerCutsLoseNothingAcknowledgedAndRepeatNothing(t *testing.T) {
	t.Parallel()
	d, port := newJournalledDisk(t), freePort(t)
	j := newJob(t, durableJob, "PORT="+port, "WEIR_DATA=disk/data")
	d.keep(j, "disk")
	random, sent := rand.New(rand.NewPCG(1, 2)), 0
	for range 8 {
		p := j.run()
		p.awaitLog("listening")
		for range 1 + random.IntN(20) {
			size := 1 + random.IntN(1<<random.IntN(14))
			if !postNumbers(port, sent+1, sent+size) {
				t.Fatalf("no acknowledgement from %s", p)
			}
			sent += size
		}
		p.kill()
		j.append("disk/unsynced", "text")
		d.cutPower(p)
		d.keep(j, "disk")
		if kept, _ := os.ReadFile(j.path("disk/unsynced")); len(kept) > 0 {
			t.Fatal("the cut kept what was not synced")
		}
	}
	d.cutPower(j.drain().exits(0))
	d.keep(j, "disk")
	j.wantState(numbered(`{"n":%d,"count":1}`, 1, sent)...)
	var written []string
	for _, row := range decode[struct{ N int }](t, strings.Join(slices.Concat(j.parts("disk/out/records/odd=0"), j.parts("disk/out/records/odd=1")), "")) {
		written = append(written, fmt.Sprint(row.N))
	}
	wantRows(t, written, numbered("%d", 1, sent)...)
}

// Syncing a file on ext4 saves every name made before, which hides a folder that is never synced. A trace shows it.
func TestEveryNameThatAJobReliesOnIsSynced(t *testing.T) {
	t.Parallel()
	needs(t, "strace")
	port := freePort(t)
	j := newJob(t, durableJob, "PORT="+port)
	root, err := filepath.EvalSymlinks(j.dir)
	must(t, err)
	j.env = append(j.env, "WEIR_DATA="+filepath.Join(root, "disk/data"))
	p := j.command("run")
	p.under("strace", "-D", "-f", "-qq", "-y", "-o", j.path("trace"), "-e", "trace=openat,mkdirat,renameat,renameat2,fsync")
	p.start().awaitLog("listening")
	const count = 20_000
	if !postNumbers(port, 1, count) {
		t.Fatalf("no acknowledgement from %s", p)
	}
	p.await(func() error {
		return holds(j.weir("status", "--json").output(), `"written":`+fmt.Sprint(2*count))
	})
	p.kill()

	// The last quoted path of a call that makes a name is that name. Each is unsynced until its folder is.
	made := regexp.MustCompile(`(?:mkdirat|renameat2?)\(.*"([^"]+)"|openat\(.*"([^"]+)".*O_CREAT`)
	synced := regexp.MustCompile(`fsync\(\d+<([^>]+)>`)
	named := map[string]bool{}
	for _, call := range lines(j.read("trace")) {
		if match := made.FindStringSubmatch(call); match != nil {
			path := match[1] + match[2]
			if !filepath.IsAbs(path) {
				path = filepath.Join(root, path)
			}
			if _, known := named[path]; !known { // a call may also find it there
				named[path] = false
			}
		} else if match := synced.FindStringSubmatch(call); match != nil {
			for path := range named {
				named[path] = named[path] || filepath.Dir(path) == match[1]
			}
		}
	}
	dispensable := regexp.MustCompile(`/(witness|control\.json|token|LOCK)$`)
	must(t, filepath.WalkDir(filepath.Join(root, "disk"), func(path string, _ fs.DirEntry, err error) error {
		if !named[path] && !dispensable.MatchString(path) {
			t.Errorf("the folder of %s was not synced after it was made", path)
		}
		return err
	}))
}

// under has another program start the process. It is called before start.
func (p *process) under(program string, args ...string) *process {
	path, err := exec.LookPath(program)
	must(p.t, err)
	p.cmd.Path, p.cmd.Args = path, slices.Concat([]string{program}, args, p.cmd.Args)
	return p
}
