package cli

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	_ "github.com/weir/weir/all"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/server/node"
	"github.com/weir/weir/internal/server/web"
)

const testToken = "a-token-for-the-tests"

// flakyNode has one job. Each stream that is asked of it is the next of its answers, and all but the last fail.
type flakyNode struct {
	control.Service
	answers   chan string
	submitted chan control.Submission
	ended     control.JobInfo
}

func (n *flakyNode) Submit(_ context.Context, s control.Submission) (control.JobInfo, error) {
	n.submitted <- s
	return control.JobInfo{Status: status.Status{Name: "words"}, RunID: "first"}, nil
}

func (n *flakyNode) Job(context.Context, string) (control.JobInfo, error) { return n.ended, nil }

// FollowOutput gives a write for each digit of the answer, which is the write's position and its text.
func (n *flakyNode) FollowOutput(_ context.Context, _, _ string, take func(control.Output) error) error {
	var previous uint64
	for _, digit := range <-n.answers {
		output := control.Output{Position: uint64(digit - '0'), Previous: previous, Text: []byte(string(digit) + "\n")}
		if err := take(output); err != nil {
			return err
		}
		previous = output.Position
	}
	if len(n.answers) == 0 {
		return nil
	}
	return errors.New("no leader")
}

func (n *flakyNode) WriteBackup(_ context.Context, w io.Writer, _ string) error {
	if _, err := io.WriteString(w, <-n.answers); err != nil || len(n.answers) == 0 {
		return err
	}
	return errors.New("no leader")
}

// startFlakyNode moves the test to a new working folder, which holds the node's data folder and words.yaml.
func startFlakyNode(t *testing.T, answers ...string) *flakyNode {
	t.Helper()
	n := &flakyNode{answers: make(chan string, len(answers)), submitted: make(chan control.Submission, 1)}
	n.ended = control.JobInfo{Status: status.Status{Name: "words", State: "finished", Run: status.RunStatus{Dead: 1}}, RunID: "first", ExitCode: new(3)}
	for _, answer := range answers {
		n.answers <- answer
	}
	close(n.answers)
	server := httptest.NewServer(web.API(n, testToken, slog.New(slog.DiscardHandler)))
	t.Cleanup(server.Close)
	t.Chdir(t.TempDir())
	t.Setenv(tokenVariable, "")
	write(t, ".weir/address", server.URL)
	write(t, ".weir/token", testToken+"\n")
	write(t, "words.yaml", "steps: [stdin, print]")
	return n
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
}

func execute(command *cobra.Command, args ...string) (stdout string, err error) {
	var out bytes.Buffer
	command.SilenceUsage = true
	command.SetOut(&out)
	command.SetErr(io.Discard)
	command.SetArgs(args)
	err = command.Execute()
	return out.String(), err
}

func TestWaitingShowsEachWriteOnceAcrossOutages(t *testing.T) {
	// The last reading starts later than the first, as that of a job without end does.
	startFlakyNode(t, "12", "", "124", "1", "2457")
	if out, err := execute(submitCommand(), "--wait", "words.yaml"); out != "1\n2\n4\n5\n7\n" || !errors.Is(err, exitCode(3)) {
		t.Errorf("got %q and %v", out, err)
	}
}

func TestWaitingFailsRatherThanLeaveAGap(t *testing.T) {
	for _, kept := range []string{"67", ""} {
		startFlakyNode(t, "1", kept)
		if out, err := execute(submitCommand(), "--wait", "words.yaml"); out != "1\n" || !errors.Is(err, errOutputGone) {
			t.Errorf("got %q and %v", out, err)
		}
	}
}

func TestWaitingDoesNotTakeALaterRunForItsOwn(t *testing.T) {
	startFlakyNode(t, "").ended.RunID = "second"
	if _, err := execute(submitCommand(), "--wait", "words.yaml"); err == nil || !strings.Contains(err.Error(), "submitted again") {
		t.Errorf("got %v", err)
	}
}

func TestSubmitSendsOnlyTheVariablesThatTheJobUses(t *testing.T) {
	n := startFlakyNode(t)
	for _, name := range []string{"USED", "UNUSED", "HOME"} {
		t.Setenv(name, "set")
	}
	for step, want := range map[string]map[string]string{
		"files":          {"USED": "set"},
		"only_on_a_node": {"USED": "set", "HOME": "set"},
	} {
		write(t, "jobs/a.yaml", "# $UNUSED\nsteps:\n  - "+step+": $USED/$$UNUSED/${NEVER_SET:-x}\n  - print\n")
		if _, err := execute(submitCommand(), "--drain", "jobs/a.yaml"); err != nil {
			t.Fatal(err)
		}
		dir, _ := filepath.Abs("jobs")
		if s := <-n.submitted; !maps.Equal(s.Variables, want) || s.File != "jobs/a.yaml" || s.Dir != dir || s.Mode != "drain" {
			t.Errorf("%s: sent %+v", step, s)
		}
	}
}

func TestBackupReplacesAFileOnlyWhenWhole(t *testing.T) {
	startFlakyNode(t, "half", "whole")
	write(t, "out/backup", "old")
	for _, want := range []string{"old", "whole"} {
		_, err := execute(backupCommand(), "words", "out/backup")
		files, _ := os.ReadDir("out")
		if got, _ := os.ReadFile("out/backup"); string(got) != want || len(files) != 1 || (err == nil) != (want == "whole") {
			t.Errorf("got %q in %v, and %v; want %q", got, files, err, want)
		}
	}
	if info, err := os.Stat("out/backup"); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestFoldersTokenIsNotForTheDefaultAddress(t *testing.T) {
	startFlakyNode(t)
	if err := os.Remove(".weir/address"); err != nil {
		t.Fatal(err)
	}
	if client, err := new(clientFlags).connect(); client != nil || !strings.Contains(err.Error(), "no node runs") {
		t.Errorf("got %v", err)
	}
}

func TestDefaultAddressDoesNotStandInForANamedFolder(t *testing.T) {
	t.Setenv(tokenVariable, testToken)
	if client, err := (&clientFlags{data: t.TempDir()}).connect(); client != nil || !strings.Contains(err.Error(), "no node runs") {
		t.Errorf("got %v", err)
	}
}

func TestNodeOfAClusterMustBeGivenALongToken(t *testing.T) {
	startFlakyNode(t) // for a data folder with a token, which does not count
	for _, options := range []node.Options{{Listen: "a"}, {Peers: []string{"a"}}, {NATS: "a"}} {
		for token, refused := range map[string]bool{"": true, "fifteen-letters": true, "sixteen--letters": false} {
			t.Setenv(tokenVariable, token)
			options.Dir = defaultData
			err := (&nodeFlags{options: options}).chooseToken()
			if errors.As(err, new(misuse)) != refused || !refused && os.Getenv(tokenVariable) != "" {
				t.Errorf("%+v with %q: got %v, or the token is left to be inherited", options, token, err)
			}
		}
	}
}
