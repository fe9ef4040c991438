// Command large sums a backlog with far more keys than fit in weir's memory, and checks every total. See bench/README.md.
package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/internal/engine/status"
)

const jobFile = `steps:
  - files: {path: in, format: csv, columns: [user_id, amount]}
  - sum: {of: amount, by: user_id, over: all}
  - files: {path: out, format: tsv, header: false, roll: 0s}
`

// rounds is how many records each key has.
const rounds = 2

func main() {
	weir := flag.String("weir", "weir", "the `binary` to run")
	keys := flag.Int("keys", 50_000_000, "how many keys the large job has")
	inMemory := flag.Int("in-memory", 5_000_000, "how many the job has that fits in memory")
	flag.Parse()
	fmt.Println("| Keys | Backlog | Records a second | Peak anonymous memory | First row after a restart | Commit of 100 changed keys |")
	fmt.Println("|---|---|---|---|---|---|")
	for _, n := range []int{1000, *inMemory, *keys} {
		if err := measure(*weir, n); err != nil {
			log.Fatalf("%d keys: %v", n, err)
		}
	}
}

type job struct {
	weir, dir string
	keys      int
}

func measure(weir string, keys int) (err error) {
	j := job{weir: weir, keys: keys}
	if j.dir, err = os.MkdirTemp("", "weir-large-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(j.dir)) }()
	if err := j.write(); err != nil {
		return err
	}
	took, peak, err := j.drain()
	if err != nil {
		return err
	}
	if err := j.check(); err != nil {
		return err
	}
	restart, commit, err := j.follow()
	if err == nil {
		fmt.Printf("| %d | %.1f s | %.2fM | %d MiB | %.2f s | %.1f ms |\n",
			keys, took.Seconds(), float64(rounds*keys)/took.Seconds()/1e6, peak>>10, restart.Seconds(), commit*1000)
	}
	return err
}

func amount(key, round int) int { return (key*31+round*17)%1000 + 1 }

// write gives each key once in each round, in an order that has no locality.
func (j job) write() error {
	const stride = 2654435761 // a prime
	if err := errors.Join(os.Mkdir(j.path("in"), 0o700), os.WriteFile(j.path("job.yaml"), []byte(jobFile), 0o600)); err != nil {
		return err
	}
	file, err := os.Create(j.path("in/backlog.csv"))
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(file, 1<<20)
	for i := range rounds * j.keys {
		key := i * stride % j.keys
		line := append(strconv.AppendInt(w.AvailableBuffer(), int64(key), 10), ',')
		_, _ = w.Write(append(strconv.AppendInt(line, int64(amount(key, i/j.keys)), 10), '\n')) // Flush reports it
	}
	return errors.Join(w.Flush(), file.Sync(), file.Close())
}

func (j job) path(name string) string { return filepath.Join(j.dir, name) }

func (j job) command(args ...string) *exec.Cmd {
	return exec.Command(j.weir, append(args, j.path("job.yaml"))...)
}

// drain returns the time of the run, and its peak of anonymous memory in KiB.
func (j job) drain() (took time.Duration, peak int, err error) {
	run, began := j.command("run", "--drain"), time.Now()
	var output bytes.Buffer
	run.Stderr = &output
	if err := run.Start(); err != nil {
		return 0, 0, err
	}
	ended := make(chan error)
	go func() { ended <- run.Wait() }()
	for {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", run.Process.Pid))
		if _, rest, found := bytes.Cut(status, []byte("RssAnon:")); found {
			size, _ := strconv.Atoi(string(bytes.Fields(rest)[0]))
			peak = max(peak, size)
		}
		select {
		case err := <-ended:
			if err != nil {
				err = fmt.Errorf("%w: %s", err, &output)
			}
			return time.Since(began), peak, err
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (j job) check() error {
	sums := make([]int32, j.keys)
	for _, part := range j.parts() {
		data, err := os.ReadFile(part)
		if err != nil {
			return err
		}
		for line := range bytes.Lines(data) {
			first, second, _ := bytes.Cut(bytes.TrimSpace(line), []byte("\t"))
			key, keyErr := strconv.Atoi(string(first))
			sum, sumErr := strconv.Atoi(string(second))
			if keyErr != nil || sumErr != nil || key >= j.keys {
				return fmt.Errorf("%s has the line %q", part, line)
			}
			sums[key] = int32(sum)
		}
	}
	for key, sum := range sums {
		want := 0
		for round := range rounds {
			want += amount(key, round)
		}
		if int(sum) != want {
			return fmt.Errorf("key %d has the sum %d, not %d", key, sum, want)
		}
	}
	return nil
}

// follow starts the job again and changes 100 keys at a time. It returns how long the first change took to show, and
// the median time in seconds from the end of a batch to its commit.
func (j job) follow() (restart time.Duration, commit float64, err error) {
	const changed, batches = 100, 9
	parts := j.parts()
	run, began := j.command("run", "--http", "127.0.0.1:0"), time.Now()
	var commits []float64
	for round := range batches + 1 {
		var lines []byte
		for i := range changed {
			lines = fmt.Appendf(lines, "%d,1\n", (round*changed+i)*7919%j.keys)
		}
		if err := os.WriteFile(j.path(fmt.Sprint("in/change-", round)), lines, 0o600); err != nil {
			return 0, 0, err
		}
		if round == 0 {
			if err := run.Start(); err != nil {
				return 0, 0, err
			}
			defer func() { err = errors.Join(err, run.Process.Signal(os.Interrupt), run.Wait()) }()
			restart = j.awaitPart(len(parts)).Sub(began)
		}
		status, err := j.awaitRead(int64((round + 1) * changed))
		if err != nil {
			return 0, 0, err
		}
		if round > 0 && status.LastBatch.Read == changed { // a late look sees an empty batch, which would flatter the figure
			commits = append(commits, status.LastBatch.Processing)
		}
	}
	if len(commits) == 0 {
		return 0, 0, errors.New("no batch of changes was seen; try again on a quiet machine")
	}
	slices.Sort(commits)
	return restart, commits[len(commits)/2], nil
}

func (j job) parts() []string {
	parts, _ := filepath.Glob(j.path("out/part-*")) // the pattern is valid
	return parts
}

// awaitPart returns when the output has more files than before, or after five minutes.
func (j job) awaitPart(before int) time.Time {
	for deadline := time.Now().Add(5 * time.Minute); len(j.parts()) <= before && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	return time.Now()
}

func (j job) awaitRead(records int64) (status status.Status, err error) {
	for deadline := time.Now().Add(5 * time.Minute); time.Now().Before(deadline); {
		// Asking in the middle of a batch leaves the cores to its commit.
		time.Sleep(time.Until(time.Now().Add(800 * time.Millisecond).Truncate(time.Second).Add(200 * time.Millisecond)))
		var output []byte
		if output, err = j.command("status", "--json").Output(); err == nil {
			err = json.Unmarshal(output, &status)
		}
		if err == nil && status.State == "running" && status.Run.Read >= records {
			return status, nil
		}
	}
	return status, errors.Join(errors.New("the changes were not read"), err)
}
