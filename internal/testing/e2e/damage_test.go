package e2e

import (
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
)

// damages spoil a file, given its content without the zeros that pad a log.
var damages = map[string]func(path string, content []byte) error{
	"deleted":   func(path string, _ []byte) error { return os.Remove(path) },
	"emptied":   func(path string, _ []byte) error { return os.Truncate(path, 0) },
	"cut short": func(path string, content []byte) error { return os.Truncate(path, int64(len(content)/2)) },
	"flipped": func(path string, content []byte) error {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err == nil {
			defer file.Close()
			_, err = file.WriteAt([]byte{content[len(content)/2] ^ 0x10}, int64(len(content)/2))
		}
		return err
	},
}

func TestDamageToAnyFileOfTheStateGivesAClearErrorOrTheRightAnswer(t *testing.T) {
	t.Parallel()
	const count = 6000
	port := freePort(t)
	text := "batch: 1h\nsteps: [http: " + port + ", count: {by: line, over: all}, count: {by: count, as: keys}, stdout]"
	// One run is stopped and one killed, which leaves every kind of file, and records in the spool.
	whole := newJob(t, text)
	for range 2 {
		whole.drain("--cores=1").exits(0)
		p := whole.run()
		p.awaitLog("listening")
		if !posted(port, asFile(numbered("key %d", 1, count))) {
			t.Fatalf("no acknowledgement from %s", p)
		}
		p.kill()
	}
	var kinds []string
	state := os.DirFS(whole.path(".weir"))
	must(t, fs.WalkDir(state, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content := []byte(strings.TrimRight(whole.read(".weir/"+name), "\x00"))
		kind := strings.Map(withoutDigits, name)
		if len(content) == 0 || slices.Contains(kinds, kind) {
			return nil
		}
		kinds = append(kinds, kind)
		for how, damage := range damages {
			t.Run(filepath.Base(filepath.Dir(name))+" "+entry.Name()+" "+how, func(t *testing.T) {
				if how != "flipped" {
					testserver.Long(t, "is one of many kinds of damage")
				}
				j := newJob(t, text)
				must(t, os.CopyFS(j.path(".weir"), state))
				must(t, damage(j.path(".weir/"+name), content))
				switch p := j.drain("--cores=1"); p.wait() {
				case 0:
					wantRows(t, applied(t, p.stdout.String(), "count"), `{"count":2,"keys":6000}`)
				case 3:
					p.exits(3, "damaged", "spool")
				default:
					p.exits(1, "damaged", "restore a backup")
				}
			})
		}
		return nil
	}))
	wantText(t, strings.Join(kinds, " "), ".sst", ".mem", "MANIFEST", ".vlog", "spool/")
}

func withoutDigits(r rune) rune {
	if r >= '0' && r <= '9' {
		return -1
	}
	return r
}

// posted reports whether a job that listens for HTTP has acknowledged a body.
func posted(port, body string) bool {
	response, err := http.Post("http://127.0.0.1:"+port, "text/plain", strings.NewReader(body))
	return err == nil && response.Body.Close() == nil && response.StatusCode/100 == 2
}
