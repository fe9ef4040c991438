package doctest

import (
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

// quote is a piece of the manual.
type quote struct {
	// place is the page and the line.
	page, place, text string
}

// quotes returns the first group of each match in the manual, of which there must be one.
func quotes(t *testing.T, pattern *regexp.Regexp) (found []quote) {
	t.Helper()
	root := os.DirFS("../../..")
	for _, glob := range []string{"README.md", "docs/*.md", "docs/*/*.md"} {
		pages, _ := fs.Glob(root, glob)
		for _, page := range pages {
			content, err := fs.ReadFile(root, page)
			if err != nil {
				t.Fatal(err)
			}
			text := strings.ReplaceAll(string(content), "\r", "")
			for _, at := range pattern.FindAllStringSubmatchIndex(text, -1) {
				line := 1 + strings.Count(text[:at[2]], "\n")
				found = append(found, quote{page, fmt.Sprintf("%s:%d", page, line), text[at[2]:at[3]]})
			}
		}
	}
	if len(found) == 0 {
		t.Fatalf("nothing in the manual matches %s", pattern)
	}
	return found
}
