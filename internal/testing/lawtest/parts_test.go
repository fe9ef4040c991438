package lawtest

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
)

func init() {
	spi.Register[partsOptions]("parts", "Reads two of a test's feeds as parts of one input.")
}

type partsOptions struct {
	Name string `weir:"name,main,required" doc:"The rig and a name."`
}

var partNames = []string{"fast", "slow"}

// toldOfCommits counts the commits that readers have been told of.
var toldOfCommits atomic.Int64

func (o *partsOptions) PlanReceiver(p *spi.Planner) (spi.ReceiverPlan, error) {
	reading, err := framing.PlanMessages(spi.ReadOptions{Format: "json"}, p)
	r, _ := findRig(o.Name)
	return spi.ReceiverPlan{Reading: reading, Spreads: true, Open: func(_ context.Context, env *spi.ReceiverEnv) (spi.Reader, error) {
		return &partsReader{rig: r, share: env.Share, packer: framing.NewPacker(reading, env.Projection), next: map[string]int{}, unread: map[string]int{"fast": -1, "slow": -1}}, nil
	}}, err
}

type partsReader struct {
	rig          *rig
	share        spi.Share
	packer       *framing.Packer
	next, unread map[string]int
}

func (r *partsReader) Read(_ context.Context, chunk *spi.Chunk) error {
	for i, name := range partNames {
		if !r.share.Has("parts", i) {
			continue
		}
		lines, readable, _ := r.rig.feed(name).look()
		if r.next[name] < readable && chunk.Part == "" {
			r.packer.Add(chunk, 1, []byte(lines[r.next[name]]))
			r.next[name]++
			chunk.Part, chunk.Positions = name, []spi.Position{{Split: name, Value: []byte(strconv.Itoa(r.next[name]))}}
		}
		if unread := len(lines) - r.next[name]; unread != r.unread[name] {
			r.unread[name], chunk.Parts = unread, append(chunk.Parts, spi.Part{Name: name, Unread: int64(unread)})
		}
	}
	if chunk.Part == "" && chunk.Parts == nil {
		return spi.ErrCaughtUp
	}
	return nil
}

func (*partsReader) Wait(context.Context)     { time.Sleep(time.Millisecond) }
func (*partsReader) Close() error             { return nil }
func (*partsReader) Committed([]spi.Position) { toldOfCommits.Add(1) }

func TestWindowsWaitForAPartWithUnreadInputButNotForAnIdleOne(t *testing.T) {
	story := newStory(t, "time: {field: at, idle: 10m}", "count: {over: 1h}")
	story.edit(feedStep("in", "json").text, "parts: $RIG/in")
	early := noon.Add(-48 * time.Hour)
	story.feed("slow").add(event("a", early))
	story.feed("slow").withhold(1)
	story.feed("fast").add(event("a", early), event("a", early.Add(5*time.Hour)))
	running := story.follow()
	running.await(func() string {
		if status := running.Status().Steps[0]; status.In != 2 || status.Unread != 1 || toldOfCommits.Load() == 0 {
			return "the fast part is not read, or the slow one shows no lag"
		}
		return ""
	})
	running.passTime(20 * time.Minute)
	running.holds()
	story.feed("slow").withhold(0)
	running.await(func() string {
		if running.Status().Steps[0].In != 3 {
			return "the slow part is not read"
		}
		return ""
	})
	running.passTime(20 * time.Minute)
	running.holds("2 2026-06-08T12:00:00 2026-06-08T13:00:00")
	running.hasLetters(0)
}
