package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/server/datadir"
	"github.com/weir/weir/internal/server/web"
	"github.com/weir/weir/internal/suggest"
	"github.com/weir/weir/plugin/spi"
)

func checkCommand() *cobra.Command {
	var flags clientFlags
	command := &cobra.Command{Use: "check JOB.yaml", Short: "Check a job file, and show what running it would do to saved state", Args: jobFileFirst(false)}
	flags.register(command)
	resets := command.Flags().StringSlice("reset", nil, "show the outcome with the state of a `step`, or all, discarded")
	command.RunE = action(func(command *cobra.Command, args []string) error {
		plan, err := loadPlan(args[0], false)
		if err != nil {
			return err
		}
		saved, err := savedSteps(flags.inspect(command.Context(), args[0], plan.Name))
		if errors.Is(err, web.ErrNoAnswer) && flags.server == "" {
			// A node that was killed leaves its address behind, which is no reason not to check a file.
			fmt.Fprintf(command.ErrOrStderr(), "Saved state is not compared: %v\n", err)
		} else if err != nil && !isAny(err, datadir.ErrNoState, control.ErrNotFound) {
			return flags.explain(err)
		}
		edit, refusal := plan.Preview(saved, *resets)
		if refusal == nil {
			refusal = plan.VerifySinks(command.Context(), saved, nil)
		}
		table := tabwriter.NewWriter(command.OutOrStdout(), 0, 0, 2, ' ', 0)
		if refusal == nil {
			fmt.Fprintf(table, "%s is a valid job.\n", args[0])
		}
		if len(saved.Steps) > 0 {
			for _, outcome := range edit.Outcomes {
				fmt.Fprintf(table, "%s\t%s\t%s\n", outcome.Fate, outcome.Handle, printable(outcome.Detail))
			}
		}
		return cmp.Or(refusal, table.Flush())
	})
	return command
}

func savedSteps(state datadir.Inspector, err error) (job.Saved, error) {
	if err != nil {
		return job.Saved{}, err
	}
	saved, err := state.Saved()
	return saved, cmp.Or(err, state.Close())
}

func stepsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "steps [NAME]", Short: "List the steps in this binary, or the options of one", Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			w, entries := command.OutOrStdout(), jobfile.Entries(spi.Default)
			if len(args) == 0 {
				table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
				for _, entry := range entries {
					fmt.Fprintf(table, "%s\t%s\t%s\n", entry.Name, entry.Kind, entry.Summary)
				}
				return table.Flush()
			}
			var names []string
			for _, entry := range entries {
				if entry.Name == args[0] {
					if slices.Contains(names, entry.Name) {
						fmt.Fprintln(w)
					}
					jobfile.Describe(w, entry)
				}
				names = append(names, entry.Name)
			}
			if !slices.Contains(names, args[0]) {
				return fmt.Errorf("there is no step %q%s", args[0], suggest.Suggest(args[0], slices.Compact(slices.Sorted(slices.Values(names)))))
			}
			return nil
		},
	}
}
