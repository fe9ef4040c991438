package cluster

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/persistence"
)

// A node holds its lease by writing its record at every beat. Another counts it dead once it has itself written so many
// beats in a row without seeing that record change, so time in which JetStream does not answer counts against nobody.
const (
	beatEvery  = 400 * time.Millisecond
	leaseBeats = 10

	memberKeys = "node."
)

// Member is a node as it describes itself.
type Member struct {
	Name        string `json:"name"`
	Incarnation string `json:"incarnation"`
	// Folder names its data folder, which only one process can have open.
	Folder string `json:"folder"`
	Cores  int    `json:"cores"`
	// Has lists the steps, formats and jobs that it knows.
	Has []string `json:"has"`
	// LeftOut says why each of its plugin programs that it could not load has failed.
	LeftOut []string `json:"left_out,omitempty"`
	// Keys names those of its [Keyring].
	Keys []string `json:"keys,omitempty"`
	// Leaving says that it takes no work and is giving up what it has.
	Leaving bool `json:"leaving,omitempty"`
	// Reading has the state of each of its readers, by a name that no other reader has.
	Reading map[string]string `json:"reading,omitempty"`
	// Stranded names the spools in which it leaves input behind. Such a node's record stays, with Left set.
	Stranded []string `json:"stranded,omitempty"`
	Left     bool     `json:"left,omitempty"`
}

// View is what a node knows of its cluster at one time. It is never changed.
type View struct {
	// Members has the live nodes by name. It is empty until this node has joined.
	Members map[string]Member
	// Absent has the nodes whose leases have run out, and those that have left with input in a spool.
	Absent map[string]Member
	// Records has every record but the nodes' own, by key.
	Records map[string]Record
	// Outdated is closed when there is a later view.
	Outdated chan struct{}
}

// KeyPart spells a name so that it can be one token of a key.
func KeyPart(name string) string { return hex.EncodeToString([]byte(name)) }

// membership holds this node's lease, and follows the cluster's records to keep its [View].
type membership struct {
	nudged chan struct{}

	mu   sync.Mutex
	self Member
	view View
	// witness is empty unless NATS is embedded, and witnessed is the highest number that it has been given.
	witness   persistence.Witness
	witnessed uint64

	// These belong to keepMembership.
	sequence uint64 // read up to here
	leases   map[string]*lease
}

type lease struct {
	Member
	missed int
	at     time.Time // by JetStream's clock
}

func newMembership(self Member) *membership {
	return &membership{self: self, nudged: make(chan struct{}, 1), leases: map[string]*lease{}, view: View{Outdated: make(chan struct{})}}
}

func (m *membership) nudge() {
	select {
	case m.nudged <- struct{}{}:
	default:
	}
}

// View returns what this node knows now.
func (c *Cluster) View() View {
	c.membership.mu.Lock()
	defer c.membership.mu.Unlock()
	return c.membership.view
}

// CatchUp returns once the view holds every write that came before the call.
func (c *Cluster) CatchUp(ctx context.Context) error {
	called := time.Now().UnixNano()
	return c.retry(ctx, func(context.Context) error {
		if c.readAt.Load() > called {
			return nil
		}
		c.membership.nudge()
		return errors.New("the records cannot be read")
	})
}

// Self returns this node's record.
func (c *Cluster) Self() Member {
	c.membership.mu.Lock()
	defer c.membership.mu.Unlock()
	return c.membership.self
}

// Describe changes this node's record, which the others then soon see. edit must not change a map in place.
func (c *Cluster) Describe(edit func(self *Member)) {
	c.membership.mu.Lock()
	defer c.membership.mu.Unlock()
	edit(&c.membership.self)
	c.membership.nudge()
}

// replaceView is called with the lock held.
func (m *membership) replaceView(members, absent map[string]Member, records map[string]Record) {
	close(m.view.Outdated)
	m.view = View{members, absent, records, make(chan struct{})}
}

func (m *membership) learn(key string, record Record) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if record.Revision > m.view.Records[key].Revision {
		records := map[string]Record{}
		maps.Copy(records, m.view.Records)
		records[key] = record
		m.witnessRecords(records)
		m.replaceView(m.view.Members, m.view.Absent, records)
	}
}

// keepMembership beats and reads until the node's end, and then gives up its lease.
func (c *Cluster) keepMembership() {
	subject := recordSubject + memberKeys + KeyPart(c.options.Name)
	if err := c.checkRecords(); err != nil {
		c.end(err)
		return
	}
	revision, err := c.claimName(subject)
	if err == nil {
		_, err = c.conn.Subscribe(nameSubject+KeyPart(c.options.Name), func(asking *nats.Msg) { _ = asking.Respond(nil) })
	}
	if err != nil {
		c.end(err)
		return
	}
	var written Member
	for due, joined, healthy := (time.Time{}), false, true; c.ctx.Err() == nil; {
		ctx, cancel := context.WithTimeout(c.ctx, 3*beatEvery)
		self, beat := c.Self(), !time.Now().Before(due)
		if beat {
			due = time.Now().Add(beatEvery)
		}
		if edited := !reflect.DeepEqual(self, written); beat || edited {
			if revision, err = c.beat(ctx, subject, self, revision); err == nil && edited {
				written = self
				_ = c.conn.Publish(nudgeSubject, nil)
			}
		}
		cancel()
		if err == nil && beat && revision <= c.membership.sequence {
			// A server that has lost only heartbeats gives their sequences out again.
			c.membership.sequence = 0
		}
		if err == nil {
			err = c.readChanges(beat, !joined)
		}
		if err == nil && beat {
			if !c.InTouch() {
				c.lapses.Add(1)
			}
			c.beaten.Store(time.Now().UnixNano())
			if !joined {
				joined = true
				close(c.ready)
			}
		}
		if now := c.InTouch(); joined && now != healthy && c.ctx.Err() == nil {
			healthy = now
			c.options.Log.Warn(map[bool]string{true: "in touch with JetStream again", false: "out of touch with JetStream"}[now])
		}
		select {
		case <-time.After(time.Until(due)):
		case <-c.membership.nudged:
		case <-c.ctx.Done():
		}
	}
	c.giveUpLease(subject)
}

// giveUpLease writes this node's last record. A beat that the node's end cut short may still land between the read and
// the write, so a write that fails is tried again. If none gets through, the lease runs out.
func (c *Cluster) giveUpLease(subject string) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for {
		current, err := c.readOnce(ctx, subject)
		if err != nil || memberOf(current.Value).Incarnation != c.incarnation {
			return
		}
		if _, err := c.writeOnce(ctx, subject, c.Self().lastRecord(), current.Revision); err == nil {
			_ = c.conn.Publish(nudgeSubject, nil) // the next heartbeat would find it too
			return
		}
		wait.For(ctx, 10*time.Millisecond)
	}
}

// lastRecord is what a node writes over its record when it leaves.
func (m Member) lastRecord() []byte {
	if len(m.Stranded) == 0 {
		return nil
	}
	value, _ := json.Marshal(Member{Name: m.Name, Folder: m.Folder, Stranded: m.Stranded, Left: true})
	return value
}

func memberOf(value []byte) (m Member) {
	_ = json.Unmarshal(value, &m) // a deleted record gives no name
	return m
}

// claimName waits to see whether another node with this name is alive, and returns the revision to write over.
func (c *Cluster) claimName(subject string) (uint64, error) {
	var first Record
	for quiet := 0; c.ctx.Err() == nil; wait.For(c.ctx, beatEvery) {
		ctx, cancel := context.WithTimeout(c.ctx, 3*beatEvery)
		current, err := c.readOnce(ctx, subject)
		cancel()
		switch {
		case err != nil:
			continue
		case len(current.Value) == 0 || memberOf(current.Value).Folder == c.Self().Folder || quiet == leaseBeats:
			return current.Revision, nil
		case quiet > 0 && current.Revision != first.Revision:
			return 0, c.options.nameTaken()
		}
		first, quiet = current, quiet+1
	}
	return 0, c.ctx.Err()
}

func (c *Cluster) beat(ctx context.Context, subject string, self Member, revision uint64) (uint64, error) {
	value, _ := json.Marshal(self)
	written, err := c.writeOnce(ctx, subject, value, revision)
	if err == nil {
		return written, nil
	}
	if errors.As(err, new(settled)) {
		current, readErr := c.readOnce(ctx, subject)
		switch other := memberOf(current.Value); {
		case readErr != nil:
		case other.Name != "" && other.Folder != self.Folder && c.beaten.Load() != 0:
			c.end(fmt.Errorf("another node has taken the name %q while this one was out of touch", self.Name))
		default:
			revision = current.Revision
		}
	}
	return revision, err
}

// eachRecordAfter asks the stream's leader for one record after another, which needs no consumer, and so nothing but
// that leader.
func (c *Cluster) eachRecordAfter(sequence uint64, take func(key string, message *jetstream.RawStreamMsg)) error {
	for {
		ctx, cancel := context.WithTimeout(c.ctx, 3*beatEvery)
		message, err := c.stream(controlStream).GetMsg(ctx, sequence+1, jetstream.WithGetMsgSubject(recordSubject+">"))
		cancel()
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		sequence = message.Sequence
		take(strings.TrimPrefix(message.Subject, recordSubject), message)
	}
}

// readChanges brings the view up to date.
func (c *Cluster) readChanges(beat, joining bool) error {
	m := c.membership
	heard, began := map[string]bool{}, time.Now().UnixNano()
	err := c.eachRecordAfter(m.sequence, func(key string, message *jetstream.RawStreamMsg) {
		m.sequence = message.Sequence
		if strings.HasPrefix(key, memberKeys) {
			m.leases[key], heard[key] = &lease{Member: memberOf(message.Data), at: message.Time}, true
		} else {
			m.learn(key, Record{message.Data, message.Sequence})
		}
	})
	if err != nil {
		return err
	}
	members, own := map[string]Member{}, m.leases[memberKeys+KeyPart(c.options.Name)]
	absent := map[string]Member{}
	for key, l := range m.leases {
		switch {
		case joining && own != nil:
			l.missed = int(own.at.Sub(l.at) / beatEvery)
		case beat && !heard[key]:
			l.missed++
		}
		if l.Name != "" && !l.Left && l.missed < leaseBeats {
			members[l.Name] = l.Member
		} else if l.Name != "" {
			absent[l.Name] = l.Member
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !reflect.DeepEqual(members, m.view.Members) || !reflect.DeepEqual(absent, m.view.Absent) {
		names := slices.Sorted(maps.Keys(members))
		if !slices.Equal(names, slices.Sorted(maps.Keys(m.view.Members))) {
			c.options.Log.Info("nodes", "live", strings.Join(names, ","))
		}
		m.replaceView(members, absent, m.view.Records)
	}
	c.readAt.Store(began)
	return nil
}
