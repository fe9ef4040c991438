//go:build unix

package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/weir/weir/internal/server/control"
)

// The node has a job that runs and one that is stopped. Each needs a variable that only the node has kept.
var nodeFixture = fixture{"node", `
batch: 50ms
steps:
  - http: {listen: 0, format: json}
  - sum: {of: v, by: k, over: all, as: '${RESULT}'}
  - stdout
`, func(t *testing.T, j *job) {
	node := addStoredNode(j)
	node.start().fleet.awaitMembers()
	submit := func(name string) {
		// A command would send the path of the test's folder.
		_, err := node.api().Submit(t.Context(), control.Submission{
			Source: "name: " + name + j.read("job.yaml"), Dir: "/jobs", Variables: map[string]string{"RESULT": "total"},
		})
		must(t, err)
	}
	submit("demo")
	node.postTo(`{"k":"a","v":1}` + "\n" + `{"k":"b","v":2}` + "\n" + `{"k":"a","v":"many"}` + "\n")
	node.fleet.awaitState("demo", totalOf("a", 1), totalOf("b", 2))
	submit("resting")
	node.fleet.awaitJob("resting", "running", inState("running"))
	node.weir("stop", "resting").exits(0)
	j.write("letters.jsonl", node.weir("dead", "demo").output())
	node.leave()
}}

func totalOf(key string, total int) string { return fmt.Sprintf(`{"k":%q,"total":%d}`, key, total) }

// addStoredNode prepares a lone node whose data folder is in the job's.
func addStoredNode(j *job) *member {
	const token = "the-token-of-every-stored-node"
	j.env = append(j.env, "WEIR_TOKEN="+token)
	node := (&fleet{job: j, token: token}).add()
	node.data = j.path(".weir")
	return node
}

func TestNodeOfAReleaseGoesOnWithItsJobs(t *testing.T) {
	eachFixture(t, nodeFixture, func(t *testing.T, archive string) {
		j := unpacked(t, archive)
		node := addStoredNode(j)
		if needsMigration(filepath.Dir(archive)) {
			// A job's first commit is the one that migrates.
			node.command("--log-level=debug").killOnLog(logCommitting, 1).wait()
		}
		node.start().fleet.awaitMembers()
		// The second start finds what the first has migrated.
		for run := range 2 {
			if run > 0 {
				node.leave()
				node.start().fleet.awaitMembers()
			}
			node.fleet.awaitJob("demo", "running", inState("running"))
			node.fleet.awaitJob("resting", "stopped", inState("stopped"))
			node.postTo(`{"k":"a","v":10}` + "\n")
			node.fleet.awaitState("demo", totalOf("a", 11+10*run), totalOf("b", 2))
			letters := lines(node.weir("dead", "demo").output())
			wantRows(t, letters, lines(j.read("letters.jsonl"))...)
			if len(letters) != 1 {
				t.Fatalf("want one dead letter, got %q", letters)
			}
		}
	})
}
