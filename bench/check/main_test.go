package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestLastValueOfEachKeyCounts(t *testing.T) {
	const expected = "0\ta\t2\n0\tb\t1\n"
	for output, want := range map[string]string{
		"0\ta\t1\n0\tb\t1\n0\ta\t2\n": "<nil>",
		"0\ta\t2\n0\tb\t1\n0\ta\t1\n": "0 rows missing, 1 wrong, 0 unexpected",
		"0\ta\t2\n1\tb\t1\n":          "1 rows missing, 0 wrong, 1 unexpected",
		"0\ta\t2\n0":                  `the row "0" has no tab`,
	} {
		if got := fmt.Sprint(compare(strings.NewReader(output), strings.NewReader(expected))); got != want {
			t.Errorf("%q: got %s, want %s", output, got, want)
		}
	}
}
