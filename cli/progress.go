package cli

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/plugin/spi"
)

// progressLine is the last line of a terminal, which makes way for all else that is written there.
type progressLine struct {
	terminal io.Writer
	width    func() int

	mu sync.Mutex
	// shown is the length of the line, and midLine says that other output has left the cursor inside one.
	shown   int
	midLine bool
}

// newProgressLine routes a command's output around a progress line. It returns nil where there should be none.
func (f *runFlags) newProgressLine(command *cobra.Command, plan *job.Plan) *progressLine {
	stderr, stdout := command.ErrOrStderr(), command.OutOrStdout()
	prints := slices.ContainsFunc(plan.Sinks, func(s *job.Sink) bool { return s.Reach == spi.Console })
	typed := isTerminal(command.InOrStdin()) && slices.ContainsFunc(plan.Receivers, func(r *job.Receiver) bool { return r.Name == "stdin" })
	// Whatever reads the pipe most likely writes to this terminal, at moments that cannot be known here.
	if !f.once && !f.drain || f.quiet || !isTerminal(stderr) || os.Getenv("TERM") == "dumb" || typed || prints && isPipe(stdout) {
		return nil
	}
	p := &progressLine{terminal: stderr, width: func() int {
		if width, _, err := term.GetSize(int(stderr.(*os.File).Fd())); err == nil && width > 0 {
			return width
		}
		return 80
	}}
	if command.SetErr(aboveProgress{p, stderr}); isTerminal(stdout) {
		command.SetOut(aboveProgress{p, stdout})
	}
	return p
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func isPipe(stream any) bool {
	file, ok := stream.(*os.File)
	if !ok {
		return true
	}
	info, err := file.Stat()
	return err != nil || info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0
}

// follow shows a job's progress until wait returns, and leaves no trace. A short run shows none.
func (p *progressLine) follow(status func() status.Status, wait func() error) error {
	if p == nil {
		return wait()
	}
	const delay, every = 500 * time.Millisecond, 200 * time.Millisecond
	done := make(chan error, 1)
	go func() { done <- wait() }()
	defer p.show("")
	began, m := time.Now(), meter{samples: []sample{{}}}
	for pause := delay; ; pause = every {
		select {
		case err := <-done:
			return err
		case <-time.After(pause):
			p.show(m.describe(status(), time.Since(began), p.width()))
		}
	}
}

func (p *progressLine) show(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.draw(text)
}

// draw uses no escape codes, which not every console knows. It keeps off the last column, where some terminals wrap.
func (p *progressLine) draw(text string) {
	if p.midLine || text == "" && p.shown == 0 {
		return
	}
	room := p.width() - 1
	line := []rune(text)
	line = line[:min(len(line), room)]
	fmt.Fprintf(p.terminal, "\r%-*s\r", min(p.shown, room), string(line))
	p.shown = len(line)
}

type aboveProgress struct {
	*progressLine
	to io.Writer
}

func (w aboveProgress) Write(b []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.draw(""); len(b) > 0 {
		w.midLine = b[len(b)-1] != '\n'
	}
	return w.to.Write(b)
}

// meter works out a run's pace over its last few seconds.
type meter struct{ samples []sample }

type sample struct {
	at   time.Duration
	flow status.Flow
}

// describe returns the progress line, whose bar takes what room the words leave.
func (m *meter) describe(s status.Status, elapsed time.Duration, width int) string {
	var now status.Flow
	var waiting int64
	for _, step := range s.Steps {
		if !step.DownSince.IsZero() {
			return fmt.Sprintf("%s is down, and is being tried again  %s", printable(step.Step), elapsed.Round(time.Second))
		}
		now.ReadBytes, now.UnreadBytes, now.Unread = now.ReadBytes+step.ReadBytes, now.UnreadBytes+step.UnreadBytes, now.Unread+step.Unread
		waiting += step.Waiting
	}
	for len(m.samples) > 1 && elapsed-m.samples[1].at >= 5*time.Second {
		m.samples = m.samples[1:]
	}
	m.samples = append(m.samples, sample{elapsed, now})
	then := m.samples[0]
	span := (elapsed - then.at).Seconds()
	rate := float64(now.ReadBytes-then.flow.ReadBytes) / span

	// A queue counts what is unread in records, whose size follows from those that have gone from it.
	unread := float64(now.UnreadBytes)
	if most := slices.MaxFunc(m.samples, func(a, b sample) int { return int(a.flow.Unread - b.flow.Unread) }).flow; unread == 0 && most.Unread > now.Unread {
		unread = float64(now.Unread) * float64(now.ReadBytes-most.ReadBytes) / float64(most.Unread-now.Unread)
	}
	words := fmt.Sprintf("%s read  %s/s", humanize.IBytes(uint64(now.ReadBytes)), humanize.IBytes(uint64(rate)))
	switch {
	case unread == 0 && waiting > 0:
		return fmt.Sprintf("%s read  %s to write  %s", humanize.IBytes(uint64(now.ReadBytes)), count(waiting, "row"), elapsed.Round(time.Second))
	case unread == 0:
		return fmt.Sprintf("%s  %s", words, elapsed.Round(time.Second))
	case rate > 0:
		left := time.Duration(min(unread/rate+1, 1e9)) * time.Second
		words += fmt.Sprintf("  %s left", left)
	}
	share := float64(now.ReadBytes) / (float64(now.ReadBytes) + unread)
	// The words have a fixed room, so that the bar does not jump with their length.
	cells := min(30, width-52)
	if cells < 5 {
		return fmt.Sprintf("%3d%% %s", int(100*share), words)
	}
	return fmt.Sprintf("%3d%% [%-*s] %s", int(100*share), cells, strings.Repeat("=", int(share*float64(cells))), words)
}
