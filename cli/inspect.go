package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/internal/server/datadir"
	"github.com/weir/weir/plugin/spi"
)

const jobArgumentHelp = `JOB is a job file, or the name of a job on a node. A job file means the state that "weir run" keeps for it, unless
--server is given, or there is no such state and a node runs in the data folder.`

// inspecting makes a command act on a job's state, running or stopped, in a folder or on a node.
func inspecting(command *cobra.Command, act func(w io.Writer, state datadir.Inspector, load datadir.LoadPlan, rest []string) error) *cobra.Command {
	var flags clientFlags
	flags.register(command)
	command.Long = command.Short + ".\n\n" + jobArgumentHelp
	command.RunE = action(func(command *cobra.Command, args []string) error {
		state, err := flags.inspectArgument(command.Context(), args[0])
		if err != nil {
			return err
		}
		load := func() (*job.Plan, error) { return loadPlan(args[0], false) }
		return flags.explain(cmp.Or(act(command.OutOrStdout(), state, load, args[1:]), state.Close()))
	})
	return command
}

func (f *clientFlags) inspectArgument(ctx context.Context, argument string) (datadir.Inspector, error) {
	if _, registered := spi.Default.Job(argument); !registered && !isJobFile(argument) && (f.knowsNode() || f.tokenGiven()) {
		return f.inspectOnNode(ctx, argument)
	}
	name, err := jobName(argument)
	if err != nil {
		return nil, err
	}
	return f.inspect(ctx, argument, name)
}

// jobName returns the name of the job in a file, or that of a registered job.
func jobName(argument string) (string, error) {
	if _, registered := spi.Default.Job(argument); registered {
		return argument, nil
	}
	return jobfile.Name(argument, os.LookupEnv)
}

// inspect opens the state of the job in a file.
func (f *clientFlags) inspect(ctx context.Context, path, name string) (datadir.Inspector, error) {
	dir := jobDir(f.data, path, name)
	if _, err := os.Stat(dir); f.server != "" || err != nil && f.knowsNode() {
		return f.inspectOnNode(ctx, name)
	}
	return datadir.Inspect(ctx, dir)
}

// isJobFile tells a job file, even a mistyped one, from a job's name.
func isJobFile(argument string) bool {
	info, err := os.Stat(argument)
	extension := filepath.Ext(argument)
	return err == nil && !info.IsDir() || strings.ContainsAny(argument, `/\`) || extension == ".yaml" || extension == ".yml"
}

func (f *clientFlags) inspectOnNode(ctx context.Context, name string) (datadir.Inspector, error) {
	client, err := f.connect()
	return datadir.Remote(ctx, client, name), err
}

func stateCommand() *cobra.Command {
	command := &cobra.Command{Use: "state JOB [KEY...]", Short: "Print a job's current results as JSON lines", Args: jobFileFirst(true)}
	step := command.Flags().String("step", "", "print the results of this `step`, not of the last")
	return inspecting(command, func(w io.Writer, state datadir.Inspector, load datadir.LoadPlan, keys []string) error {
		return state.WriteRows(w, load, inspect.Query{Step: *step, Keys: keys})
	})
}

func statusCommand() *cobra.Command {
	command := &cobra.Command{Use: "status JOB", Short: "Show where a job's records have gone, and how its connections are doing", Args: jobFileFirst(false)}
	asJSON := command.Flags().Bool("json", false, "print one JSON object")
	return inspecting(command, func(w io.Writer, state datadir.Inspector, load datadir.LoadPlan, _ []string) error {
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
