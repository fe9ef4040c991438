package sniff

import (
	"errors"
	"io"
)

// TextOnly returns a reader that fails at its first read if the bytes start as a known kind of binary file does. A
// pipe may give too few bytes at once to judge any other kind.
func TextOnly(source io.Reader) io.Reader { return &textOnly{source: source} }

type textOnly struct {
	source  io.Reader
	checked bool
}

func (t *textOnly) Read(p []byte) (int, error) {
	n, err := t.source.Read(p)
	if t.checked || n == 0 {
		return n, err
	}
	t.checked = true
	if foreign, ok := errors.AsType[ForeignError](CheckText("", p[:n])); ok && foreign.Kind != UnknownBinary {
		return 0, ForeignError{foreign.Nameless()}
	}
	return n, err
}
