package framing

import "bytes"

// crEvidence is how many bytes after a split's first CR must be free of LF before its lines count as ending with CR.
const crEvidence = 64 << 10

// lineEnds says what ends the lines of a split. The numbers are stored.
type lineEnds byte

const (
	endsUnknown lineEnds = iota
	// endsAsWritten leaves line ends to the framer.
	endsAsWritten
	// endsWithCR turns each CR and each CRLF into LF.
	endsWithCR
)

// preceding says what came before a byte. The numbers are stored.
type preceding byte

const (
	afterLineEnd preceding = iota
	afterText
	// afterCR is a line end that an LF may yet complete.
	afterCR
	afterHole
)

// tidier rewrites a cutter's pending text in place, and the framer sees only the rewritten part. The tidier takes out
// holes, and gives lines that end with CR an LF instead.
//
// A hole is a run of two or more zero bytes at the start of a line. A file has a hole when it was truncated under a
// writer that kept its offset. A single zero is left, since that is how UTF-16 with no byte-order mark is recognised.
type tidier struct {
	ends lineEnds
	// keepsHoles is set for a message, whose zero bytes are its own.
	keepsHoles bool

	// done is how much of the pending text is tidy. first is what came before the tidy text, and last is what came
	// before the rest.
	done        int
	first, last preceding
	// taken counts the tidy bytes that the cutter has taken. gaps says where bytes were removed from the tidy text that
	// is left.
	taken int64
	gaps  []gap
	// searched is how much of the pending text has no LF, and firstCR is one past its first CR, while ends is unknown.
	searched, firstCR int
}

type gap struct{ at, size int64 }

// tidy returns the pending text with its new bytes rewritten.
func (t *tidier) tidy(text []byte, final bool, maxRecord int) []byte {
	if t.ends == endsUnknown {
		t.findEnds(text, final, maxRecord)
	}
	fresh := text[t.done:]
	switch {
	case t.ends == endsUnknown && !final || len(fresh) == 0:
		return text
	case t.ends != endsWithCR && (t.keepsHoles || bytes.IndexByte(fresh, 0) < 0):
		t.done = len(text)
		t.last = precededBy(text[len(text)-1])
		return text
	}
	return t.rewrite(text, final)
}

// findEnds decides for CR only if no LF follows for a long way, so that a stray CR in a first line stays text.
func (t *tidier) findEnds(text []byte, final bool, maxRecord int) {
	limit := maxRecord + 1
	if t.firstCR == 0 {
		if at := bytes.IndexAny(text[t.searched:min(len(text), limit)], "\r\n"); at >= 0 {
			t.searched += at
			t.firstCR = t.searched + 1
		}
	}
	if t.firstCR > 0 {
		limit = min(limit, t.firstCR+crEvidence)
	}
	seen := text[:min(len(text), limit)]
	switch {
	case bytes.IndexByte(seen[t.searched:], '\n') >= 0, len(seen) == limit && t.firstCR == 0:
		t.ends = endsAsWritten
	case t.firstCR > 0 && (final || len(seen) == limit):
		t.ends = endsWithCR
	}
	t.searched = len(seen)
}

func precededBy(b byte) preceding {
	if b == '\n' || b == '\r' {
		return afterLineEnd
	}
	return afterText
}

func (t *tidier) rewrite(text []byte, final bool) []byte {
	for at := t.done; at < len(text); {
		if kept := t.restOfLine(text[at:]); len(kept) > 0 {
			t.done += copy(text[t.done:], kept)
			at += len(kept)
			continue
		}
		b := text[at]
		zeros := 0
		if b == 0 && t.last != afterText && !t.keepsHoles {
			zeros = LeadingZeros(text[at:])
		}
		switch {
		case zeros > 1 || zeros == 1 && t.last == afterHole:
			at += t.remove(zeros, afterHole)
		case zeros == 1 && at+1 == len(text) && !final: // The next byte decides.
			return append(text[:t.done], 0)
		case b == '\n' && t.last == afterCR:
			at += t.remove(1, afterLineEnd)
		default:
			t.last = precededBy(b)
			if b == '\r' && t.ends == endsWithCR {
				b = '\n'
				t.last = afterCR
			}
			text[t.done] = b
			t.done++
			at++
		}
	}
	return text[:t.done]
}

// restOfLine returns some of the text that stays as it is, because it lies between a line's first byte and its end.
func (t *tidier) restOfLine(text []byte) []byte {
	if t.last != afterText {
		return nil
	}
	const window = 4 << 10 // so that the search for one line end does not run far past the other
	line, _, _ := bytes.Cut(text[:min(len(text), window)], []byte{'\n'})
	line, _, _ = bytes.Cut(line, []byte{'\r'})
	return line
}

func (t *tidier) remove(size int, last preceding) int {
	at := t.taken + int64(t.done)
	if n := len(t.gaps); n > 0 && t.gaps[n-1].at == at {
		t.gaps[n-1].size += int64(size)
	} else {
		t.gaps = append(t.gaps, gap{at, int64(size)})
	}
	t.last = last
	return size
}

// take moves past the start of the pending text, and returns how many bytes were removed in and just after that start.
func (t *tidier) take(text []byte) (removed int64) {
	t.taken += int64(len(text))
	for len(t.gaps) > 0 && t.gaps[0].at <= t.taken {
		removed += t.gaps[0].size
		t.gaps = t.gaps[1:]
	}
	switch {
	case len(text) == t.done:
		t.first = t.last
	case len(text) > t.done: // The text was taken before it could be tidied.
		t.first = precededBy(text[len(text)-1])
		t.last = t.first
	case len(text) > 0:
		t.first = precededBy(text[len(text)-1])
	case removed > 0:
		t.first = afterLineEnd
	}
	if len(text) > 0 {
		t.done = max(0, t.done-len(text))
		t.searched = 0
		t.firstCR = 0
	}
	return removed
}

var zeroPage [4 << 10]byte

// LeadingZeros returns how many zero bytes data starts with.
func LeadingZeros(data []byte) int {
	rest := data
	for bytes.HasPrefix(rest, zeroPage[:]) {
		rest = rest[len(zeroPage):]
	}
	return len(data) - len(bytes.TrimLeft(rest, "\x00"))
}
