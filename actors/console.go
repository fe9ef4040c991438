package actors

import "github.com/weir/weir/plugin"

// keptOutput returns the job's standard output if that outlives restarts, and otherwise nil.
func (h *host) keptOutput() plugin.KeptOutput {
	kept, _ := h.config.Stdout.(*lockedWriter).writer.(plugin.KeptOutput)
	return kept
}
