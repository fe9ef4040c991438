package node

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/engine/inspect"
)

func TestJobGoesOnExactlyWhateverBecomesOfTheNodesCopy(t *testing.T) {
	t.Parallel()
	const keys, mark = 3000, "a-rather-long-key-"
	var input strings.Builder
	for i := range keys {
		fmt.Fprintln(&input, mark+fmt.Sprint(i))
	}
	eachFile := func(change func(content []byte) []byte) func(copyDir, _ string) {
		return func(copyDir, _ string) {
			for _, name := range filesUnder(copyDir, ".") {
				path := filepath.Join(copyDir, name)
				must(0, os.WriteFile(path, change(must(os.ReadFile(path))), 0o600))
			}
		}
	}
	for fate, befall := range map[string]func(copyDir, earlierCopy string){
		"kept": func(string, string) {},
		"lost": func(copyDir, _ string) { must(0, os.RemoveAll(copyDir)) },
		"stale": func(copyDir, earlierCopy string) {
			must(0, os.RemoveAll(copyDir))
			must(0, os.CopyFS(copyDir, os.DirFS(earlierCopy)))
		},
		"cut short": eachFile(func(content []byte) []byte { return content[:len(content)/2] }),
		"altered": eachFile(func(content []byte) []byte {
			return bytes.ReplaceAll(content, []byte(mark), []byte(strings.ToUpper(mark)))
		}),
	} {
		t.Run(fate, func(t *testing.T) {
			t.Parallel()
			s, dir, earlierCopy := counting(t, ""), t.TempDir(), t.TempDir()
			s.Source = strings.Replace(s.Source, "files: in", "files: in*", 1)
			copyDir := filepath.Join(dir, stateName)
			countAgain := func(round int) *Node {
				must(0, os.WriteFile(filepath.Join(s.Dir, fmt.Sprint("in", round)), []byte(fmt.Sprintln(round)+input.String()), 0o600))
				n := startIn(t, dir, "token")
				if info := must(drain(t, n, s)); info.State != "finished" {
					t.Fatalf("the job has %+v", info.Status)
				}
				return n
			}
			must(0, countAgain(1).Close())
			must(0, os.CopyFS(earlierCopy, os.DirFS(copyDir)))
			must(0, countAgain(2).Close())
			befall(copyDir, earlierCopy)

			n := countAgain(3)
			var rows strings.Builder
			must(0, n.WriteRows(t.Context(), &rows, "job", inspect.Query{}))
			if right := strings.Count(rows.String(), `"count":3}`); right != keys {
				t.Errorf("%d of %d keys are right", right, keys)
			}
			if fetched := n.Traffic().FetchedBytes["state"]; (fetched == 0) != (fate == "kept") {
				t.Errorf("the node has fetched %d bytes of state", fetched)
			}
		})
	}
}
