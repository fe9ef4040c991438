package node

import (
	"context"
	"time"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/internal/server/cluster"
	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/plugin/spi"
)

const (
	pluginRetryPause = 2 * time.Second
	pluginPatience   = 5 * time.Second
)

// retryPlugins loads the plugins folder again for as long as a job needs a step that this node lacks. At other times
// nothing is run, since a file that never answers may be no plugin at all.
func (n *Node) retryPlugins() {
	for n.options.Plugins != nil && wait.For(n.ctx, pluginRetryPause) {
		if n.lacksAStep() {
			n.reloadPlugins(n.ctx)
		}
	}
}

func (n *Node) lacksAStep() bool {
	for _, e := range entriesIn(n.cluster.View()) {
		if !e.ended() && e.lackedBy(n.cluster.Self()) != "" {
			return true
		}
	}
	return false
}

// reloadPlugins adds the programs that work now, and tells the cluster what this node has and why it lacks the rest.
func (n *Node) reloadPlugins(ctx context.Context) {
	leftOut, err := n.options.Plugins.Load(ctx)
	if err != nil && ctx.Err() == nil {
		leftOut = append(leftOut, err.Error())
	}
	n.cluster.Describe(func(self *cluster.Member) { self.Has, self.LeftOut = abilities(spi.Default), leftOut })
}

// planSubmission plans a job, which may use a program that has been added or mended since the folder was last loaded.
func (n *Node) planSubmission(ctx context.Context, s control.Submission) (*job.Plan, error) {
	plan, err := planOf(s, protocol.Answers{})
	if err == nil || n.options.Plugins == nil {
		return plan, err
	}
	// A program that hangs must not keep a job's own problems from its author.
	ctx, cancel := context.WithTimeout(ctx, pluginPatience)
	defer cancel()
	n.reloadPlugins(ctx)
	return planOf(s, protocol.Answers{})
}
