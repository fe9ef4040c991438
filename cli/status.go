package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/plugin/spi"
)

func printStatus(w io.Writer, status status.Status) error {
	state := "is " + status.State
	if isOutOfTouch(status) {
		state = "was " + status.State + " when last seen"
	}
	fmt.Fprintf(w, "%s %s.", status.Name, state)
	if len(status.Steps) > 0 {
		fmt.Fprintf(w, " Batches: %d. Dead letters: %d.", status.Batch, status.DeadLetters)
	}
	fmt.Fprintln(w)
	for _, line := range statusLines(status) {
		fmt.Fprintln(w, printable(line))
	}
	if len(status.Steps) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nSTEP\tIN\tFILTERED\tDEAD\tOUT\tNOTE")
	for _, step := range status.Steps {
		note := printable(stepNote(status, step))
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%s\n", printable(step.Step), step.In, step.Filtered, step.Dead, step.Out, note)
	}
	return table.Flush()
}

func isOutOfTouch(status status.Status) bool { return status.Stale != nil && status.Stale.OutOfTouch }

// statusLines returns what stands above the table of steps.
func statusLines(status status.Status) []string {
	lines := slices.Collect(strings.Lines(status.Error))
	if status.Paused != "" && !isOutOfTouch(status) {
		lines = append(lines, "Reading is paused: "+status.Paused+".")
	}
	if status.Stale != nil {
		lines = append(lines, fmt.Sprintf("Not current (%s): %s.", ageOf(status.Stale), status.Stale.Cause))
	}
	for _, storage := range status.Storage {
		if note := healthNote(storage.Health); note != "" {
			lines = append(lines, fmt.Sprintf("Storage (%s) is %s", storage.What, note))
		}
	}
	return append(lines, status.Warnings...)
}

func ageOf(stale *status.Stale) string {
	if stale.AsOf.IsZero() {
		return "no figures"
	}
	return fmt.Sprintf("figures %s old", time.Duration(stale.Age*float64(time.Second)).Round(time.Second))
}

// jobNote returns the gravest thing that is wrong with a job, for a table of jobs.
func jobNote(status status.Status) string {
	note, _, _ := strings.Cut(cmp.Or(status.Error, status.Paused, outageNote(status)), "\n")
	if status.Stale != nil {
		return cmp.Or(note, status.Stale.Cause) + " (" + ageOf(status.Stale) + ")"
	}
	if note == "" && status.Bottleneck != "" {
		return status.Bottleneck + " is the bottleneck"
	}
	if note == "" && len(status.Warnings) > 0 {
		return status.Warnings[0]
	}
	return note
}

// outageNote describes the first thing that a running job depends on and that is failing, if there is one.
func outageNote(status status.Status) string {
	if status.State != "running" {
		return ""
	}
	for _, storage := range status.Storage {
		if !storage.DownSince.IsZero() {
			return storage.What + " is " + healthNote(storage.Health)
		}
	}
	for _, step := range status.Steps {
		if !step.DownSince.IsZero() || step.Blocking {
			return step.Step + " is " + healthNote(step.Health)
		}
	}
	return ""
}

func healthNote(health status.Health) string {
	switch {
	case !health.DownSince.IsZero():
		return fmt.Sprintf("down for %s: %s", max(0, time.Since(health.DownSince).Round(time.Second)), health.LastError)
	case health.Blocking:
		return "slow to answer, and records wait for it"
	case health.Outages > 0:
		return fmt.Sprintf("up; outages: %d; the last: %s", health.Outages, health.LastError)
	}
	return ""
}

func stepNote(status status.Status, step status.StepStatus) string {
	isAtWork := status.State == "running" && !status.Waiting && !isOutOfTouch(status)
	switch {
	case step.Outages > 0 && !isAtWork:
		return fmt.Sprintf("outages: %d; the last: %s", step.Outages, step.LastError)
	case step.Step == status.Bottleneck && step.Rate != nil:
		return bottleneckNote(step)
	case healthNote(step.Health) != "":
		return healthNote(step.Health)
	case step.Backlog > 0:
		return humanize.IBytes(uint64(step.Backlog)) + " not yet durable"
	case step.Keys > 0:
		return humanize.Comma(step.Keys) + " entries"
	case !step.Watermark.IsZero():
		return "watermark " + step.Watermark.Format(time.RFC3339)
	}
	return ""
}

func bottleneckNote(step status.StepStatus) string {
	note := fmt.Sprintf("the bottleneck: %.0f%% busy", 100*step.Rate.Pressure)
	if step.Kind == spi.KindSink && step.Rate.In != nil && step.Rate.Out != nil {
		note += fmt.Sprintf(", takes %.1f of %.1f rows a second", *step.Rate.Out, *step.Rate.In)
	}
	return note
}
