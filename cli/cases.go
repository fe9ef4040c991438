package cli

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/jobtest"
	"github.com/weir/weir/internal/suggest"
	"github.com/weir/weir/plugin/spi"
)

func testCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "test JOB.yaml", Short: "Run the cases in JOB.test.yaml, with no server and a fake clock", Args: jobFileFirst(false),
		Example: `  # JOB.test.yaml
  cases:
    - name: totals survive a restart
      steps:
        - input: [rain sun rain]
          expect: [{word: rain, count: 2}, {word: sun, count: 1}]
        - restart
        - input: [sun]
          table: [{word: rain, count: 2}, {word: sun, count: 2}]`,
	}
	only := command.Flags().String("case", "", "run only the cases whose name holds this `text`")
	var level slog.Level
	command.Flags().TextVar(&level, "log-level", slog.LevelError, "the least `level` of the job's log that is shown: debug, info, warn or error")
	command.RunE = action(func(command *cobra.Command, args []string) error {
		cases, err := jobtest.Load(jobtest.JobOf(args[0]), spi.Default)
		if err != nil {
			return err
		}
		names := caseNames(cases)
		if cases = slices.DeleteFunc(cases, func(c *jobtest.Case) bool { return !strings.Contains(c.Name, *only) }); len(cases) == 0 {
			return misuse{fmt.Errorf("no case has %q in its name%s", *only, suggest.Suggest(*only, names))}
		}
		return runCases(command, cases, newLogger(command, level))
	})
	return command
}

func caseNames(cases []*jobtest.Case) (names []string) {
	for _, c := range cases {
		names = append(names, c.Name)
	}
	return names
}

func runCases(command *cobra.Command, cases []*jobtest.Case, log *slog.Logger) error {
	w, failed := command.OutOrStdout(), 0
	for _, c := range cases {
		err := c.Run(log)
		if err == nil {
			fmt.Fprintln(w, "ok  ", printable(c.Name))
			continue
		}
		failed++
		fmt.Fprintln(w, "FAIL", printable(c.Name))
		for line := range strings.SplitSeq(err.Error(), "\n") {
			fmt.Fprintln(w, "    ", printable(line))
		}
	}
	if failed > 0 {
		fmt.Fprintf(w, "%d of %s failed.\n", failed, count(int64(len(cases)), "case"))
		return exitCode(exitFailed)
	}
	fmt.Fprintf(w, "%s passed.\n", count(int64(len(cases)), "case"))
	return nil
}
