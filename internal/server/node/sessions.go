package node

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/weir/weir/internal/server/cluster"
	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/wait"
)

// signOutsKey names the record of the dashboard's sessions that were signed out of.
const signOutsKey = "sessions"

// signOuts implements [control.SignOuts] for a whole cluster.
type signOuts struct {
	node *Node
	// unrecorded has the sessions that this node knows to have ended, and the others do not yet.
	unrecorded sync.Map
}

// SignOuts returns the cluster's record of ended sessions.
func (n *Node) SignOuts() control.SignOuts { return &signOuts{node: n} }

// Realm is the same on all nodes, so that a session holds on each.
func (*signOuts) Realm() string { return "" }

func endedIn(record cluster.Record) control.EndedSessions {
	ended := control.EndedSessions{}
	_ = json.Unmarshal(record.Value, &ended) // a missing record has none
	return ended
}

// Has reads the record anew, so that a sign-out holds on every node as soon as it has been answered. During an outage
// the record cannot change, and the view has it.
func (s *signOuts) Has(ctx context.Context, session string) (bool, error) {
	if _, ended := s.unrecorded.Load(session); ended {
		return true, nil
	}
	ctx, cancel := s.node.untilOutage(ctx)
	defer cancel()
	record, err := s.node.cluster.Read(ctx, signOutsKey)
	if err != nil && s.node.outage() != nil {
		record, err = s.node.cluster.View().Records[signOutsKey], nil
	}
	_, ended := endedIn(record)[session]
	return ended, err
}

// Add keeps trying after it has returned an error, for as long as the node runs.
func (s *signOuts) Add(ctx context.Context, session string, expiry time.Time) error {
	s.unrecorded.Store(session, true)
	recorded := make(chan struct{})
	go func() {
		for s.record(session, expiry) != nil {
			if !wait.For(s.node.ctx, 100*time.Millisecond) {
				return
			}
		}
		s.unrecorded.Delete(session)
		close(recorded)
	}()
	ctx, cancel := s.node.untilOutage(ctx)
	defer cancel()
	select {
	case <-recorded:
		return nil
	case <-ctx.Done():
		return errors.New("the session has ended on this node, and ends on the others when JetStream answers again")
	}
}

func (s *signOuts) record(session string, expiry time.Time) error {
	record, err := s.node.cluster.Read(s.node.ctx, signOutsKey)
	if err != nil {
		return err
	}
	ended := endedIn(record)
	ended.Add(session, expiry)
	_, err = s.node.cluster.Write(s.node.ctx, signOutsKey, ended, record.Revision)
	return err
}
