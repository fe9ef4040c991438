package nats

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

const (
	split           = "stream"
	positionVersion = 1
)

// position says where reading goes on.
type position struct {
	// created tells the stream from another of its name, in Unix nanoseconds.
	created int64
	// next is the first sequence that is not dealt with, or 0 before the start is settled.
	next uint64
}

func (p position) encode() []byte {
	return binary.AppendUvarint(binary.AppendVarint([]byte{positionVersion}, p.created), p.next)
}

func decodePosition(saved []byte) (position, error) {
	r := record.NewReader(saved)
	version, p := r.Byte(), position{r.Varint(), r.Uvarint()}
	if r.Err() != nil || version != positionVersion {
		return p, plugin.Fatal(errors.New("the saved position is damaged, or from a newer weir"))
	}
	return p, nil
}

// loss returns what a stream no longer has from this position on, or "", and where reading can go on.
func (p position) loss(info *jetstream.StreamInfo) (what string, onward position) {
	state := info.State
	onward = position{info.Created.UnixNano(), max(state.FirstSeq, 1)}
	switch {
	case p.created != onward.created:
		return fmt.Sprintf("was made anew, and whatever the old one had from sequence %d on is lost", p.next), onward
	case p.next > state.LastSeq+1:
		onward.next = state.LastSeq + 1
		return fmt.Sprintf("has gone back to sequence %d from at least %d, and reuses the numbers between", state.LastSeq, p.next-1), onward
	case p.next < state.FirstSeq:
		return dropped(state.FirstSeq-p.next, p.next, state.FirstSeq-1), onward
	}
	return "", p
}

func dropped(count, first, last uint64) string {
	return fmt.Sprintf("has dropped %d messages that were not read, from sequence %d to %d", count, first, last)
}

// settleStart leaves the place open where the consumer is to find it, so that what expires meanwhile is no loss.
func (r *streamReader) settleStart(info *jetstream.StreamInfo) (err error) {
	saved := r.env.Positions[split]
	if saved == nil {
		if r.at.created = info.Created.UnixNano(); r.Start == clients.Latest {
			r.at.next = info.State.LastSeq + 1
		}
		return nil
	}
	if r.given, err = decodePosition(saved); err != nil {
		return err
	}
	what, onward := r.given.loss(info)
	r.at = onward
	return r.lose(what)
}

// lose obeys on_loss, unless what is empty.
func (r *streamReader) lose(what string) error {
	if what == "" {
		return nil
	}
	if r.OnLoss != "skip" {
		return plugin.Fatal(fmt.Errorf("stream %s %s; to go on from what it has now, set `on_loss: skip`", r.Stream, what))
	}
	r.env.Log.Warn("stream " + r.Stream + " " + what + "; going on from what it has now")
	return nil
}

// checkGaps tells sequences that retention has taken from those of other subjects, and from single deletes.
func (r *streamReader) checkGaps(ctx context.Context, at position, gaps [][2]uint64) error {
	info, err := r.stream.Info(ctx)
	if err != nil {
		return err
	}
	if info.Created.UnixNano() != at.created {
		return errRemade
	}
	var count, last uint64
	for _, gap := range gaps {
		if end := min(gap[1], info.State.FirstSeq); end > gap[0] {
			count, last = count+end-gap[0], end-1
		}
	}
	if count == 0 {
		return nil
	}
	return r.lose(dropped(count, gaps[0][0], last))
}

// errRemade is no loss yet: the next reader judges that.
var errRemade = errors.New("the stream was made anew, or has gone back")

// look moves the position to the stream's end if nothing up to there is for us, so that retention does not overtake it.
func (r *streamReader) look(ctx context.Context) error {
	r.looked = time.Now()
	info, err := r.stream.Info(ctx)
	if err != nil {
		return err
	}
	wentBack := info.State.LastSeq+1 < r.given.next || r.env.Mode != plugin.Follow && info.State.LastSeq < r.end
	if wentBack || info.Created.UnixNano() != r.at.created {
		return errRemade
	}
	consumer, err := r.consumer.Info(ctx)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unread = consumer.NumPending + consumer.Delivered.Consumer - min(r.delivered, consumer.Delivered.Consumer); r.unread == 0 {
		r.passTo(min(info.State.LastSeq, r.end) + 1)
	}
	return nil
}

// checkSubject refuses a subject that the stream can never have, which the server would serve with silence.
func (r *streamReader) checkSubject(config jetstream.StreamConfig) error {
	gathers := config.Mirror != nil || len(config.Sources) > 0 || config.SubjectTransform != nil
	if r.Subject == "" || gathers || slices.ContainsFunc(config.Subjects, func(taken string) bool { return overlap(taken, r.Subject) }) {
		return nil
	}
	return plugin.Fatal(fmt.Errorf("stream %s takes the subjects %q, and %s is not among them", r.Stream, config.Subjects, r.Subject))
}

// overlap reports whether some subject matches both patterns.
func overlap(first, second string) bool {
	a, b := strings.Split(first, "."), strings.Split(second, ".")
	for i := range min(len(a), len(b)) {
		if a[i] == ">" || b[i] == ">" {
			return true
		}
		if a[i] != b[i] && a[i] != "*" && b[i] != "*" {
			return false
		}
	}
	return len(a) == len(b)
}
