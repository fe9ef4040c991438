package datadir

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestNoJobSharesAFolderWithANodeOrAnotherJob(t *testing.T) {
	data := t.TempDir()
	nodeFiles := []string{"address", "id", "jobs", "name", "nats", "node.lock", "token", ".token.lock", ".keys"}
	taken := slices.Clone(nodeFiles)
	for _, name := range strings.Fields("address ID jobs name Nats node.lock token token.job nats.job job-nats") {
		folder := strings.ToLower(filepath.Base(JobDir(data, name)))
		if slices.Contains(taken, folder) {
			t.Errorf("the job %s is given %s", name, folder)
		}
		taken = append(taken, folder)
	}
}

func TestStateUnderASharedNameIsFoundWhereEarlierVersionsLeftIt(t *testing.T) {
	for name, earlier := range map[string]string{"nats": "nats", "jobs": "jobs", "token": "token.job"} {
		data := t.TempDir()
		if err := os.MkdirAll(filepath.Join(data, earlier, "commits"), 0o700); err != nil {
			t.Fatal(err)
		}
		if got := JobDir(data, name); got != filepath.Join(data, earlier) {
			t.Errorf("the job %s is given %s", name, got)
		}
	}
}
