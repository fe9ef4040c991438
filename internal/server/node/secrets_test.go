package node

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/server/control"
)

// withPasswords is a job with one password in its file and one in a variable. Its sink gets no rows.
func withPasswords(t *testing.T) control.Submission {
	s := counting(t, "a\n")
	s.Source = `name: job
steps:
  - files: in
  - filter: line == "b"
  - http: {url: "http://user:s3same-written@127.0.0.1:1/", headers: {X-Key: "${PASSWORD}"}}
`
	s.Variables = map[string]string{"PASSWORD": "s3same-given"}
	return s
}

func filesWithPasswords(dir string) (found []string) {
	for _, name := range filesUnder(dir, ".") {
		content, _ := os.ReadFile(filepath.Join(dir, name)) // the node may have just deleted it
		if bytes.Contains(content, []byte("s3same")) {
			found = append(found, name)
		}
	}
	return found
}

// awaitEnd waits for the job's present run to end, and returns its error.
func awaitEnd(t *testing.T, n *Node) string {
	waitUntil(patience, func() bool { return entryIn(n.cluster.View(), "job").ended() })
	return must(n.entry(t.Context(), "job")).owner.Ended.Status.Error
}

// runAgain starts another run of the job as it is stored.
func runAgain(t *testing.T, n *Node, run string) {
	e := must(n.entry(t.Context(), "job"))
	e.Run = run
	must(n.cluster.Write(t.Context(), jobKey("job"), e.jobRecord, e.jobRevision))
}

func TestPasswordsAreNotStoredAndTheTokenCanChange(t *testing.T) {
	t.Parallel()
	dir, s := t.TempDir(), withPasswords(t)
	n := startIn(t, dir, "first token")
	must(drain(t, n, s))
	must(0, n.Close())
	if found := filesWithPasswords(dir); found != nil {
		t.Fatal("there is a password in", found)
	}

	n = startIn(t, dir, "second token")
	waitUntil(patience, func() bool {
		_, current, _ := n.decrypted(entryIn(n.cluster.View(), "job").jobRecord)
		return current
	})
	must(0, n.Close())
	// Only the second token is needed by now.
	must(0, os.Remove(filepath.Join(dir, keysName)))
	n = startIn(t, dir, "second token")
	runAgain(t, n, "second")
	if failure := awaitEnd(t, n); failure != "" {
		t.Fatal(failure)
	}
	must(0, n.Close())

	must(0, os.Remove(filepath.Join(dir, keysName)))
	n = startIn(t, dir, "third token")
	runAgain(t, n, "third")
	if failure := awaitEnd(t, n); !strings.Contains(failure, "submit the job again") {
		t.Fatalf("with no key the job gave %q", failure)
	}
	if info := must(drain(t, n, s)); info.State != "finished" || info.Run.Read != 0 {
		t.Errorf("submitted again, the job has %+v", info.Status)
	}
}

func TestJobThatWasStoredInTheClearRunsAndLosesItsClearText(t *testing.T) {
	t.Parallel()
	dir, s := t.TempDir(), withPasswords(t)
	s.Mode, s.File = "drain", "job.yaml"
	n := startIn(t, dir, "token")
	plain := jobRecord{Name: "job", Submission: s, State: "state", Run: "run", Home: "lone", Submitted: time.Now()}
	must(n.cluster.Write(t.Context(), jobKey("job"), plain, 0))
	if failure := awaitEnd(t, n); failure != "" {
		t.Fatal(failure)
	}
	must(0, n.Close())

	n = startIn(t, dir, "token")
	waitUntil(patience, func() bool { return filesWithPasswords(dir) == nil })
	runAgain(t, n, "second")
	if failure, found := awaitEnd(t, n), filesWithPasswords(dir); failure != "" || found != nil {
		t.Errorf("the job gave %q, and there is a password in %v", failure, found)
	}
}

func TestAScrubThatAStopCutShortIsFinishedAtTheNextStart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	n := startIn(t, dir, "token")
	revision := must(n.cluster.Write(t.Context(), "left", withPasswords(t), 0))
	must(n.cluster.Write(t.Context(), "left", nil, revision))
	must(0, n.Close())
	must(0, os.WriteFile(filepath.Join(dir, unscrubbedName), nil, 0o600))

	startIn(t, dir, "token")
	waitUntil(patience, func() bool { return filesWithPasswords(dir) == nil })
	if found := filesWithPasswords(dir); found != nil {
		t.Errorf("there is a password in %v", found)
	}
}
