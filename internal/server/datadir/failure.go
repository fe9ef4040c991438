package datadir

import (
	"os"
	"path/filepath"

	"github.com/weir/weir/internal/engine/status"
)

// failureFile holds the reason why the last run in a job's folder failed, if it did.
func failureFile(dir string) string { return filepath.Join(dir, "failure") }

// noteFailure keeps the reason of a failure, or forgets the last for no reason. The run has reported the reason itself,
// so an error here, as on a full disk, is not worth another.
func noteFailure(dir, reason string) {
	if reason == "" {
		_ = os.Remove(failureFile(dir))
		return
	}
	_ = os.WriteFile(failureFile(dir), []byte(reason), 0o600)
}

// withFailure makes the status of a stopped job that of a failed one, if its last run failed.
func withFailure(status status.Status, dir string) status.Status {
	if reason, _ := os.ReadFile(failureFile(dir)); len(reason) > 0 {
		status.State, status.Error = "failed", string(reason)
	}
	return status
}
