package kafka

import (
	"context"
	"log/slog"
	"maps"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weir/weir/internal/clients/kafka"
	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/plugin/spi"
)

const (
	// reportPause spares the coordinator a request for each of a job's short batches.
	reportPause = time.Second
	// lastReportTimeout is how long a stop waits for a coordinator that is away.
	lastReportTimeout = 3 * time.Second
)

// reporter copies committed positions to a consumer group, without joining it. Nothing depends on its success.
type reporter struct {
	admin *kadm.Client
	group string
	share spi.Share
	log   *slog.Logger
	wake  chan struct{}
	// failing keeps an outage to one line of the log.
	failing bool

	mu     sync.Mutex
	untold map[kafka.Partition]int64
}

func (g *reporter) add(split string, value []byte) {
	topic, digits, _ := strings.Cut(split, "/")
	number, err := strconv.ParseInt(digits, 10, 32)
	if err != nil || !g.share.Has(topic, int(number)) {
		return
	}
	if at, err := decodePosition(split, value); err == nil && at.offset >= 0 {
		g.mu.Lock()
		g.untold[kafka.Partition{Topic: topic, Number: int32(number)}] = at.offset
		g.mu.Unlock()
		nudge(g.wake)
	}
}

func (g *reporter) run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-g.wake:
			g.report(ctx, kafka.Timeout)
			wait.For(ctx, reportPause)
		case <-ctx.Done():
		}
	}
	g.report(context.WithoutCancel(ctx), lastReportTimeout)
}

func (g *reporter) report(ctx context.Context, timeout time.Duration) {
	g.mu.Lock()
	told := maps.Clone(g.untold)
	g.mu.Unlock()
	if len(told) == 0 {
		return
	}
	var offsets kadm.Offsets
	for p, offset := range told {
		offsets.AddOffset(p.Topic, p.Number, offset, unknown)
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answers, err := g.admin.CommitOffsets(limited, g.group, offsets)

	g.mu.Lock()
	defer g.mu.Unlock()
	answers.Each(func(answer kadm.OffsetResponse) {
		p := kafka.Partition{Topic: answer.Topic, Number: answer.Partition}
		if answer.Err != nil && !kafka.Is(answer.Err, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID) {
			err = answer.Err
		} else if g.untold[p] == told[p] {
			delete(g.untold, p)
		}
	})
	if err != nil && ctx.Err() == nil && !g.failing {
		g.log.Warn("cannot report offsets to the group, which must have no consumers of its own; the job goes on", "group", g.group, "error", err)
	}
	if g.failing = err != nil; g.failing {
		nudge(g.wake)
	}
}

func isNoGroup(err error) bool { return kafka.Is(err, kerr.GroupIDNotFound) }

// Committed implements [spi.Acknowledger].
func (r *reader) Committed(positions []spi.Position) {
	if r.reporter == nil {
		return
	}
	for _, p := range positions {
		r.reporter.add(p.Split, p.Value)
	}
}

// startReporter also makes up for a report that a crash cut off. A batch job keeps no positions, so it reports none.
func (r *reader) startReporter() {
	if r.Group == "" || r.env.Mode == spi.Once {
		return
	}
	r.reporter = &reporter{
		admin: kadm.NewClient(r.client), group: r.Group, share: r.env.Share, log: r.env.Log,
		wake: make(chan struct{}, 1), untold: map[kafka.Partition]int64{},
	}
	for _, p := range r.partitions {
		r.reporter.add(p.name, r.env.Positions[p.name])
	}
	r.tasks.Go(func() { r.reporter.run(r.life) })
}
