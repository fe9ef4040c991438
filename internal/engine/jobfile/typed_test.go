package jobfile

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

func wantProblem(t *testing.T, source, want string) {
	t.Helper()
	if _, err := parse(source); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%q gives %v, want %q", source, err, want)
	}
}

func TestLookalikeCharactersAreNamed(t *testing.T) {
	for source, want := range map[string]string{
		"steps:\n\u00a0 - source: in\n\u00a0 - show\n":        "U+00A0",
		"batch:\u00a05s\nsteps:\n  - source: in\n":            "job.yaml:1: this is not valid YAML, perhaps because of '\\u00a0'",
		"steps：\n  - source: in\n":                            `(U+FF1A); type ":"`,
		"steps:\n  - source: in\n  – show\n":                  "job.yaml:3: this is not valid YAML, perhaps because of '–'",
		"steps:\n  - source: “in”\n":                          "curly quotes",
		"steps:\n  - source: in\n  - tally: {by: [‘a’, b]}\n": "curly quotes",
	} {
		wantProblem(t, source, want)
	}
	equal(t, second[tally](t, "tally: {as: '“a”'}").As, "“a”")
}

func TestBackslashesInDoubleQuotesNeverChangeAPath(t *testing.T) {
	for _, path := range []string{`C:\new`, `D:\Logs`, `C:\Program Files`, `\\nas\reports`} {
		wantProblem(t, `steps: [source: "`+path+`"]`, "in single quotes")
	}
	wantProblem(t, `steps: [source: "C:\logs"]`, `write source: 'C:\logs'`)
}

func TestWindowsPathsAreRefusedElsewhere(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("they are valid here")
	}
	for _, path := range []string{`C:\out`, `C:/out`, `\\nas\data`, `out\daily`, `..\*`, `logs\*.log`} {
		wantProblem(t, "steps:\n- source: "+path, "is a path for Windows")
	}
	for _, path := range []string{`a\[1\].log`, `a:b`, `file:///a%5Cb`} {
		mustParse(t, "steps:\n- source: "+path)
	}
}

func TestPathsOnWindows(t *testing.T) {
	for _, c := range []struct{ path, dir, want string }{
		{`C:\logs\*.log`, `D:\jobs`, `C:\logs\*.log`}, {`c:/logs`, `D:\jobs`, `c:/logs`}, {`\\nas\c$\in`, `D:\jobs`, `\\nas\c$\in`},
		{`\logs`, `D:\jobs`, `D:\logs`}, {`/logs`, `\\nas\data\jobs`, `\\nas\data/logs`},
		{`\\?\C:\logs`, `D:\jobs`, `C:\logs`}, {`\\?\UNC\nas\data\in`, `D:\jobs`, `\\nas\data\in`},
		{`logs\today`, `D:\jobs`, ``}, {`~\logs`, `D:\jobs`, ``},
		{`C:logs`, `D:\jobs`, `depends on the working folder of drive C:; write C:\logs`},
		{`\\nas`, `D:\jobs`, `names a server and no share; write \\server\share`},
	} {
		got, err := absoluteOnWindows(c.path, c.dir)
		if err != nil {
			got = fmt.Sprint(err)
		}
		equal(t, got, c.want)
	}
}
