package nats

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/testing/conformance/natsserver"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
	st "github.com/weir/weir/sinks/internal/sinktest"
)

var rowsConfig = jetstream.StreamConfig{Name: "rows", Subjects: []string{"out.*"}}

func streamOf(t *testing.T, s *natsserver.Server) jetstream.Stream {
	stream, err := s.JS.Stream(t.Context(), "rows")
	s.Must(err)
	return stream
}

const lacksMessages = "lacks the last messages"

func wantLost(t *testing.T, j *st.Job, text string) {
	t.Helper()
	j.Restart()
	err := j.Try(st.Rows(`{"n":9}`))
	if spi.LossOf(err) == spi.NoLoss {
		t.Fatalf("got %v, want a loss", err)
	}
	st.Holds(t, err.Error(), text)
	st.Same(t, spi.LossOf(err) == spi.Reverted, text == lacksMessages)
}

func TestAStreamThatIsGoneOrMadeAnewIsLost(t *testing.T) {
	t.Parallel()
	s := natsserver.Run(t)
	j := publishing(t, s)
	j.Write(st.Rows(`{"n":1}`))
	s.Must(s.JS.DeleteStream(t.Context(), "rows"))
	wantLost(t, j, "is gone")
	s.Create(rowsConfig)
	wantLost(t, j, "made anew")
	s.Store("out.rows", []byte("theirs"), []byte("theirs"))
	wantLost(t, j, "made anew")
}

func TestARunningWriterAddsNothingToAStreamThatWasMadeAnew(t *testing.T) {
	t.Parallel()
	s := natsserver.Run(t)
	j := publishing(t, s)
	j.Write(st.Rows(`{"n":1}`))
	s.Must(s.JS.DeleteStream(t.Context(), "rows"))
	s.Create(rowsConfig)
	j.Fails(false, st.Rows(`{"n":2}`), "not as it was")
	wantLost(t, j, "made anew")
	st.Same(t, len(ours(s)), 0)
}

func TestAStreamThatHasGoneBackIsReverted(t *testing.T) {
	t.Parallel()
	for name, noted := range map[string]bool{"behind the last message": false, "behind the note": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var store string
			s := natsserver.Run(t, func(o *server.Options) { store = o.StoreDir })
			j, backup := publishing(t, s), filepath.Join(t.TempDir(), "backup")
			j.Write(st.Rows(`{"n":1}`))
			j.Restart()
			s.Stop()
			s.Must(os.CopyFS(backup, os.DirFS(store)))
			s.Restart()
			j.Write(st.Rows(`{"n":2}`))
			if noted {
				created := streamOf(t, s).CachedInfo().Created.Format(time.RFC3339Nano)
				j.Write(st.Rows(`{"n":3}`))
				j.Env.Note = fmt.Appendf(nil, `{"version":1,"created":%q,"passed":2,"wrote":3}`, created)
			}
			s.Stop()
			s.Must(os.RemoveAll(store))
			s.Must(os.Rename(backup, store))
			s.Restart()
			wantLost(t, j, lacksMessages)
			for range 2 {
				s.Store("out.rows", []byte("theirs"))
				wantLost(t, j, lacksMessages)
			}
		})
	}
}

func TestALookAtAHungServerFailsWhenItsContextEnds(t *testing.T) {
	t.Parallel()
	for _, stream := range []string{"rows", ""} {
		s := natsserver.Run(t)
		proxy, j := testserver.NewProxy(t, s.Address), publishing(t, s)
		j.Sink.(*Sink).URL, j.Sink.(*Sink).Stream = []string{proxy.Address()}, stream
		s.Must(j.Look())
		proxy.Hang()
		ctx, cancel := context.WithCancel(t.Context())
		go cancel()
		if err := j.LookUntil(ctx); err == nil || spi.IsFatal(err) {
			t.Errorf("with the stream %q, the look gave %v", stream, err)
		}
	}
}

func TestMessagesThatOthersDeleteOrPurgeAreNoLoss(t *testing.T) {
	t.Parallel()
	s := natsserver.Run(t)
	j := publishing(t, s)
	j.Write(st.Rows(`{"n":1}`))
	j.Write(st.Rows(`{"n":2}`))
	s.Must(streamOf(t, s).DeleteMsg(t.Context(), 2))
	j.Restart()
	j.Write(st.Rows(`{"n":3}`))
	st.Same(t, ours(s), []string{"1", "3"})
	s.Must(streamOf(t, s).Purge(t.Context()))
	j.Write(st.Rows(`{"n":4}`))
	st.Same(t, ours(s), []string{"4"})
}

func TestAStreamWhoseCreationTimeHasShiftedIsNotLost(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		meanwhile func(*testing.T, *natsserver.Server, *st.Job)
		want      []string
	}{
		"with our messages": {func(*testing.T, *natsserver.Server, *st.Job) {}, []string{"1", "3"}},
		"with none":         {func(t *testing.T, s *natsserver.Server, _ *st.Job) { s.Must(streamOf(t, s).Purge(t.Context())) }, []string{"3"}},
		"with only later ones": {func(t *testing.T, s *natsserver.Server, j *st.Job) {
			s.Must(streamOf(t, s).Purge(t.Context()))
			j.Write(st.Rows(`{"n":2}`))
			j.Restart()
			j.Write(st.Rows(`{"n":22}`))
			s.Store("out.rows", []byte("theirs"))
		}, []string{"2", "22", "3"}},
		"with a note of the first release": {func(t *testing.T, s *natsserver.Server, j *st.Job) {
			created := streamOf(t, s).CachedInfo().Created.Format(time.RFC3339Nano)
			j.Env.Note = fmt.Appendf(nil, `{"version":1,"created":%q,"passed":0,"empty":0}`, created)
		}, []string{"1", "3"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := natsserver.RunOld(t)
			j := publishing(t, s)
			j.Write(st.Rows(`{"n":1}`))
			j.Restart()
			s.ShiftCreation("rows", func() { c.meanwhile(t, s, j) })
			j.Restart()
			j.Write(st.Rows(`{"n":3}`))
			st.Same(t, ours(s), c.want)
		})
	}
}

func TestAFirstDeliveryThatWasCutShortGoesOnAfterAShift(t *testing.T) {
	t.Parallel()
	s, config := natsserver.RunOld(t), rowsConfig
	config.MaxMsgs, config.Discard = 3, jetstream.DiscardNew
	s.Create(config)
	j := publishing(t, s)
	block, want := numbers(0, 5)
	j.Fails(false, block, "maximum messages")
	s.ShiftCreation("rows", func() {})
	_, err := s.JS.UpdateStream(t.Context(), rowsConfig)
	s.Must(err)
	s.Store("out.rows", []byte("theirs"))
	j.Write(block)
	st.Same(t, ours(s), want)
}
