package cli

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/weir/weir/internal/server/control"
)

// signOuts implements [control.SignOuts] with a file in the folder of a job that runs alone. The realm is in the same
// file, so losing the file ends every session and brings none back.
type signOuts struct {
	path string

	mu    sync.Mutex
	saved struct {
		Realm string                `json:"realm"`
		Ended control.EndedSessions `json:"ended"`
	}
}

// openSignOuts returns the record of ended sessions in a job's folder, which this process must be running the job in.
func openSignOuts(dir string) (control.SignOuts, error) {
	s := &signOuts{path: filepath.Join(dir, "sessions.json")}
	data, err := os.ReadFile(s.path)
	if err == nil && json.Unmarshal(data, &s.saved) == nil && s.saved.Ended != nil {
		return s, nil
	}
	s.saved.Realm, s.saved.Ended = rand.Text(), control.EndedSessions{}
	return s, s.save()
}

func (s *signOuts) Realm() string { return s.saved.Realm }

func (s *signOuts) Has(_ context.Context, session string) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, ended := s.saved.Ended[session]
	return ended, nil
}

func (s *signOuts) Add(_ context.Context, session string, expiry time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.saved.Ended.Add(session, expiry)
	if s.save() != nil {
		// Even a full disk allows this, which ends all sessions at the next start.
		return os.Remove(s.path)
	}
	return nil
}

func (s *signOuts) save() error {
	data, err := json.Marshal(s.saved)
	if err != nil {
		return err
	}
	return replaceWithLine(s.path, string(data))
}
