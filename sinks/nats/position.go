package nats

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	client "github.com/weir/weir/internal/clients/nats"
	"github.com/weir/weir/plugin/spi"
)

const (
	positionHeader = "Weir-Position"
	noteVersion    = 1
	noteEvery      = 10 * time.Second
	// checkEvery is how often a busy writer checks that the stream is still the one that has our rows.
	checkEvery = 5 * time.Second
)

// position is a row's delivery, and its place there.
type position struct {
	sequence uint64
	place    int
}

func (p position) compare(other position) int {
	return cmp.Or(cmp.Compare(p.sequence, other.sequence), cmp.Compare(p.place, other.place))
}

func (p position) spell(instance string) string {
	return instance + "-" + strconv.FormatUint(p.sequence, 10) + "-" + strconv.Itoa(p.place)
}

// note is what outlives a restart.
type note struct {
	Version int `json:"version"`
	// Created helps to tell the stream from another of its name; see [client.Trace].
	Created time.Time `json:"created"`
	// Passed is a sequence in the stream up to which no message of ours need be looked for.
	Passed uint64 `json:"passed"`
	// Wrote is a sequence at which the stream has stored a message of ours, or 0 if none is known.
	Wrote uint64 `json:"wrote,omitempty"`
	// Empty is the last delivery of which every row was refused.
	Empty uint64 `json:"empty"`
}

// start finds or makes the stream, and our last row in it.
func (w *streamWriter) start(ctx context.Context, name string) (err error) {
	defer w.conn.CutOn(ctx)()
	w.name, w.closed = name, w.conn.StatusChanged(nats.CLOSED)
	if len(w.env.Note) > 0 && (json.Unmarshal(w.env.Note, &w.note) != nil || w.note.Version != noteVersion) {
		return spi.Fatal(errors.New("the sink's saved state is damaged, or from a newer weir"))
	}
	w.js, err = jetstream.New(w.conn.Conn, jetstream.WithDefaultTimeout(client.Timeout),
		jetstream.WithPublishAsyncTimeout(client.Timeout), jetstream.WithPublishAsyncMaxPending(4*longestRun))
	if err == nil {
		err = w.openStream(ctx)
	}
	if err == nil {
		err = w.resume(ctx)
	}
	if err != nil {
		return w.conn.Explain("opening stream "+name, err)
	}
	return nil
}

func (w *streamWriter) openStream(ctx context.Context) error {
	owner, err := w.js.StreamNameBySubject(ctx, w.subject)
	if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	if owner != "" && owner != w.name {
		return spi.Fatal(fmt.Errorf("subject %s goes to stream %s; name that in `stream`, or choose another subject", w.subject, owner))
	}
	w.stream, err = w.js.Stream(ctx, w.name)
	switch missing := errors.Is(err, jetstream.ErrStreamNotFound); {
	case missing && w.env.Durable > 0:
		return spi.Lost.Wrap(errors.New("it is gone"))
	case missing:
		w.stream, err = w.js.CreateStream(ctx, jetstream.StreamConfig{
			Name: w.name, Subjects: []string{w.subject}, AllowAtomicPublish: w.conn.ConnectedClusterName() != "",
		})
	case err == nil && owner == "":
		// Someone may have made it between the two questions.
		if _, err = w.js.StreamNameBySubject(ctx, w.subject); errors.Is(err, jetstream.ErrStreamNotFound) {
			return spi.Fatal(fmt.Errorf("it takes the subjects %q, and %s is not among them", w.stream.CachedInfo().Config.Subjects, w.subject))
		}
	}
	if err != nil {
		return err
	}
	config := w.stream.CachedInfo().Config
	if config.NoAck || config.SubjectTransform != nil {
		return spi.Fatal(errors.New("it has no_ack or a subject transform, so what it has stored cannot be told; write to another stream"))
	}
	if config.MaxMsgSize > 0 {
		w.encoder.longest = min(w.encoder.longest, int(config.MaxMsgSize))
	}
	w.encoder.longest -= headerRoom + len(w.env.Instance)
	w.chooseRuns(w.stream.CachedInfo())
	// Only the leader is sure to know the last message, and direct reads go to any replica.
	w.stream.CachedInfo().Config.AllowDirect = false
	return client.CheckRetention(config)
}

// chooseRuns takes a stream of one replica in a cluster for a replicated one, since it can become that at any time.
func (w *streamWriter) chooseRuns(info *jetstream.StreamInfo) {
	clustered := info.Config.Replicas > 1 || info.Cluster != nil && info.Cluster.Name != ""
	w.atomic, w.longest = clustered && info.Config.AllowAtomicPublish, longestRun
	if clustered && !w.atomic {
		w.longest = 1
		w.env.Log.Warn("each message waits for the one before it; set allow_atomic on the stream (NATS 2.12) to publish in batches", "stream", w.name)
	}
	w.run = w.longest
}

func (w *streamWriter) resume(ctx context.Context) error {
	info, before := w.stream.CachedInfo(), w.note
	same, err := w.knows(ctx, info)
	if err != nil {
		return err
	}
	if !same {
		if w.env.Durable > 0 {
			return w.judgeLoss(ctx, info)
		}
		w.note = note{Version: noteVersion, Passed: info.State.LastSeq}
		if err := w.locate(ctx); err != nil {
			return err
		}
	}
	// A stream that has gone back has no hole behind our last message, as one has from which somebody deleted the later ones.
	state := info.State
	deleted := state.LastSeq > w.lastAt && state.LastSeq-state.FirstSeq >= state.Msgs
	if w.last.sequence > 0 && max(w.last.sequence, w.note.Empty) < w.env.Durable && !deleted {
		return errGoneBack
	}
	if err := w.checkNotedMessage(ctx, state.LastSeq); err != nil {
		return err
	}
	w.note.Created = info.Created
	w.saved, w.looked = time.Now(), time.Now()
	if same && before.Created.Equal(info.Created) && (before.Wrote > 0 || w.lastAt == 0) {
		return nil
	}
	// This is committed before any write, so that a later writer knows the stream, and how far back to look.
	return w.save(ctx, w.env.Durable)
}

// errGoneBack is no loss of all rows: the stream may show rows whose removals were among the messages that it lacks.
var errGoneBack = spi.Reverted.Wrap(errors.New("it lacks the last messages that it acknowledged"))

// checkNotedMessage is for a stream in which no late message of ours was found. They may have expired or been deleted,
// but then the sequence of the one in the note is neither still to come nor a stranger's.
func (w *streamWriter) checkNotedMessage(ctx context.Context, lastSequence uint64) error {
	switch {
	case w.lastAt > 0 || w.note.Wrote == 0 || w.env.Durable == 0:
		return nil
	case w.note.Wrote > lastSequence:
		return errGoneBack
	}
	noted, err := w.stream.GetMsg(ctx, w.note.Wrote)
	switch {
	case errors.Is(err, jetstream.ErrMsgNotFound):
		return nil
	case err == nil && !strings.HasPrefix(noted.Header.Get(positionHeader), w.env.Instance+"-"):
		return errGoneBack
	}
	return err
}

// judgeLoss tells a stream that has gone back behind the note from one that was made anew.
func (w *streamWriter) judgeLoss(ctx context.Context, info *jetstream.StreamInfo) error {
	// Only the subject's last message is read, since all the others may be strangers'.
	w.note.Passed = info.State.LastSeq
	if err := w.locate(ctx); err != nil {
		return err
	}
	if w.lastAt > 0 || w.head > 0 && info.Created.Equal(w.note.Created) {
		return errGoneBack
	}
	return spi.Lost.Wrap(errors.New("it was made anew or has gone back"))
}

// knows reports whether the note is of this stream, and if so locates our last row.
func (w *streamWriter) knows(ctx context.Context, info *jetstream.StreamInfo) (bool, error) {
	if len(w.env.Note) == 0 || w.note.Passed > info.State.LastSeq {
		return false, nil
	}
	trace := client.Trace{Created: w.note.Created.UnixNano(), Next: max(w.note.Passed, w.note.Wrote) + 1}
	err := w.locate(ctx)
	return w.lastAt > 0 || trace.IsOf(info), err
}

// look fails if the stream has changed under this writer. That is no loss yet: the next writer judges it.
func (w *streamWriter) look(ctx context.Context) error {
	w.looked = time.Now()
	stream, err := w.js.Stream(ctx, w.name) // Info would undo what openStream has set in w.stream.
	if err != nil {
		return err
	}
	if info := stream.CachedInfo(); !info.Created.Equal(w.note.Created) || info.State.LastSeq < w.lastAt {
		return errors.New("it is not as it was, and is opened again")
	}
	return nil
}

// Look implements [spi.Looker].
func (w *streamWriter) Look(ctx context.Context) error {
	defer w.conn.CutOn(ctx)()
	if err := w.look(ctx); err != nil {
		return w.conn.Explain("checking stream "+w.name, err)
	}
	return nil
}

// locate reads the subject's last message and, if that is not ours, those that we have not seen before it.
func (w *streamWriter) locate(ctx context.Context) error {
	newest, err := w.stream.GetLastMsgForSubject(ctx, w.subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		w.head = 0
		return nil
	} else if err != nil {
		return err
	}
	for ours := w.recognise(newest); !ours && w.note.Passed+1 < newest.Sequence; {
		next, err := w.stream.GetMsg(ctx, w.note.Passed+1, jetstream.WithGetMsgSubject(w.subject))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			break
		} else if err != nil {
			return err
		}
		w.recognise(next)
		w.note.Passed = next.Sequence
	}
	w.head, w.note.Passed = newest.Sequence, max(w.note.Passed, newest.Sequence)
	return nil
}

// recognise reports whether a message is this instance's, and if so takes its position as the last.
func (w *streamWriter) recognise(m *jetstream.RawStreamMsg) bool {
	rest, ours := strings.CutPrefix(m.Header.Get(positionHeader), w.env.Instance+"-")
	var found position
	if _, err := fmt.Sscanf(rest, "%d-%d", &found.sequence, &found.place); !ours || err != nil {
		return false
	}
	w.last = slices.MaxFunc([]position{w.last, found}, position.compare)
	w.lastAt = max(w.lastAt, m.Sequence)
	return true
}

// remember commits the note now and then, after a delivery is written, to keep a later writer's search short.
func (w *streamWriter) remember(ctx context.Context, d *spi.Delivery) error {
	switch {
	case len(d.Blocks) == 0:
		return nil
	case w.last.sequence < d.Sequence:
		w.note.Empty = d.Sequence
	case time.Since(w.saved) < noteEvery && w.note.Wrote > 0:
		return nil
	}
	return w.save(ctx, d.Sequence-1)
}

func (w *streamWriter) save(ctx context.Context, durable uint64) error {
	w.note.Wrote = max(w.note.Wrote, w.lastAt)
	kept := w.note
	if w.lastAt > 0 {
		kept.Passed = w.lastAt - 1 // a later writer has to find our last message
	}
	saved, err := json.Marshal(kept)
	if err != nil {
		return err
	}
	w.saved = time.Now()
	return w.env.Commit(ctx, durable, saved)
}
