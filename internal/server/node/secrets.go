package node

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"github.com/weir/weir/internal/server/cluster"
)

// keysName is the file of the node's keys. No job's name starts with a dot.
const keysName = ".keys"

// unscrubbedName is a file that is there while JetStream's files may hold job records as they were before this node
// encrypted them anew. It lets the next start finish a scrub that a stop has cut short.
const unscrubbedName = ".unscrubbed"

// secrets is the part of a submission that may hold passwords. It is stored, and sent to other nodes, only encrypted.
type secrets struct {
	Source    string            `json:"source"`
	Variables map[string]string `json:"variables,omitempty"`
}

// encrypted returns a job record whose Source and Variables have moved into Secrets, for some nodes to read.
func (n *Node) encrypted(j jobRecord, readers map[string]cluster.Member) jobRecord {
	plain, _ := json.Marshal(secrets{j.Source, j.Variables}) // text always encodes
	j.Secrets = n.keys.Encrypt(plain, readers)
	j.Source, j.Variables = "", nil
	return j
}

// decrypted undoes [Node.encrypted]. It also reports whether the job record is stored as it would be now, and not in the
// clear, as earlier versions left it, or under an earlier token.
func (n *Node) decrypted(j jobRecord) (opened jobRecord, current bool, err error) {
	if j.Secrets == nil {
		return j, false, nil
	}
	plain, current, err := n.keys.Decrypt(j.Secrets)
	if err != nil {
		return j, false, fmt.Errorf("node %s cannot read the job's file: %w; submit the job again", n.Name(), err)
	}
	var s secrets
	err = json.Unmarshal(plain, &s)
	j.Source, j.Variables = s.Source, s.Variables
	j.Secrets = nil
	return j, current, err
}

// encryptStoredJobs puts the job records that this node can read under the current key, whenever all nodes have its
// token.
func (n *Node) encryptStoredJobs() {
	var checked map[string]string
	for n.ctx.Err() == nil {
		view := n.cluster.View()
		if nodes := workforce(view); !maps.Equal(nodes, checked) {
			checked = nodes
			n.encryptOutdatedJobs()
		}
		select {
		case <-view.Outdated:
		case <-n.ctx.Done():
		}
	}
}

func (n *Node) encryptOutdatedJobs() {
	reminder := filepath.Join(n.options.Dir, unscrubbedName)
	_, err := os.Stat(reminder)
	rewritten := err == nil
	for n.ctx.Err() == nil {
		view, err := n.currentView(n.ctx)
		if err != nil {
			continue // it has waited already
		}
		var outdated []entry
		if n.keys.IsCurrentOnAll(view.Members) {
			outdated = n.outdatedJobs(view)
		}
		if len(outdated) == 0 && (!rewritten || n.cluster.ScrubRecords(n.ctx) == nil) {
			_ = os.Remove(reminder) // one that stays only costs another scrub
			return
		}
		rewritten = true
		if err := os.WriteFile(reminder, nil, 0o600); err != nil {
			n.options.Log.Warn("cannot note that old copies of the jobs' files are still to be erased", "error", err)
		}
		for _, e := range outdated {
			// After a failure the next view still has the job record.
			_, _ = n.cluster.Write(n.ctx, jobKey(e.Name), n.encrypted(e.jobRecord, view.Members), e.jobRevision)
		}
	}
}

// outdatedJobs returns, decrypted, the job records that are not under the current key.
func (n *Node) outdatedJobs(view cluster.View) (outdated []entry) {
	for _, e := range entriesIn(view) {
		opened, current, err := n.decrypted(e.jobRecord)
		if err == nil && !current {
			e.jobRecord = opened
			outdated = append(outdated, e)
		}
	}
	return outdated
}
