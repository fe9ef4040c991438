package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/node"
	"github.com/weir/weir/plugin"
)

type runFlags struct {
	dataFlag
	once, drain bool
	reset       []string
	cores       uint
	memory      sizeFlag
	logLevel    slog.Level
	profile     string
}

func runCommand() *cobra.Command {
	flags := runFlags{memory: actors.DefaultMemory}
	command := &cobra.Command{
		Use: "run JOB.yaml", Short: "Run a job until it is stopped, going on from its saved state", Args: jobFileFirst(false),
		RunE: action(func(command *cobra.Command, args []string) error { return flags.run(command, args[0]) }),
	}
	flags.register(command)
	set := command.Flags()
	set.BoolVar(&flags.once, "once", false, "run as a batch job: all the input as one batch, from no state, keeping none")
	set.BoolVar(&flags.drain, "drain", false, "run until the input has nothing more, emit the open windows, and exit")
	set.StringSliceVar(&flags.reset, "reset", nil, "discard the saved state of a `step`, or all, or dead-letters")
	set.UintVar(&flags.cores, "cores", 0, "how many cores to use (default all)")
	set.Var(&flags.memory, "memory", "the memory for state and buffers; further state goes to disk")
	set.TextVar(&flags.logLevel, "log-level", slog.LevelInfo, "the least `level` that is logged: debug, info, warn or error")
	set.StringVar(&flags.profile, "cpu-profile", "", "write a CPU profile of the run to this `file`")
	command.MarkFlagsMutuallyExclusive("once", "drain")
	command.MarkFlagsMutuallyExclusive("once", "reset")
	return command
}

func (f *runFlags) run(command *cobra.Command, path string) error {
	// Signals are caught first, so that one during start-up is a clean stop too.
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	plan, err := loadPlan(path, f.once)
	if err != nil {
		return err
	}
	log := slog.New(slog.NewTextHandler(command.ErrOrStderr(), &slog.HandlerOptions{Level: f.logLevel}))
	config := actors.Config{
		Plan: plan, Dir: f.dir(path, plan.Name), Reset: f.reset, Cores: int(f.cores), Memory: int64(f.memory),
		Log: log, Stdin: command.InOrStdin(), Stdout: command.OutOrStdout(),
	}
	switch {
	case f.drain:
		config.Mode = plugin.Drain
	case f.once:
		config.Mode = plugin.Once
		if config.Dir, err = scratchDir(f.root); err != nil {
			return err
		}
		defer os.RemoveAll(config.Dir)
	}
	stopProfile, err := f.tuneProcess()
	if err != nil {
		return err
	}
	defer stopProfile()

	began := time.Now()
	running, err := node.Run(config)
	if err != nil {
		return err
	}
	if config.Mode == plugin.Follow {
		log.Info("running", "job", plan.Name, "state", config.Dir)
	}
	go func() {
		<-signals
		log.Info("stopping; a second signal ends it at once, and loses nothing that is committed")
		running.Stop()
		<-signals
		running.Abort()
	}()
	if err = running.Wait(); err == nil {
		err = f.summarize(command.ErrOrStderr(), running, path, time.Since(began))
	}
	return cmp.Or(err, running.Close())
}

func scratchDir(parent string) (string, error) {
	if parent != "" {
		if err := os.MkdirAll(parent, 0o700); err != nil {
			return "", err
		}
	}
	return os.MkdirTemp(parent, ".weir-once-")
}

// tuneProcess applies the flags that concern the whole process.
func (f *runFlags) tuneProcess() (stopProfile func(), err error) {
	if os.Getenv("GOMEMLIMIT") == "" {
		// Left alone, the collector lets the heap reach twice the budget.
		debug.SetMemoryLimit(int64(f.memory)*3/2 + 128<<20)
	}
	if f.cores > 0 {
		runtime.GOMAXPROCS(min(int(f.cores), runtime.GOMAXPROCS(0)))
	}
	if f.profile == "" {
		return func() {}, nil
	}
	file, err := os.Create(f.profile)
	if err != nil {
		return nil, err
	}
	return func() {
		defer file.Close()
		pprof.StopCPUProfile()
	}, pprof.StartCPUProfile(file)
}

func (f *runFlags) summarize(w io.Writer, running *node.Running, path string, took time.Duration) error {
	status := running.Status()
	run := status.Run
	count := func(n int64, noun string) string {
		return humanize.Comma(n) + " " + english.PluralWord(int(n), noun, "")
	}
	fmt.Fprintf(w, "%s %s after %s: read %s, wrote %s, %s\n", status.Name, status.State, took.Round(time.Millisecond),
		count(run.Read, "record"), count(run.Written, "row"), count(run.Dead, "dead letter"))
	if run.Dead == 0 {
		return nil
	}
	for _, letter := range run.FirstDead {
		fmt.Fprintf(w, "  %s\n", printable(letter))
	}
	if f.once {
		file, err := saveLetters(running)
		if err != nil {
			return err
		}
		fmt.Fprintf(w, "All the dead letters are in %s\n", file)
	} else {
		fmt.Fprintf(w, "`weir dead %s` prints all the dead letters.\n", path)
	}
	if status.State == "finished" {
		return errDeadLetters
	}
	return nil
}

// saveLetters keeps the dead letters of a batch job, whose state is about to be deleted.
func saveLetters(running *node.Running) (string, error) {
	file, err := os.CreateTemp("", "weir-dead-*.jsonl")
	if err != nil {
		return "", err
	}
	snapshot := running.Snapshot()
	defer snapshot.Close()
	return file.Name(), errors.Join(snapshot.WriteLetters(file, time.UTC), file.Close())
}

// printable keeps users' text from acting on a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

type sizeFlag int64

func (s *sizeFlag) String() string { return strings.ReplaceAll(humanize.IBytes(uint64(*s)), " ", "") }
func (s *sizeFlag) Type() string   { return "size" }

func (s *sizeFlag) Set(text string) error {
	const least, most = 16 << 20, 1 << 50
	size, err := humanize.ParseBytes(text)
	if err != nil || size < least || size > most {
		return errors.New("write a size of at least 16MiB, such as 512MiB or 4GiB")
	}
	*s = sizeFlag(size)
	return nil
}
