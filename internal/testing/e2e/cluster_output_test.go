//go:build unix

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
)

func TestWaitShowsEachRowOnceWhenTheNodeDiesInAWrite(t *testing.T) {
	testserver.Long(t, "floods a node")
	t.Parallel()
	const rows = 6000
	// Quotes double in size when they are written, so a delivery takes several messages.
	padding := strings.Repeat(`"`, 2000)
	for name, test := range map[string]struct {
		sink string
		want []string
	}{
		"json":  {"stdout", numbered(`{"line":"%d`+strings.Repeat(`\"`, len(padding))+`"}`, 1, rows)},
		"csv":   {"stdout: csv", append([]string{"line"}, numbered(`"%d`+padding+padding+`"`, 1, rows)...)},
		"print": {"print: 1000000", numbered("%d"+padding, 1, rows)},
	} {
		t.Run(name, func(t *testing.T) {
			if name != "csv" {
				testserver.Long(t, "sends as much through a node as the case of csv")
			}
			t.Parallel()
			f := newFleet(t, "steps:\n  - files: in\n  - "+test.sink)
			f.write("in/1", asFile(numbered("%d"+padding, 1, rows)))
			m := f.startOne()
			p := m.weir("submit", "job.yaml", "--once", "--wait")
			p.awaitOutput("1")
			m.crash()
			m.start()
			got := slices.DeleteFunc(lines(p.output()), func(line string) bool {
				return name == "print" && (line == "" || line[0] == '-' || strings.HasPrefix(line, "Time: "))
			})
			if !slices.Equal(got, test.want) {
				t.Errorf("got %d lines, want the input's %d in order", len(got), len(test.want))
			}
		})
	}
}

func TestWaitGoesOnUnderOneHeaderWhenTheNodeDies(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "")
	m := f.startOne()
	wide := func(text string) string { return strings.Join(strings.Split(text, ""), "\x00") + "\x00" }
	tests := []struct{ sink, before, after string }{
		{"csv", "a,b\n1,2\n", "3,4\n"},
		{"{format: tsv, header: false}", "1\t2\n", "3\t4\n"},
		{"excel", "\uFEFFa,b\r\n1,2\r\n", "3,4\r\n"},
		{"{format: csv, encoding: utf-16le}", "\xff\xfe" + wide("a,b\n1,2\n"), wide("3,4\n")},
	}
	f.write("in/1", `{"a":1,"b":2}`+"\n")
	var waiting []*process
	for i, test := range tests {
		file := fmt.Sprintf("job%d.yaml", i)
		f.write(file, "batch: 100ms\nsteps:\n  - files: {path: in, format: json}\n  - stdout: "+test.sink)
		waiting = append(waiting, m.weir("submit", file, "--wait"))
		waiting[i].awaitOutput(test.before)
	}
	m.crash()
	f.write("in/2", `{"b":4,"a":3}`+"\n")
	m.start()
	for i, test := range tests {
		waiting[i].awaitOutput("4")
		m.weir("stop", fmt.Sprint("job", i)).exits(0)
		if got := waiting[i].output(); got != test.before+test.after {
			t.Errorf("%s: got %q, want %q", test.sink, got, test.before+test.after)
		}
	}

	// Another run has an output of its own.
	f.write("in/3", `{"c":5}`+"\n")
	if got := m.weir("submit", "job0.yaml", "--drain", "--wait").output(); got != "c\n5\n" {
		t.Errorf("the next run gave %q", got)
	}
}
