package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/receivers"
	"github.com/weir/weir/sinks"
)

func init() {
	type word struct {
		Word  string
		Count int
	}
	split := func(in struct{ Line string }, emit func(word)) error {
		for text := range strings.FieldsSeq(in.Line) {
			emit(word{text, 1})
		}
		return nil
	}
	by := []string{"word"}
	weir.Register("tally", func(expand func(string) string) weir.Job {
		return weir.Job{Batch: 50 * time.Millisecond, Steps: weir.Steps(
			receivers.Files{Path: expand("$TEXTS")},
			weir.FlatMap(split),
			weir.Fork(
				weir.Branch("a", weir.Reduce("reduced", weir.Grouping{By: by, Of: "count", Window: weir.Window{Over: weir.All}},
					func(a, b int) int { return a + b }), sinks.Stdout{}),
				weir.Branch("b", weir.UpdateState("updated", by,
					func(state struct{ Count int }, in word) (struct{ Count int }, error) {
						state.Count += in.Count
						return state, nil
					}), sinks.Files{Path: "out"}),
			),
		)}
	})
}

// typed starts weir in the job's folder.
func (j *job) typed(args ...string) *process { return newProcess(j.t, j.dir, j.env, args...).start() }

// startNode starts a node whose data folder has its name, and returns when it serves its API.
func (j *job) startNode(name string, args ...string) *process {
	p := j.typed(append([]string{"node", "--name", name, "--data", name, "--http", "127.0.0.1:0"}, args...)...)
	p.await(func() error {
		_, err := os.Stat(j.path(name + "/address"))
		return err
	})
	return p
}

func TestRegisteredJobStandsForAJobFile(t *testing.T) {
	t.Parallel()
	j := newJob(t, "job: tally\n", "TEXTS=in")
	j.write("in/a.txt", "up down up\n")
	j.write("tally", "a binary may have the name of its job")
	wantText(t, j.typed("check", "tally").output(), "tally is a valid job")
	wantRows(t, lines(j.typed("run", "--drain", "tally").output()), total("up", 2), total("down", 1))
	j.write("in/b.txt", "up\n")
	wantRows(t, lines(j.typed("run", "--drain", "tally").output()), total("up", 3))
	wantRows(t, lines(j.typed("state", "tally", "--step", "updated").output()), total("up", 3), total("down", 1))

	// A file that names it is a job of its own.
	wantRows(t, lines(j.drain().output()), total("up", 3), total("down", 1))
	j.write("job.yaml", "job: taly\n")
	j.weir("check").exits(2, `job.yaml:1: job: this binary has no job "taly"; did you mean "tally"?`)
	j.write("job.yaml", "job: tally\nsteps: [stdin, stdout]\n")
	j.weir("check").exits(2, "cannot stand beside `steps`")
	j.env = slices.DeleteFunc(j.env, func(v string) bool { return strings.HasPrefix(v, "TEXTS=") })
	j.typed("check", "tally").exits(2, "tally: ", "TEXTS")
}

func TestRegisteredJobRunsOnTwoNodesAndOutlivesOne(t *testing.T) {
	t.Parallel()
	j, address := newJob(t, "", "WEIR_TOKEN=a-token-for-the-two-nodes-of-this-test"), natsAddress(t)
	first := j.startNode("a", "--listen", address)
	second := j.startNode("b", "--nats", "nats://"+address)
	// Only the client has the variable.
	j.env = append(j.env, "TEXTS=in", "WEIR_DATA=a")
	j.typed("submit", "tally").exits(0)
	first.await(func() error {
		type node struct {
			KeyGroups int `json:"key_groups"`
		}
		if nodes := decode[node](t, j.typed("nodes", "--json").output()); len(nodes) != 2 || slices.Contains(nodes, node{}) {
			return fmt.Errorf("want two nodes with key groups, got %v", nodes)
		}
		return nil
	})
	words := numbered("w%d", 1, 200)
	feedAndAwait := func(round int) {
		j.write(fmt.Sprintf("in/%d.txt", round), asFile(words))
		var want []string
		for _, word := range words {
			want = append(want, total(word, round))
		}
		slices.Sort(want)
		for _, step := range []string{"reduced", "updated"} {
			first.await(func() error {
				if got := lines(j.typed("state", "tally", "--step", step).output()); !slices.Equal(slices.Sorted(slices.Values(got)), want) {
					return fmt.Errorf("%s does not have %d of each word: %s", step, round, excerpt(asFile(got)))
				}
				return nil
			})
		}
	}
	feedAndAwait(1)
	second.kill()
	feedAndAwait(2)
	j.typed("stop", "tally").exits(0)
}
