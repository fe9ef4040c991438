package lawtest

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/actors"
)

func TestASnapshotOutlastsReplaysThatDeleteItsPieces(t *testing.T) {
	story := newStory(t, "sum: {of: n, over: all}")
	story.drain(`{"n":1}`, `{"n":"heavy"}`)
	running := story.start(actors.Config{Cores: 2, ReadNothing: true})
	snapshot := running.Snapshot()
	defer snapshot.Close()
	for range 2 {
		_, err := running.Replay(t.Context())
		story.must(err)
	}
	var letters bytes.Buffer
	story.must(snapshot.WriteLetters(&letters, time.UTC))
	story.must(snapshot.WriteBackup(io.Discard))
	if strings.Count(letters.String(), "\n") != 1 {
		t.Errorf("the letters are %s", &letters)
	}
	running.stop()
}
