package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/server/datadir"
)

func deadCommand() *cobra.Command {
	command := &cobra.Command{Use: "dead JOB", Short: "Print a job's dead letters as JSON lines, or feed them in again", Args: jobFileFirst(false)}
	replay := command.Flags().Bool("replay", false, "feed the letters into the job again; those that fail again stay")
	var process processFlags
	process.register(command)
	return inspecting(command, func(w io.Writer, state datadir.Inspector, load datadir.LoadPlan, _ []string) error {
		if !*replay {
			return state.WriteLetters(w, load)
		}
		stopProfile, err := process.tuneProcess()
		if err != nil {
			return err
		}
		defer stopProfile()
		replayed, err := state.Replay(load, actors.Config{Cores: int(process.cores), Memory: int64(process.memory), Log: process.logger(command), Stdout: w})
		if err != nil {
			return err
		}
		return reportReplay(command.ErrOrStderr(), replayed, command.Flags().Arg(0))
	})
}

func reportReplay(w io.Writer, replayed status.Replayed, job string) error {
	const exitLetters = 3
	letters := humanize.Comma(replayed.Letters) + " " + english.PluralWord(int(replayed.Letters), "dead letter", "")
	switch {
	case replayed.Letters == 0:
		fmt.Fprintln(w, "There are no dead letters to replay.")
	case len(replayed.Unanswered) > 0:
		return fmt.Errorf("replayed %s, but the rows wait for %s, which is down; any that it refuses become dead letters again",
			letters, printable(strings.Join(replayed.Unanswered, " and ")))
	case replayed.Left == 0:
		fmt.Fprintf(w, "Replayed %s; none is left.\n", letters)
	default:
		fmt.Fprintf(w, "Replayed %s; %s %s left.\n", letters, humanize.Comma(replayed.Left), english.PluralWord(int(replayed.Left), "is", "are"))
		pointToLetters(w, job)
		return exitCode(exitLetters)
	}
	return nil
}
