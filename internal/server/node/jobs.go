package node

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/weir/weir/internal/server/cluster"
	"github.com/weir/weir/internal/server/control"
)

// currentView returns a view that holds every write that came before the call.
func (n *Node) currentView(ctx context.Context) (cluster.View, error) {
	err := n.cluster.CatchUp(ctx)
	return n.cluster.View(), err
}

// Nodes implements [control.Service].
func (n *Node) Nodes(ctx context.Context) ([]control.NodeInfo, error) {
	ctx, cancel := n.untilOutage(ctx)
	defer cancel()
	view, err := n.currentView(ctx)
	if err != nil {
		return nil, cmp.Or(n.outage(), err)
	}
	entries := entriesIn(view)
	var infos []control.NodeInfo
	for _, name := range slices.Sorted(maps.Keys(view.Members)) {
		info := control.NodeInfo{Name: name, Cores: view.Members[name].Cores, Leaving: view.Members[name].Leaving, Jobs: []string{}}
		for _, jobName := range slices.Sorted(maps.Keys(entries)) {
			e := entries[jobName]
			if info.KeyGroups += e.owner.Placement.KeyGroups(name); e.owner.Node == name {
				info.Jobs = append(info.Jobs, jobName)
			}
		}
		infos = append(infos, info)
	}
	return infos, nil
}

// Stop implements [control.Service].
func (n *Node) Stop(ctx context.Context, name string) (control.JobInfo, error) {
	e, err := n.stopJob(ctx, name)
	if err != nil {
		return control.JobInfo{}, err
	}
	return n.describe(ctx, e), nil
}

// stopJob ends the run that it finds, and never one that is submitted while it waits.
func (n *Node) stopJob(ctx context.Context, name string) (entry, error) {
	for run := ""; ; {
		outdated := n.cluster.View().Outdated
		e, err := n.entry(ctx, name)
		if run = cmp.Or(run, e.Run); err == nil && e.Run != run {
			err = control.Conflict("job %q was submitted again while it was being stopped", name)
		}
		if err != nil || e.ended() {
			return e, err
		}
		if !e.Stopped {
			e.Stopped = true
			if _, err := n.cluster.Write(ctx, jobKey(name), e.jobRecord, e.jobRevision); err != nil && !errors.Is(err, cluster.ErrChanged) {
				return e, err
			}
			continue
		}
		select {
		case <-outdated:
		case <-ctx.Done():
			return e, ctx.Err()
		}
	}
}

// Remove implements [control.Service].
func (n *Node) Remove(ctx context.Context, name string) error {
	e, err := n.stopJob(ctx, name)
	if err != nil {
		return err
	}
	if _, err := n.cluster.Write(ctx, jobKey(name), nil, e.jobRevision); errors.Is(err, cluster.ErrChanged) {
		return control.Conflict("job %q was submitted again while it was being removed", name)
	} else if err != nil {
		return err
	}
	// Once begun, it is finished even if the caller goes away.
	err = n.cluster.Erase(n.ctx, e.State)
	if _, ownerErr := n.cluster.Write(n.ctx, ownerKey(name), nil, e.ownerRevision); !errors.Is(ownerErr, cluster.ErrChanged) {
		err = cmp.Or(err, ownerErr)
	}
	return err
}
