// Package cli is weir's command line. A binary with steps of its own imports them and calls [Main].
package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

// exitCode ends a command that has said all there is to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// misuse is an error of usage that shows only once a command runs.
type misuse struct{ error }

// failure is an error of a command that was used rightly.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use: "weir", Short: "weir counts, sums and joins streams of events, and stays exact after a crash.",
		SilenceErrors: true, SilenceUsage: true, PersistentPreRunE: prepare, Version: version(),
	}
	root.AddCommand(runCommand(), checkCommand(), stepsCommand(), stateCommand(), statusCommand(), deadCommand(), backupCommand(), dashboardCommand(),
		nodeCommand(), submitCommand(), jobsCommand(), nodesCommand(), stopCommand(), removeCommand(), testCommand(), schemaCommand(), versionCommand())
	offerPlugins(root)
	offerCompletion(root)
	return root
}

// Main runs the command that the process was started with, on the steps in [spi.Default], and exits.
func Main() {
	// A closed pipe then comes as an error, and the job ends in order.
	signal.Ignore(syscall.SIGPIPE)
	command, err := rootCommand().ExecuteC()
	stderr := errorsOf(command)
	var problems job.Problems
	var code exitCode
	switch {
	case err == nil:
		os.Exit(0)
	case errors.As(err, &code):
		os.Exit(int(code))
	case errors.Is(err, syscall.EPIPE) && command.Name() != "run":
		os.Exit(exitFailed)
	case errors.As(err, &problems):
		fmt.Fprintln(stderr, problems)
		os.Exit(exitUsage)
	case isAny(err, control.ErrBadRequest, control.ErrConflict, checkpoint.ErrHasState, inspect.ErrNoResults, persistence.ErrNotBackup):
		fmt.Fprintln(stderr, "weir:", err)
		os.Exit(exitUsage)
	case errors.As(err, new(failure)) && !errors.As(err, new(misuse)):
		fmt.Fprintln(stderr, "weir:", err)
		os.Exit(exitFailed)
	}
	fmt.Fprintf(stderr, "weir: %v\nSee `%s --help`.\n", err, command.CommandPath())
	os.Exit(exitUsage)
}

func isAny(err error, kinds ...error) bool {
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// action marks a command's errors as failures; any other error is one of usage.
func action(run func(command *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if err := run(command, args); err != nil {
			return failure{err}
		}
		return nil
	}
}

// prepare runs before every command.
func prepare(command *cobra.Command, args []string) error {
	err := flagsFromEnvironment(command, args)
	setLogFormat(command)
	return err
}

// flagsFromEnvironment lets WEIR_DATA stand for --data, and so on.
func flagsFromEnvironment(command *cobra.Command, _ []string) (err error) {
	// A mode that is typed also wins over the variable of the other mode.
	modeTyped := command.Flags().Changed("once") || command.Flags().Changed("drain")
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if modeTyped && (flag.Name == "once" || flag.Name == "drain") {
			return
		}
		name := "WEIR_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(name); value != "" && !flag.Changed && flag.Name != "help" && flag.Name != "version" {
			if bad := command.Flags().Set(flag.Name, value); bad != nil {
				err = fmt.Errorf("%s: %w", name, bad)
			}
		}
	})
	return err
}

// jobFileFirst checks a command's arguments, of which more may follow the job file if rest is set.
func jobFileFirst(rest bool) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return errors.New("name a job file")
		case len(args) > 1 && !rest:
			return fmt.Errorf("name one job file, not %d", len(args))
		}
		return nil
	}
}

// loadPlan reports the problems of a file's syntax and of its plan together.
func loadPlan(path string, once bool) (*job.Plan, error) {
	spec, err := jobfile.Load(path, spi.Default, os.LookupEnv)
	return job.PlanLoaded(spec, err, spi.Default, once)
}

// exactly checks that a command has count arguments, and otherwise says what it wants. It never quotes one, since a
// stray argument may be a secret.
func exactly(count int, want string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) != count || slices.Contains(args, "") {
			return errors.New(want)
		}
		return nil
	}
}

var noArguments = exactly(0, "this command takes flags only")
