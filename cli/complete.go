package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/internal/jobtest"
	"github.com/weir/weir/plugin/spi"
)

// offerCompletion tells shells what each command's arguments and flags take. It connects to nothing and starts no
// plugin, since pressing Tab in a stranger's folder must not run their programs.
func offerCompletion(root *cobra.Command) {
	for _, command := range root.Commands() {
		command.ValidArgsFunction = completeArguments
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if complete := completionOf(flag); complete != nil {
				_ = command.RegisterFlagCompletionFunc(flag.Name, complete) // it fails only for a flag that has one already
			}
		})
	}
}

func completeArguments(command *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	switch takes := strings.Fields(command.Use)[1:]; {
	case len(args) >= len(takes):
	case strings.HasPrefix(takes[len(args)], "JOB"):
		return []string{"yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt
	case takes[len(args)] == "FILE":
		return nil, cobra.ShellCompDirectiveDefault
	case command.Name() == "steps":
		var names []string
		for _, entry := range jobfile.Entries(spi.Default) {
			if !slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, entry.Name+"\t") }) {
				names = append(names, cobra.CompletionWithDesc(entry.Name, entry.Summary))
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}

// completionOf goes by the word that a flag's help has for its value. It is nil where the shell's own way is right.
func completionOf(flag *pflag.Flag) cobra.CompletionFunc {
	switch takes, _ := pflag.UnquoteUsage(flag); {
	case takes == "" || takes == "file":
		return nil
	case takes == "folder":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	case takes == "level":
		return cobra.FixedCompletions([]string{"debug", "info", "warn", "error"}, cobra.ShellCompDirectiveNoFileComp)
	case takes == "format":
		return cobra.FixedCompletions([]string{"text", "json"}, cobra.ShellCompDirectiveNoFileComp)
	case flag.Name == "reset":
		hasState := func(s *job.Step) bool { return s.Kind != spi.KindTransform && s.Kind != spi.KindStructure }
		return completeHandles(hasState, job.ResetAll, job.ResetDeadLetters)
	case flag.Name == "step":
		return completeHandles(func(s *job.Step) bool { return s.Kind == spi.KindReducer })
	case flag.Name == "case":
		return completeCases
	}
	return cobra.NoFileCompletions
}

// completeHandles offers some steps of the job file that has been typed.
func completeHandles(wanted func(*job.Step) bool, also ...string) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		var handles []string
		if len(args) > 0 {
			if plan, err := loadPlan(args[0], false); err == nil {
				for _, step := range plan.Steps {
					if wanted(step) && !step.Derived {
						handles = append(handles, step.Handle)
					}
				}
			}
		}
		return append(handles, also...), cobra.ShellCompDirectiveNoFileComp
	}
}

func completeCases(_ *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if len(args) > 0 {
		cases, _ := jobfile.LoadCases(jobtest.FileOf(jobtest.JobOf(args[0])), spi.Default) // what can be read will do
		for _, c := range cases {
			names = append(names, printable(c.Name))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
