package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/internal/jobfile"
	"github.com/weir/weir/internal/node"
)

// inspecting gives a command --data, and makes it act on a job's state, running or stopped.
func inspecting(command *cobra.Command, act func(w io.Writer, state node.Inspector, load node.LoadPlan, rest []string) error) *cobra.Command {
	var data dataFlag
	data.register(command)
	command.RunE = action(func(command *cobra.Command, args []string) error {
		name, err := jobfile.Name(args[0], os.LookupEnv)
		if err != nil {
			return err
		}
		state, err := node.Inspect(data.dir(args[0], name))
		if err != nil {
			return err
		}
		load := func() (*job.Plan, error) { return loadPlan(args[0], false) }
		return cmp.Or(act(command.OutOrStdout(), state, load, args[1:]), state.Close())
	})
	return command
}

func stateCommand() *cobra.Command {
	command := &cobra.Command{Use: "state JOB.yaml [KEY...]", Short: "Print a job's current results as JSON lines", Args: jobFileFirst(true)}
	step := command.Flags().String("step", "", "print the results of this `step`, not of the last")
	return inspecting(command, func(w io.Writer, state node.Inspector, load node.LoadPlan, keys []string) error {
		return state.WriteRows(w, load, actors.Query{Step: *step, Keys: keys})
	})
}

func deadCommand() *cobra.Command {
	command := &cobra.Command{Use: "dead JOB.yaml", Short: "Print a job's dead letters as JSON lines", Args: jobFileFirst(false)}
	return inspecting(command, func(w io.Writer, state node.Inspector, load node.LoadPlan, _ []string) error {
		return state.WriteLetters(w, load)
	})
}

func statusCommand() *cobra.Command {
	command := &cobra.Command{Use: "status JOB.yaml", Short: "Show where a job's records have gone, and how its connections are doing", Args: jobFileFirst(false)}
	asJSON := command.Flags().Bool("json", false, "print one JSON object")
	return inspecting(command, func(w io.Writer, state node.Inspector, load node.LoadPlan, _ []string) error {
		status, err := state.Status(load)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return json.NewEncoder(w).Encode(status)
		}
		return printStatus(w, status)
	})
}

func printStatus(w io.Writer, status actors.Status) error {
	fmt.Fprintf(w, "%s is %s. Batches: %d. Dead letters: %d.\n", status.Name, status.State, status.Batch, status.DeadLetters)
	if status.Paused != "" {
		fmt.Fprintf(w, "Reading is paused: %s.\n", status.Paused)
	}
	for _, warning := range status.Warnings {
		fmt.Fprintln(w, printable(warning))
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nSTEP\tIN\tFILTERED\tDEAD\tOUT\tNOTE")
	for _, step := range status.Steps {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%s\n", step.Step, step.In, step.Filtered, step.Dead, step.Out, printable(stepNote(step)))
	}
	return table.Flush()
}

func stepNote(step actors.StepStatus) string {
	switch {
	case !step.DownSince.IsZero():
		return fmt.Sprintf("down for %s: %s", time.Since(step.DownSince).Round(time.Second), step.LastError)
	case step.Outages > 0:
		return fmt.Sprintf("up; outages: %d; the last: %s", step.Outages, step.LastError)
	case step.Backlog > 0:
		return humanize.IBytes(uint64(step.Backlog)) + " not yet durable"
	case step.Keys > 0:
		return humanize.Comma(step.Keys) + " entries"
	case !step.Watermark.IsZero():
		return "watermark " + step.Watermark.Format(time.RFC3339)
	}
	return ""
}
