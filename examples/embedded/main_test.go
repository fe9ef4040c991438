package main

import (
	"strings"
	"testing"
)

func TestItGivesTheWordsThatTheJobFileDoes(t *testing.T) {
	const want = "the 34\na 23\nis 12\nof 10\nand 8\nto 8\nriver 7\nit 6\nnotch 5\nthat 5\n"
	var got strings.Builder
	if err := countWords(t.Context(), "../wordcount/weirs.txt", &got); err != nil || got.String() != want {
		t.Errorf("got %q, %v; want %q", got.String(), err, want)
	}
}
