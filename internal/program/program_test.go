//go:build unix

package program_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/internal/program"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/plugin/plugintest"
	"github.com/weir/weir/plugin/spi"
)

// unruly counts records, and misbehaves as they say.
type unruly struct {
	Needs string `weir:"needs" doc:"A file without which it cannot start."`
}

var realStdout = os.Stdout

func (u *unruly) Open(context.Context) error {
	if _, err := os.Stat(u.Needs); u.Needs != "" && err != nil {
		os.Exit(4)
	}
	return nil
}

func (u *unruly) Receive(a *plugin.Actor[int], r plugin.Record) error {
	switch a.State++; r.Text("do") {
	case "exit":
		fmt.Println("goodbye")
		os.Exit(3)
	case "panic":
		panic("told to")
	case "hang":
		time.Sleep(time.Hour)
	case "garble":
		_ = protocol.WriteFrame(realStdout, []byte("d?!"))
	case "kill":
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	case "break":
		_ = os.Remove(u.Needs)
		os.Exit(3)
	case "stray":
		fmt.Fprintln(realStdout, "hello")
	case "flood":
		lines := bytes.Repeat([]byte("nine byte\n"), 50_000)
		for range 100 {
			_, _ = os.Stderr.Write(lines)
		}
		_, _ = os.Stderr.Write(make([]byte, 50_000_000))
	case "token":
		return errors.New("token: " + os.Getenv("WEIR_TOKEN"))
	}
	a.Emit(plugin.Field("n", a.State))
	return nil
}

const servingVariable = "TEST_AS_PLUGIN"

func TestMain(m *testing.M) {
	if os.Getenv(servingVariable) != "" {
		plugin.RegisterActor[unruly, int]("unruly", "")
		plugin.Serve()
	}
	plugin.RegisterActor[unruly, int]("unruly_within", "")
	self, _ := os.Executable()
	dir, err := os.MkdirTemp("", "plugins")
	err = errors.Join(err, os.Symlink(self, filepath.Join(dir, "unruly")), os.Setenv(servingVariable, "1"), os.Setenv("GORACE", "atexit_sleep_ms=0"))
	if err = errors.Join(err, plugintest.LoadPrograms(dir)); err != nil {
		log.Fatal(err)
	}
	m.Run()
	_ = os.RemoveAll(dir)
}

// among hides an order among 200 good records.
func among(order string) []string {
	good := slices.Repeat([]string{`{"do":"count"}`}, 100)
	return slices.Concat(good, []string{fmt.Sprintf(`{"do":%q}`, order)}, good)
}

func want(t *testing.T, got []string, want ...string) {
	if t.Helper(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestARecordThatCrashesAPluginIsTheOnlyDeadLetter(t *testing.T) {
	for _, c := range [][3]string{
		{"unruly", "exit", "(exit status 3) after printing: goodbye"},
		{"unruly", "panic", "panic: told to"},
		{"unruly", "garble", "the plugin failed"},
		{"unruly: {call_timeout: 500ms}", "hang", "did not answer within 500ms"},
		{"unruly_within: {call_timeout: 500ms}", "hang", "did not answer within 500ms"},
	} {
		t.Run(c[0]+" "+c[1], func(t *testing.T) {
			t.Parallel()
			rig := plugintest.New(t, c[0])
			rig.Send(among(c[1])...)
			want(t, rig.Rows(), `{"n":200}`)
			if dead := rig.Dead(); len(dead) != 1 || !strings.Contains(dead[0].Record, c[1]) || !strings.Contains(dead[0].Reason, c[2]) {
				t.Error(dead)
			}
		})
	}
}

func TestAPluginThatIsKilledOrCannotStartBlamesNoRecord(t *testing.T) {
	for order, cause := range map[string]string{"kill": "ended from outside", "break": "cannot start"} {
		needs := filepath.Join(t.TempDir(), "needed")
		if err := os.WriteFile(needs, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		rig := plugintest.New(t, "unruly: {needs: '"+needs+"'}")
		if err := rig.TrySend(among(order)...); !strings.Contains(fmt.Sprint(err), cause) || len(rig.Dead()) > 0 {
			t.Errorf("%s: %v", order, err)
		}
	}
}

type transcript struct {
	sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(b []byte) (int, error) {
	t.Lock()
	defer t.Unlock()
	return t.text.Write(b)
}

func TestWhatAPluginPrintsIsLoggedWithinBounds(t *testing.T) {
	var logged transcript
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	rig := plugintest.New(t, "unruly")
	rig.Send(among("stray")...)
	rig.Send(among("flood")...)
	rig.Restart()
	want(t, rig.Rows(), `{"n":402}`)
	text := logged.text.String()
	for _, part := range []string{"print to standard error program=unruly text=hello", `text="nine byte"`, "dropped_lines="} {
		if !strings.Contains(text, part) || len(text) > 200_000 {
			t.Fatalf("want %q in %d bytes of log: %.1000s", part, len(text), text)
		}
	}
}

func TestAChildDoesNotGetTheToken(t *testing.T) {
	t.Setenv("WEIR_TOKEN", "secret")
	rig := plugintest.New(t, "unruly")
	rig.Send(`{"do":"token"}`)
	want(t, []string{rig.Dead()[0].Reason}, "token: ")
}

func TestAProgramThatIsNoPluginIsLeftOutWithItsCause(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "broken"), []byte("#!/bin/sh\necho no such library >&2\nexit 1\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "forgotten.py"), []byte("#!/usr/bin/env python3\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	var logged strings.Builder
	_, err := program.NewFolder(dir, spi.NewRegistry(), slog.New(slog.NewTextHandler(&logged, nil))).Load(t.Context())
	if err != nil || !strings.Contains(logged.String(), "no such library") || !strings.Contains(logged.String(), "not executable") {
		t.Error(err, logged.String())
	}
}

var loadPython = sync.OnceValue(func() error { return plugintest.LoadPrograms("testdata") })

func python(t *testing.T, step string) *plugintest.Rig {
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("python3 is not installed")
	}
	helper, _ := filepath.Abs("../../examples/plugins/python/plugins")
	t.Setenv("PYTHONPATH", helper)
	t.Setenv("PYTHONDONTWRITEBYTECODE", "1")
	if err := loadPython(); err != nil {
		t.Fatal(err)
	}
	return plugintest.New(t, step)
}

func TestPythonPassesEveryValueOnUnchanged(t *testing.T) {
	rig := python(t, "echo")
	records := []string{
		`{"a":-9223372036854775808,"b":250.00,"c":-0.5,"d":123456789012345678901234567890,"e":0.1234567890123}`,
		`{"text":"水\n","list":[true,false,null,{"deep":[]}]}`,
	}
	rig.Send(records[0], `{"fail":1}`, records[1])
	want(t, rig.Records(), records...)
	want(t, []string{fmt.Sprint(rig.Dead())}, `[{{"fail":1} ValueError: told to}]`)
}

func TestPythonActorsHaveStateTicksAndTimers(t *testing.T) {
	rig := python(t, "seen: {by: k, quiet: 10s}")
	rig.Send(`{"k":"a"}`, `{"k":"b"}`)
	rig.Advance(6 * time.Second)
	rig.Restart()
	rig.Send(`{"k":"a"}`)
	want(t, rig.Rows(), `{"k":"a","n":2}`, `{"k":"b","n":1}`)
	rig.Advance(6 * time.Second)
	want(t, rig.Rows(), `{"k":"a","n":2}`)
}

func TestPythonStateComesBackAsItWasLeft(t *testing.T) {
	rig := python(t, "till")
	rig.Send(`{"price":0.10}`)
	rig.Restart()
	rig.Send(`{"price":0.20}`, `{"price":9.00,"odd":true}`)
	want(t, rig.Rows(), `{"state":"(Decimal('0.30'), inf, Counter({1: 2}))"}`)
	if dead := rig.Dead(); len(dead) != 1 || !strings.Contains(dead[0].Reason, "cannot save <class '__main__.Till'>") {
		t.Error(dead)
	}
}

func TestPythonReceiversGoOnFromTheirPosition(t *testing.T) {
	rig := python(t, "naturals")
	rig.Read(1)
	rig.Restart()
	rig.Read(10)
	want(t, append(rig.Records(), fmt.Sprint(rig.Dead())), `{"n":1}`, `{"n":3}`, "[{ two}]")
}

func TestPythonSinksTellABadRecordFromAnOutage(t *testing.T) {
	rig := python(t, "picky")
	rig.Send(`{"n":1}`, `{"n":-1}`)
	if err := rig.TrySend(`{"other":1}`); err == nil || len(rig.Dead()) != 1 {
		t.Error(err)
	}
}
