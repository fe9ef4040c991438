package sinks_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	suite "github.com/weir/weir/internal/testing/conformance/sinks"
	_ "github.com/weir/weir/sinks"
)

// screen is a standard output that can fail for a while.
type screen struct {
	mu   sync.Mutex
	text []byte
	down bool
}

func (s *screen) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down {
		return 0, errors.New("no space left on device")
	}
	s.text = append(s.text, data...)
	return len(data), nil
}

func (s *screen) set(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = down
}

func (s *screen) Down() { s.set(true) }
func (s *screen) Up()   { s.set(false) }

func (s *screen) shown() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return bytes.Clone(s.text)
}

func TestStdoutKeepsItsPromise(t *testing.T) {
	suite.Run(t, suite.Target{Step: "stdout", New: func(testing.TB, suite.Shape) suite.Destination {
		out := &screen{}
		return suite.Destination{Stdout: out, Faults: out, Read: func() ([]suite.Row, error) { return suite.JSONRows(out.shown()) }}
	}})
}

func TestPrintKeepsItsPromise(t *testing.T) {
	// Rows are grouped by window, so their order is not that of the job.
	suite.Run(t, suite.Target{Step: "print", Lacks: suite.Order, New: func(_ testing.TB, shape suite.Shape) suite.Destination {
		out := &screen{}
		return suite.Destination{
			Options: map[string]any{"limit": 10_000}, Stdout: out, Faults: out,
			Read: func() ([]suite.Row, error) { return readPrinted(string(out.shown()), shape.Fields), nil },
		}
	}})
}

func readPrinted(text string, fields []string) (rows []suite.Row) {
	unescape := strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\t`, "\t")
	for line := range strings.SplitSeq(text, "\n") {
		if line == "" || strings.HasPrefix(line, "--") || strings.HasPrefix(line, "Time: ") {
			continue
		}
		row := suite.Row{}
		line, removed := strings.CutPrefix(line, "-")
		if removed {
			row[suite.Deleted] = "true"
		}
		for i, value := range strings.Split(strings.Trim(line, "()"), ",") {
			if value != "null" {
				row[fields[i]] = unescape.Replace(value)
			}
		}
		rows = append(rows, row)
	}
	return rows
}

// mount is a link to a folder, which during an outage leads nowhere.
type mount struct {
	t            testing.TB
	path, folder string
}

func (m mount) Down() { m.pointAt(m.path) }
func (m mount) Up()   { m.pointAt(m.folder) }

func (m mount) pointAt(target string) {
	if err := errors.Join(os.Symlink(target, m.path+".new"), os.Rename(m.path+".new", m.path)); err != nil {
		m.t.Fatal(err)
	}
}

func (m mount) read() ([]suite.Row, error) {
	names, err := filepath.Glob(filepath.Join(m.path, "part-*"))
	var all []byte
	for _, name := range names {
		data, readErr := os.ReadFile(name)
		all, err = append(all, data...), errors.Join(err, readErr)
	}
	rows, parseErr := suite.JSONRows(all)
	return rows, errors.Join(err, parseErr)
}

func TestLocalFilesKeepTheirPromise(t *testing.T) {
	for _, roll := range []string{"0s", "1h"} {
		t.Run("roll "+roll, func(t *testing.T) {
			// GBK has no such character.
			suite.Run(t, suite.Target{Step: "files", Unfit: `{"n":0,"word":"😭"}`, New: func(t testing.TB, shape suite.Shape) suite.Destination {
				folder := mount{t, filepath.Join(t.TempDir(), "out"), t.TempDir()}
				folder.Up()
				options := map[string]any{"path": folder.path, "roll": roll}
				if shape.Refuses {
					options["encoding"] = "gbk"
				}
				return suite.Destination{Options: options, Faults: folder, Read: folder.read}
			}})
		})
	}
}
