package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weir/weir/internal/engine/status"
)

// job is a folder with a job.yaml, in which weir is run.
type job struct {
	t   testing.TB
	dir string
	env []string
}

// newJob makes a job called "demo", with an empty folder `in`. Its temporary files go to ../tmp.
func newJob(t testing.TB, yaml string, env ...string) *job {
	root := t.TempDir()
	temp := filepath.Join(root, "tmp")
	j := &job{t, filepath.Join(root, "demo"), append([]string{"TMPDIR=" + temp, "TMP=" + temp}, env...)}
	must(t, os.Mkdir(temp, 0o700))
	must(t, os.MkdirAll(j.path("in"), 0o700))
	j.write("job.yaml", yaml)
	return j
}

func (j *job) path(name string) string { return filepath.Join(j.dir, filepath.FromSlash(name)) }

// write makes a file appear whole.
func (j *job) write(name, content string) {
	j.t.Helper()
	must(j.t, writeWhole(j.path(name), content))
}

func writeWhole(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(path+".tmp", []byte(content), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".tmp", path)
}

func (j *job) append(name, content string) {
	j.t.Helper()
	file, err := os.OpenFile(j.path(name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(j.t, err)
	send(j.t, file, content)
	must(j.t, file.Close())
}

func (j *job) read(name string) string {
	j.t.Helper()
	content, err := os.ReadFile(j.path(name))
	must(j.t, err)
	return string(content)
}

// parts returns the finished files of a sink's folder in order.
func (j *job) parts(folder string) (contents []string) {
	j.t.Helper()
	entries, _ := os.ReadDir(j.path(folder)) // it is made when there is output
	for _, entry := range entries {
		if entry.Name()[0] != '.' {
			contents = append(contents, j.read(folder+"/"+entry.Name()))
		}
	}
	return contents
}

// command prepares `weir VERB job.yaml ARGS`.
func (j *job) command(verb string, args ...string) *process {
	return newProcess(j.t, j.dir, j.env, slices.Concat([]string{verb, "job.yaml"}, args)...)
}

// weir starts `weir VERB job.yaml ARGS`.
func (j *job) weir(verb string, args ...string) *process { return j.command(verb, args...).start() }

// run starts the job, and returns when it answers other commands.
func (j *job) run() *process {
	j.t.Helper()
	p := j.weir("run")
	p.awaitLog(logRunning)
	return p
}

func (j *job) once(args ...string) *process  { return j.weir("run", append(args, "--once")...) }
func (j *job) drain(args ...string) *process { return j.weir("run", append(args, "--drain")...) }

func (j *job) status() (status status.Status) {
	j.t.Helper()
	must(j.t, json.Unmarshal([]byte(j.weir("status", "--json").output()), &status))
	return status
}

func (j *job) awaitStatus(p *process, what string, reached func(s status.Status) bool) (status status.Status) {
	j.t.Helper()
	p.await(func() error {
		if status = j.status(); !reached(status) {
			return fmt.Errorf("the status does not show %s: %+v", what, status)
		}
		return nil
	})
	return status
}

// awaitRead waits until this run has committed that many records.
func (j *job) awaitRead(p *process, records int) status.Status {
	j.t.Helper()
	return j.awaitStatus(p, fmt.Sprint(records, " records read"), func(s status.Status) bool { return s.Run.Read >= int64(records) })
}

// awaitBatches waits until n more batches have ended.
func (j *job) awaitBatches(p *process, n uint64) {
	j.t.Helper()
	goal := j.status().Batch + n
	j.awaitStatus(p, fmt.Sprint("batch ", goal), func(s status.Status) bool { return s.Batch >= goal })
}

// wantState checks the rows that `weir state` prints, in any order.
func (j *job) wantState(rows ...string) {
	j.t.Helper()
	wantRows(j.t, lines(j.weir("state").output()), rows...)
}

// letter is a line of `weir dead`.
type letter struct {
	Reason         string
	Origin, Record json.RawMessage
}

// wantLetters returns the job's dead letters, of which there must be n.
func (j *job) wantLetters(n int) []letter {
	j.t.Helper()
	output := j.weir("dead").output()
	letters := decode[letter](j.t, output)
	if len(letters) != n {
		j.t.Fatalf("want %d dead letters, got:\n%s", n, excerpt(output))
	}
	return letters
}

// What a job logs, the last two with --log-level debug.
const (
	logRunning    = "msg=running "
	logCommitting = "msg=committing "
	logCommitted  = "msg=committed "
)

// wordTotals counts the words of the files in the folder `in`.
const wordTotals = `
batch: 50ms
steps:
  - files: in
  - split
  - count: {by: word, over: all}
  - stdout
`

// total spells a row of wordTotals.
func total(word string, count int) string { return fmt.Sprintf(`{"word":%q,"count":%d}`, word, count) }
