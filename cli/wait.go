package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/server/web"
	"github.com/weir/weir/internal/wait"
)

const (
	// patience is how long an outage is waited out: enough for an election, or for a node to restart.
	patience   = time.Minute
	retryPause = 250 * time.Millisecond
)

// await shows a run's output and how it ended.
func await(command *cobra.Command, client *web.Client, submitted control.JobInfo, began time.Time) error {
	ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	name, stderr := submitted.Name, command.ErrOrStderr()
	info, err := follow(ctx, client, submitted, command.OutOrStdout(), stderr)
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("no longer waiting for %s, which goes on; `weir stop %[1]s` stops it", name)
	case isAny(err, control.ErrNotFound, control.ErrConflict):
		return fmt.Errorf("%s was removed or submitted again before its end was seen", name)
	case err != nil:
		return fmt.Errorf("lost sight of %s, which may still be running: %w", name, err)
	case info.RunID != submitted.RunID:
		return fmt.Errorf("%s was submitted again, which ended the run that was waited for", name)
	case *info.ExitCode == exitUsage:
		fmt.Fprintln(stderr, info.Error)
	case info.Error != "":
		fmt.Fprintln(stderr, "weir:", info.Error)
	default:
		for _, warning := range info.Warnings {
			fmt.Fprintln(stderr, "Warning:", printable(warning))
		}
		printSummary(stderr, info.Status, time.Since(began))
		if info.Run.Dead > 0 {
			pointToLetters(stderr, name)
		}
	}
	return exitCode(*info.ExitCode)
}

// follow copies a run's output, and returns the job's status once the run has ended or been replaced.
func follow(ctx context.Context, client *web.Client, run control.JobInfo, stdout, notices io.Writer) (info control.JobInfo, err error) {
	passing, output := []error{web.ErrUnavailable, web.ErrNoAnswer}, &resumingOutput{w: stdout}
	err = persist(ctx, notices, passing, func() error {
		output.reached = 0
		err := client.FollowOutput(ctx, run.Name, run.RunID, output.take)
		if err == nil && output.reached < output.shown {
			return errOutputGone
		}
		return err
	})
	for err == nil {
		err = persist(ctx, notices, passing, func() (err error) {
			info, err = client.Job(ctx, run.Name)
			hasEnded := info.RunID == run.RunID && info.ExitCode != nil
			if info.Stale != nil && info.Stale.OutOfTouch && !hasEnded {
				return fmt.Errorf("%w: %s", web.ErrUnavailable, info.Stale.Cause)
			}
			return err
		})
		if err != nil || info.ExitCode != nil || info.RunID != run.RunID {
			break
		}
		wait.For(ctx, retryPause)
		err = ctx.Err()
	}
	return info, err
}

// persist tries again for as long as the errors are passing ones, and one outage does not outlast its patience.
func persist(ctx context.Context, notices io.Writer, passing []error, attempt func() error) error {
	var outage time.Time
	for {
		began := time.Now()
		err := attempt()
		if ctx.Err() != nil || !isAny(err, passing...) {
			return err
		}
		// An attempt that lasted this long was following output, so its failure is a new outage.
		if outage.IsZero() || time.Since(began) > patience/2 {
			outage = time.Now()
			fmt.Fprintf(notices, "Trying again for up to a minute: %v\n", err)
		}
		if time.Since(outage) > patience || !wait.For(ctx, retryPause) {
			return err
		}
	}
}

var errOutputGone = errors.New("the node no longer keeps the output that is needed to go on without a gap")

// resumingOutput passes on each write once, of an output that is read from its start again after each interruption.
type resumingOutput struct {
	w io.Writer
	// reached is the position that this reading has got to, and shown the last that was passed on.
	reached, shown uint64
}

func (r *resumingOutput) take(output control.Output) error {
	r.reached = output.Position
	if output.Position <= r.shown {
		return nil
	}
	if r.shown != 0 && output.Previous != r.shown {
		return errOutputGone
	}
	r.shown = output.Position
	_, err := r.w.Write(output.Text)
	return err
}
