package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/persistence"
)

// JetStream drops whatever follows damage in a file, and starts with what is left. Each loss is found in its own way:
//
//	a segment               it is missing when a commit names it
//	a job's head            its revision is behind the witness of the node that coordinated the job
//	a record                the sum of all records' revisions is behind the witness of a node that embeds NATS
//	one replica's messages  the other replicas have more, and the replica is copied from them again

// sumOfRevisions only ever grows, since a record is never purged and each write raises its revision.
func sumOfRevisions(records map[string]Record) (sum uint64) {
	for _, record := range records {
		sum += record.Revision
	}
	return sum
}

// witnessRecords is called with the lock held.
func (m *membership) witnessRecords(records map[string]Record) {
	if sum := sumOfRevisions(records); m.witness != "" && sum > m.witnessed {
		m.witnessed = sum
		_ = m.witness.Write(sum) // a witness may lag
	}
}

// checkRecords returns once JetStream is seen to hold every record that this node has known. It comes before the node's
// first write, so the damage is found again at every start.
func (c *Cluster) checkRecords() error {
	witnessed := c.membership.witness.Read()
	for tries := 0; witnessed > 0 && c.ctx.Err() == nil; wait.For(c.ctx, beatEvery) {
		records := map[string]Record{}
		err := c.eachRecordAfter(0, func(key string, message *jetstream.RawStreamMsg) {
			if !strings.HasPrefix(key, memberKeys) {
				records[key] = Record{Revision: message.Sequence}
			}
		})
		if err == nil && sumOfRevisions(records) >= witnessed {
			break
		}
		// Replicas may still elect another leader. A lone server has all that it ever will, unless it waits for room.
		lone := len(c.options.Peers) == 0
		if err == nil || lone && c.embedded.failure() == nil {
			tries++
		}
		if lone && err == nil || tries > int(2*outagePatience/beatEvery) {
			return c.recordsLost()
		}
	}
	return c.ctx.Err()
}

func (c *Cluster) recordsLost() error {
	return fmt.Errorf("%w, in %s: JetStream has lost records of jobs; delete that folder and %s, start the node, and "+
		"submit each job again, with --restore if there is a backup",
		persistence.ErrDamaged, c.options.streamsDir(), c.membership.witness)
}

func (o Options) streamsDir() string { return filepath.Join(o.Dir, server.JetStreamStoreDir) }

// dropIndexes has JetStream read and check all its files at its start, as it does after a kill. With an index it would
// meet damage only later, and then may hang.
func (o Options) dropIndexes() error {
	indexes, err := fs.Glob(os.DirFS(o.streamsDir()), "*/streams/*/msgs/index.db")
	for _, index := range indexes {
		err = errors.Join(err, os.Remove(filepath.Join(o.streamsDir(), index)))
	}
	return err
}

const methodCopies = "copies"

// streamCopy describes one server's copy of a stream.
type streamCopy struct{ Last, Messages uint64 }

// copies describes the embedded server's copies, by stream, if it is a replica that has caught up.
func (c *Cluster) copies(struct{}) map[string]streamCopy {
	if c.embedded == nil || len(c.options.Peers) == 0 || c.Healthy() != nil {
		return nil
	}
	info, err := c.embedded.current.Load().Jsz(&server.JSzOptions{Accounts: true, Streams: true})
	if err != nil {
		return nil
	}
	copies := map[string]streamCopy{}
	for _, account := range info.AccountDetails {
		for _, stream := range account.Streams {
			copies[stream.Name] = streamCopy{stream.State.LastSeq, stream.State.Msgs}
		}
	}
	return copies
}

// copyCheck compares a replica with the others after each start, which is when JetStream drops what is damaged.
type copyCheck struct {
	server *server.Server
	// short counts, for each stream that is still in doubt, the comparisons in which this replica had too few messages.
	short map[string]int
}

// damagedStream makes one comparison, and names a stream of which two other replicas keep having more.
func (k *copyCheck) damagedStream(c *Cluster) string {
	// A purge moves no sequence, so for a moment a replica that has done it is short too.
	const convincing = 3
	if current := c.embedded.current.Load(); current != k.server {
		*k = copyCheck{current, map[string]int{}}
		for _, stream := range streamNames() {
			k.short[stream] = 0
		}
	}
	if len(k.short) == 0 {
		return ""
	}
	own := c.copies(struct{}{})
	if len(own) == 0 {
		return ""
	}
	others := c.otherCopies()
	for stream := range k.short {
		// Only copies that end at the same message can be compared.
		mine := own[stream]
		level := slices.DeleteFunc(others[stream], func(other streamCopy) bool { return other.Last != mine.Last })
		switch {
		case len(level) < 2:
		case slices.ContainsFunc(level, func(other streamCopy) bool { return other.Messages <= mine.Messages }):
			delete(k.short, stream)
		case k.short[stream] == convincing:
			return stream
		default:
			k.short[stream]++
		}
	}
	return ""
}

func (c *Cluster) otherCopies() map[string][]streamCopy {
	ctx, cancel := context.WithTimeout(c.ctx, beatEvery)
	defer cancel()
	others := map[string][]streamCopy{}
	for name, member := range c.View().Members {
		if name == c.options.Name {
			continue
		}
		copies, _ := Call[map[string]streamCopy](ctx, c, member, methodCopies, struct{}{}) // no answer is no vote
		for stream, one := range copies {
			others[stream] = append(others[stream], one)
		}
	}
	return others
}

// replaceCopy has the embedded server start with no streams, so that it copies them from its peers.
func (c *Cluster) replaceCopy(stream string) {
	cause := fmt.Errorf("this node's copy of %s is damaged, and is being copied again from its peers", stream)
	c.options.Log.Error(cause.Error())
	c.embedded.fault.Store(&cause)
	c.embedded.stepDown()
	c.embedded.stop()
	if err := os.RemoveAll(c.options.streamsDir()); err != nil {
		c.end(err)
	}
	c.embedded.restart(c.ctx)
}
