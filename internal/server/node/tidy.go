package node

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/server/cluster"
	"github.com/weir/weir/internal/wait"
)

// folderPrefix starts the name of the folder of each state that a job has had.
func folderPrefix(jobKey string) string { return fmt.Sprintf("%016x-", xxh3.HashString(jobKey)) }

func (n *Node) jobDir(j jobRecord) string {
	return filepath.Join(n.options.Dir, "jobs", folderPrefix(jobKey(j.Name))+j.State)
}

// forgetRemoved deletes the folders of states that their jobs no longer have, even if this node was down at the time.
// It leaves those of jobs that the cluster has never heard of, since the node may have joined the wrong one.
func (n *Node) forgetRemoved() {
	// The folders are listed first, so the view is at least as new as any of them.
	parent := filepath.Join(n.options.Dir, "jobs")
	folders, _ := os.ReadDir(parent) // there is none until a job needs it
	if len(folders) == 0 {
		return
	}
	for key, record := range n.cluster.View().Records {
		prefix := folderPrefix(key)
		for _, folder := range folders {
			state, ofJob := strings.CutPrefix(folder.Name(), prefix)
			if !ofJob || state == newEntry(record, cluster.Record{}).State || n.runs(state) {
				continue
			}
			if err := os.RemoveAll(filepath.Join(parent, folder.Name())); err != nil {
				n.options.Log.Warn("cannot delete a removed job's folder", "error", err)
			}
		}
	}
}

// runs reports whether this node has any part in a run with that state.
func (n *Node) runs(state string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Values(n.leading)), func(l *leadership) bool { return l.job.State == state }) ||
		slices.ContainsFunc(slices.Collect(maps.Values(n.working)), func(w *work) bool { return w.job.State == state })
}

// eraseOrphans deletes from JetStream what belongs to no job: an upload that was never submitted, the rest of a removal
// that a crash cut short, or what a node wrote after it had lost a job.
func (n *Node) eraseOrphans() {
	var orphans map[string]int
	for wait.For(n.ctx, time.Hour) {
		var err error
		if orphans, err = n.eraseUnchanged(orphans); err != nil && n.ctx.Err() == nil {
			n.options.Log.Warn("cannot delete state that belongs to no job", "error", err)
		}
	}
}

// eraseUnchanged erases the states of no job that are as they were at the last look, which no upload under way is. It
// returns the others.
func (n *Node) eraseUnchanged(before map[string]int) (map[string]int, error) {
	states, err := n.cluster.States(n.ctx)
	if err != nil {
		return nil, err
	}
	view, err := n.currentView(n.ctx)
	if err != nil {
		return nil, err
	}
	for _, e := range entriesIn(view) {
		delete(states, e.State)
	}
	for state, size := range states {
		if before[state] == size {
			if err := n.cluster.Erase(n.ctx, state); err != nil {
				return nil, err
			}
			delete(states, state)
		}
	}
	return states, nil
}
