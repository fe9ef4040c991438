package doctest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	_ "github.com/weir/weir/all"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/plugin/spi"
)

var (
	yamlBlock = regexp.MustCompile("(?ms)^```yaml\r?\n(.*?)^```")
	wholeJob  = regexp.MustCompile(`(?m)^steps:`)
)

// anyVariable gives a value that suits an address, a secret or a name.
func anyVariable(name string) (string, bool) {
	if strings.HasSuffix(name, "URL") {
		return "http://localhost:9200", true
	}
	return "example", true
}

func TestWholeJobsInTheManualAreValid(t *testing.T) {
	pages, _ := filepath.Glob("../../../docs/*.md")
	readme, _ := filepath.Glob("../../../README.md")
	jobs := 0
	for _, page := range append(pages, readme...) {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, at := range yamlBlock.FindAllSubmatchIndex(text, -1) {
			source, above := text[at[2]:at[3]], strings.Count(string(text[:at[2]]), "\n")
			if !wholeJob.Match(source) {
				continue
			}
			jobs++
			t.Run(fmt.Sprintf("%s:%d", filepath.Base(page), above), func(t *testing.T) {
				// Blank lines make the messages point into the page.
				padded := append([]byte(strings.Repeat("\n", above)), source...)
				spec, err := jobfile.Parse(filepath.Base(page), padded, t.TempDir(), spi.Default, anyVariable)
				for _, once := range []bool{false, true} {
					if err == nil {
						_, err = job.NewPlan(spec, spi.Default, once)
					}
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
	}
	if jobs == 0 {
		t.Error("the manual has no job")
	}
}
