package nats

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/clients"
	client "github.com/weir/weir/internal/clients/nats"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

const (
	split           = "stream"
	positionVersion = 2
)

// position says where reading goes on. Next is the first sequence that is not dealt with, or 0 before the start is settled.
type position struct{ client.Trace }

func (p position) encode() []byte {
	saved := binary.AppendVarint([]byte{positionVersion}, p.Created)
	return binary.AppendVarint(binary.AppendUvarint(saved, p.Next), p.Stored)
}

func decodePosition(saved []byte) (p position, err error) {
	r := record.NewReader(saved)
	version := r.Byte()
	p.Created = r.Varint()
	p.Next = r.Uvarint()
	if version >= 2 {
		p.Stored = r.Varint()
	}
	if r.Err() != nil || version < 1 || version > positionVersion {
		return p, spi.Fatal(errors.New("the saved position is damaged, or from a newer weir"))
	}
	return p, nil
}

// loss returns what a stream no longer has from this position on, or "", and where reading can go on.
func (p position) loss(info *jetstream.StreamInfo) (what string, onward position) {
	state, next := info.State, p.Next
	switch {
	case !p.IsOf(info):
		what = fmt.Sprintf("was made anew, and whatever the old one had from sequence %d on is lost", p.Next)
		next = max(state.FirstSeq, 1)
	case p.Next > state.LastSeq+1:
		what = fmt.Sprintf("has gone back to sequence %d from at least %d, and reuses the numbers between", state.LastSeq, p.Next-1)
		next = state.LastSeq + 1
	case p.Next < state.FirstSeq:
		what = dropped(state.FirstSeq-p.Next, p.Next, state.FirstSeq-1)
		next = state.FirstSeq
	}
	onward = position{client.TraceAt(info, next)}
	if what == "" {
		onward.Stored = cmp.Or(p.Stored, onward.Stored)
	}
	return what, onward
}

func dropped(count, first, last uint64) string {
	return fmt.Sprintf("has dropped %d messages that were not read, from sequence %d to %d", count, first, last)
}

// settleStart leaves the place open where the consumer is to find it, so that what expires meanwhile is no loss.
func (r *streamReader) settleStart(info *jetstream.StreamInfo) (err error) {
	saved := r.env.Positions[split]
	if saved == nil {
		r.at = position{client.TraceAt(info, 0)}
		if r.Start == clients.Latest {
			r.at.Next = info.State.LastSeq + 1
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
		return spi.Fatal(fmt.Errorf("stream %s %s; to go on from what it has now, set `on_loss: skip`", r.Stream, what))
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
	if info.Created.UnixNano() != at.Created {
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
	wentBack := info.State.LastSeq+1 < r.given.Next || r.env.Mode != spi.Follow && info.State.LastSeq < r.end
	if wentBack || info.Created.UnixNano() != r.at.Created {
		return errRemade
	}
	consumer, err := r.consumer.Info(ctx)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unread = consumer.NumPending + consumer.Delivered.Consumer - min(r.delivered, consumer.Delivered.Consumer); r.unread == 0 {
		r.passTo(min(info.State.LastSeq, r.end)+1, info.State.LastTime)
	}
	return nil
}

// checkSubject refuses a subject that the stream can never have, which the server would serve with silence.
func (r *streamReader) checkSubject(config jetstream.StreamConfig) error {
	gathers := config.Mirror != nil || len(config.Sources) > 0 || config.SubjectTransform != nil
	if r.Subject == "" || gathers || slices.ContainsFunc(config.Subjects, func(taken string) bool { return overlap(taken, r.Subject) }) {
		return nil
	}
	return spi.Fatal(fmt.Errorf("stream %s takes the subjects %q, and %s is not among them", r.Stream, config.Subjects, r.Subject))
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
