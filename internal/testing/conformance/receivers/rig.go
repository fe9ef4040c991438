package receivers

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/plugin/spi"
)

// rig is what outlives the runs of one job. Its messages are numbered, and it knows what became of each.
type rig struct {
	Target
	*Running
	*faults
	t      testing.TB
	source Source
	dir    string
	// json says that messages are objects, of 1 KiB at most.
	json bool
	// padding is added to each message.
	padding int

	output Output
	// seen counts each number in the first counted rows.
	seen    map[int]int
	counted int
	strange string

	numbered atomic.Int64
	mu       sync.Mutex
	// owed lists the numbers that must arrive.
	owed []int
}

func newRig(t testing.TB, target Target) *rig {
	target.patience = cmp.Or(target.patience, patience)
	return &rig{Target: target, t: t, source: target.New(t), dir: t.TempDir(), seen: map[int]int{}}
}

func (s Source) start() {
	if s.Start != nil {
		s.Start()
	}
}

// job returns a job file that starts with the receiver, and the config of one run of it.
func (s Source) job(batch, moreOptions, steps string) (string, actors.Config) {
	var config actors.Config
	if s.Stdin != nil {
		config.Stdin = s.Stdin()
	}
	options := strings.Trim(s.Options+", "+moreOptions, ", ")
	return fmt.Sprintf("batch: %s\nsteps:\n  - %s: {%s}\n%s  - json_lines\n", batch, s.Step, options, steps), config
}

// run starts the job. With stalled, its mappers take nothing from the start.
func (r *rig) run(mode spi.Mode, stalled bool) {
	r.t.Helper()
	options := ""
	if r.json {
		options = "format: json, max_record: 1KiB"
	}
	// Only the number is kept, so that the output takes no memory to speak of.
	text, config := r.source.job("10ms", options, "  - set:\n      n: split(line, \" \")[0]\n  - select: n\n")
	config.Mode, config.Stdout, config.Cores = mode, &r.output, 2
	r.faults = &faults{volatile: r.promise == Acknowledged}
	r.mappers.shut.Store(stalled)
	r.Running = start(r.t, r.dir, text, config, r.faults)
	r.Running.patience = r.Target.patience
}

// messages makes n new messages, and returns the first one's number.
func (r *rig) messages(n int) (first int, messages [][]byte) {
	first = int(r.numbered.Add(int64(n))) - n
	noise, random := make([]byte, r.padding*3/4), rand.NewChaCha8([32]byte{byte(first), byte(first >> 8)})
	for number := first; number < first+n; number++ {
		_, _ = random.Read(noise)
		message := base64.StdEncoding.AppendEncode(fmt.Appendf(nil, "#%d# .", number), noise)
		if r.json {
			message = fmt.Appendf(nil, `{"line":%q}`, message)
		}
		messages = append(messages, message)
	}
	return first, messages
}

// offer sends n new messages, and reports whether all were acknowledged. Those that were are owed if binding is set.
func (r *rig) offer(ctx context.Context, n int, binding bool) bool {
	first, messages := r.messages(n)
	taken := r.source.Send(ctx, messages)
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := 0; binding && i < taken; i++ {
		r.owed = append(r.owed, first+i)
	}
	return taken == n
}

// send sends n new messages to a source that has no reason to refuse them.
func (r *rig) send(n int) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), r.Target.patience)
	defer cancel()
	if !r.offer(ctx, n, true) {
		r.t.Fatalf("the source did not take %d messages", n)
	}
}

// inBackground runs work until it returns or is stopped.
func (r *rig) inBackground(work func(ctx context.Context)) (done <-chan struct{}, stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		work(ctx)
	}()
	stop = func() {
		cancel()
		<-finished
	}
	r.t.Cleanup(stop)
	return finished, stop
}

// reach returns once what is sent gets to the job. Until then, a source that stores nothing may lose it.
func (r *rig) reach() {
	r.t.Helper()
	if r.stores() {
		return
	}
	ctx, cancel := context.WithTimeout(r.t.Context(), r.Target.patience)
	defer cancel()
	first := int(r.numbered.Load())
	r.Await(func() string {
		r.count()
		for number := first; number < int(r.numbered.Load()); number++ {
			if r.seen[number] > 0 {
				return ""
			}
		}
		r.offer(ctx, 1, false)
		time.Sleep(20 * time.Millisecond)
		return "nothing that is sent arrives"
	})
}

// begin starts the source and the job, and sends n messages.
func (r *rig) begin(mode spi.Mode, n int) {
	r.t.Helper()
	r.source.start()
	if r.stores() {
		r.send(n)
	}
	r.run(mode, false)
	if !r.stores() {
		r.reach()
		r.send(n)
	}
}

func (r *rig) count() {
	rows := r.output.Rows()
	for _, row := range rows[r.counted:] {
		number, err := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(row, `{"n":"#`), `#"}`))
		if err != nil || number >= int(r.numbered.Load()) {
			r.strange = row
			continue
		}
		r.seen[number]++
	}
	r.counted = len(rows)
}

// settle waits for all that is owed. Nothing may have come twice, unless repeats are allowed.
func (r *rig) settle(repeats bool) {
	r.t.Helper()
	r.Await(func() string {
		r.count()
		r.mu.Lock()
		defer r.mu.Unlock()
		for len(r.owed) > 0 && r.seen[r.owed[0]] > 0 {
			r.owed = r.owed[1:]
		}
		if len(r.owed) > 0 {
			return fmt.Sprintf("message %d of %d is lost", r.owed[0], r.numbered.Load())
		}
		return ""
	})
	if r.strange != "" {
		r.t.Fatalf("a record arrived that was never sent: %.200s", r.strange)
	}
	for number, times := range r.seen {
		if times > 1 && !repeats {
			r.t.Fatalf("message %d arrived %d times", number, times)
		}
	}
}

// finish stops the job cleanly, so that whatever it would still repeat is seen.
func (r *rig) finish(repeats bool) {
	r.t.Helper()
	r.settle(repeats)
	r.Stop()
	must(r.t, r.End())
	r.settle(repeats)
}

func (r *rig) awaitOutage(down bool) {
	r.t.Helper()
	r.Await(func() string {
		health := r.Status().Steps[0].Health
		if down {
			return Unless(!health.DownSince.IsZero() && health.LastError != "", "the status shows no outage")
		}
		return Unless(health.DownSince.IsZero(), "the status still shows the outage")
	})
}

// spoolAndKill leaves n messages in the spool that the job has not committed.
func (r *rig) spoolAndKill(n int) {
	r.t.Helper()
	r.mappers.shut.Store(true)
	r.send(n)
	last := fmt.Appendf(nil, "#%d#", r.numbered.Load()-1)
	r.Await(func() string {
		found := false
		_ = filepath.WalkDir(filepath.Join(r.dir, "spool"), func(path string, _ fs.DirEntry, _ error) error {
			data, _ := os.ReadFile(path)
			found = found || bytes.Contains(data, last)
			return nil
		})
		return Unless(found, "what was sent does not reach the spool")
	})
	r.Kill()
}
