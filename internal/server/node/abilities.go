package node

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/server/cluster"
	"github.com/weir/weir/plugin/spi"
)

// Nodes may differ in their plugins. Each lists what it has, and each job what it needs, in the same words.

func abilities(registry *spi.Registry) (have []string) {
	for _, entry := range slices.Concat(registry.Steps(true), registry.Steps(false)) {
		have = append(have, "step "+entry.Name)
	}
	for _, name := range registry.Formats() {
		have = append(have, "format "+name)
	}
	for _, name := range registry.Jobs() {
		have = append(have, "job "+name)
	}
	return have
}

func needsOf(spec *job.Spec) []string {
	if spec.Registered != "" {
		return []string{"job " + spec.Registered}
	}
	return slices.Compact(slices.Sorted(slices.Values(stepNeeds(spec.Steps))))
}

func stepNeeds(steps spi.Steps) (needs []string) {
	for _, step := range steps {
		needs = append(needs, "step "+step.Name)
		for _, option := range spi.OptionsOf(step.Options) {
			switch value := option.Field.Interface().(type) {
			case spi.Steps:
				needs = append(needs, stepNeeds(value)...)
			case spi.Branches:
				for _, branch := range value {
					needs = append(needs, stepNeeds(branch.Steps)...)
				}
			case string:
				if _, err := spi.Default.Format(value); option.Name == "format" && err == nil {
					needs = append(needs, "format "+value)
				}
			}
		}
	}
	return needs
}

// lackedBy returns what keeps a node from taking any of a job's work, or "".
func (j jobRecord) lackedBy(node cluster.Member) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(j.Needs), func(need string) bool { return slices.Contains(node.Has, need) }), ", ")
}

// able narrows a view to the nodes that can run the job.
func (j jobRecord) able(view cluster.View) cluster.View {
	view.Members = maps.Clone(view.Members)
	maps.DeleteFunc(view.Members, func(_ string, node cluster.Member) bool { return j.lackedBy(node) != "" })
	return view
}

// unrunnable reports whether there are nodes, and none of them can run the job.
func (j jobRecord) unrunnable(view cluster.View) bool {
	return len(view.Members) > 0 && len(j.able(view).Members) == 0
}

// shortfalls describes the nodes that cannot run the job.
func (j jobRecord) shortfalls(view cluster.View) (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(view.Members)) {
		node := view.Members[name]
		if lacked := j.lackedBy(node); lacked != "" {
			warning := fmt.Sprintf("node %s takes none of this job's work, because it has no %s", name, lacked)
			warnings = append(warnings, strings.Join(append([]string{warning}, node.LeftOut...), "; "))
		}
	}
	return warnings
}
