package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/internal/engine/status"
)

// printSummary says what a run has done, once it has ended.
func printSummary(w io.Writer, status status.Status, took time.Duration) {
	run := status.Run
	if lines, inJSON := w.(*loggedLines); inJSON {
		lines.log.Info(status.State, "job", status.Name, "seconds", took.Round(time.Millisecond).Seconds(),
			"read", run.Read, "written", run.Written, "dead_letters", run.Dead)
		return
	}
	fmt.Fprintf(w, "%s %s after %s: read %s, wrote %s, %s\n", status.Name, status.State, took.Round(time.Millisecond),
		count(run.Read, "record"), count(run.Written, "row"), count(run.Dead, "dead letter"))
	if run.Dead == 0 {
		return
	}
	for _, letter := range run.FirstDead {
		fmt.Fprintf(w, "  %s\n", printable(letter))
	}
}

func count(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(n), noun, "")
}

func pointToLetters(w io.Writer, job string) {
	fmt.Fprintf(w, "`weir dead %s` prints all the dead letters.\n", job)
}

// printable puts text on one line, and keeps users' text from acting on a terminal.
func printable(text string) string {
	var shown strings.Builder
	for i, line := range strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if i > 0 {
			shown.WriteByte(' ')
			line = strings.TrimLeft(line, " \t")
		}
		for _, r := range line {
			switch {
			case r == '\t':
				shown.WriteByte(' ')
			case unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
				shown.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
			default:
				shown.WriteRune(r)
			}
		}
	}
	return shown.String()
}
