package cli

import (
	"cmp"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/server/datadir"
	"github.com/weir/weir/plugin/spi"
)

// startFlags say how a job starts and how far it reads.
type startFlags struct {
	once, drain bool
	reset       []string
	restore     string
}

func (f *startFlags) register(command *cobra.Command) {
	set := command.Flags()
	set.BoolVar(&f.once, "once", false, "run as a batch job: all the input as one batch, from no state, keeping none")
	set.BoolVar(&f.drain, "drain", false, "run until the input has nothing more, emit the open windows, and end")
	set.StringSliceVar(&f.reset, "reset", nil, "discard the saved state of a `step`, or all, or dead-letters")
	set.StringVar(&f.restore, "restore", "", "start a job that has no state from this backup `file`")
	for _, other := range []string{"drain", "reset", "restore"} {
		command.MarkFlagsMutuallyExclusive("once", other)
	}
}

type runFlags struct {
	startFlags
	processFlags
	siteFlags
	data string
}

func runCommand() *cobra.Command {
	var flags runFlags
	command := &cobra.Command{
		Use: "run JOB.yaml", Short: "Run a job until it is stopped, going on from its saved state", Args: jobFileFirst(false),
		RunE: action(func(command *cobra.Command, args []string) error { return flags.run(command, args[0]) }),
	}
	flags.startFlags.register(command)
	flags.processFlags.register(command)
	flags.siteFlags.register(command, "; off under --once and --drain, or if it is \"off\"")
	command.Flags().StringVar(&flags.data, "data", "", "the `folder` that holds state, with a sub-folder for each job (default .weir beside the job file)")
	return command
}

func (f *runFlags) run(command *cobra.Command, path string) error {
	signals := catchSignals()
	plan, err := loadPlan(path, f.once)
	if err != nil {
		return err
	}
	progress := f.newProgressLine(command, plan)
	log := f.logger(command)
	config := actors.Config{
		Plan: plan, Dir: jobDir(f.data, path, plan.Name), Reset: f.reset, Cores: int(f.cores), Memory: int64(f.memory),
		Log: log, Stdin: command.InOrStdin(), Stdout: command.OutOrStdout(),
	}
	switch {
	case f.drain:
		config.Mode = spi.Drain
	case f.once:
		config.Mode = spi.Once
		if config.Dir, err = datadir.Scratch(f.data); err != nil {
			return err
		}
		defer os.RemoveAll(config.Dir) //nolint:errcheck // the results are out, and a folder left over harms none
	}
	stopProfile, err := f.tuneProcess()
	if err != nil {
		return err
	}
	defer stopProfile()

	// A port that is taken must show before anything is read or reset.
	listener, token, err := f.listen(config)
	if err != nil {
		return err
	}
	if listener != nil {
		defer listener.Close()
	}
	if f.restore != "" {
		if err := restore(config.Dir, f.restore); err != nil {
			return err
		}
	}
	began := time.Now()
	running, err := datadir.Run(config)
	if err != nil {
		return err
	}
	closeSite, err := f.serve(command, listener, token, running, config)
	if err != nil {
		running.Abort()
		return cmp.Or(err, running.Wait(), running.Close())
	}
	if config.Mode == spi.Follow {
		log.Info("running", "job", plan.Name, "state", config.Dir)
	}
	go func() {
		<-signals
		log.Info(stoppingNotice)
		running.Stop()
		<-signals
		running.Abort()
	}()
	if err = progress.follow(running.Status, running.Wait); err == nil {
		err = f.summarize(command.ErrOrStderr(), running, path, time.Since(began))
	}
	return cmp.Or(err, closeSite(), running.Close())
}

// listen opens the address of --http, and returns no listener if that is off.
func (f *runFlags) listen(config actors.Config) (listener net.Listener, token string, err error) {
	if f.http == "off" || f.http == "" && config.Mode != spi.Follow {
		return nil, "", nil
	}
	data := filepath.Dir(config.Dir)
	if f.once {
		data = config.Dir // it leaves nothing behind
	}
	if token, err = f.serverToken(data); err == nil {
		listener, err = listenHTTP(f.http)
	}
	return listener, token, err
}

// serve answers on the listener, if there is one, until the function that it returns is called.
func (f *runFlags) serve(command *cobra.Command, listener net.Listener, token string, running *datadir.Running, config actors.Config) (func() error, error) {
	if listener == nil {
		_ = os.Remove(filepath.Join(config.Dir, addressName)) // only a run that was killed leaves one
		return func() error { return nil }, nil
	}
	signOuts, err := openSignOuts(config.Dir)
	if err != nil {
		return nil, err
	}
	site, err := f.openSite(listener, running.Service(), signOuts, token, nil, config.Dir, config.Log)
	if err != nil {
		return nil, err
	}
	site.announce(command)
	return func() error {
		site.pages.AwaitWatchers(running.Status().Error != "")
		return site.close()
	}, nil
}

func (f *runFlags) summarize(w io.Writer, running *datadir.Running, path string, took time.Duration) error {
	status := running.Status()
	if !f.quiet || status.Run.Dead > 0 {
		printSummary(w, status, took)
	}
	switch {
	case status.Run.Dead == 0:
	case f.once:
		if err := keepLetters(w, running, jobDir(f.data, path, status.Name)); err != nil {
			return err
		}
	default:
		pointToLetters(w, path)
	}
	if code := datadir.ExitCode(status, nil); code != 0 {
		return exitCode(code)
	}
	return nil
}
