package framing

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/transform"

	"github.com/weir/weir/internal/charset"
)

// byteOrderMarks are looked for here, and not by x/text, because a position has to say which one was found.
var byteOrderMarks = [...]struct{ mark, encoding string }{
	{"\xef\xbb\xbf", charset.UTF8}, {"\xff\xfe", "utf-16le"}, {"\xfe\xff", "utf-16be"},
}

// transcoder turns a split's bytes into UTF-8, and maps an offset in that text back to an offset in the split.
type transcoder struct {
	name    string
	decoder transform.Transformer
	raw     []byte // read and not yet decoded
	repeat  int64  // text that was handed out before a resume, and is still to be dropped
	// anchors is never empty. The first is at or before the text in use, and the last is where raw starts.
	anchors []anchor
}

// anchor is a point between two characters from which decoding can start again.
type anchor struct {
	source, text int64
	shift        string // bytes that put a new decoder in the state that it had here
}

// newTranscoder starts at from. If from.text is negative, that much text was handed out before, and is dropped.
func newTranscoder(label string, from anchor) (*transcoder, error) {
	found, name, err := charset.Find(label)
	if err != nil {
		return nil, err
	}
	var decoder transform.Transformer = found.NewDecoder()
	if order, wide := utf16Orders[name]; wide {
		decoder = utf16Decoder{order: order}
	}
	if _, _, err := decoder.Transform(make([]byte, utf8.UTFMax), []byte(from.shift), false); err != nil {
		return nil, err
	}
	return &transcoder{name: name, decoder: decoder, repeat: -from.text, anchors: []anchor{from}}, nil
}

// decode appends the text of the whole characters in raw, or of all its bytes if final.
func (t *transcoder) decode(dst []byte, final bool) []byte {
	start, used := len(dst), 0
	for {
		dst = slices.Grow(dst, (len(t.raw)-used)*3/2+2*utf8.UTFMax)
		written, read, err := t.decoder.Transform(dst[len(dst):cap(dst)], t.raw[used:], final)
		dst = dst[:len(dst)+written]
		used += read
		if !errors.Is(err, transform.ErrShortDst) {
			break
		}
	}
	// x/text hides bad input behind U+FFFD. A byte that is not UTF-8 makes its record a dead letter instead.
	replaced := []byte("\uFFFD")
	if !strings.HasPrefix(t.name, "utf-16") && bytes.Contains(dst[start:], replaced) {
		dst = append(dst[:start], bytes.ReplaceAll(dst[start:], replaced, []byte{0xff})...)
	}
	if used > 0 {
		last := t.anchors[len(t.anchors)-1]
		t.addAnchor(anchor{
			source: last.source + int64(used),
			text:   last.text + int64(len(dst)-start),
			shift:  t.shiftAfter(last.shift, t.raw[:used]),
		})
	}
	t.raw = t.raw[:copy(t.raw, t.raw[used:])]
	dropped := min(t.repeat, int64(len(dst)-start))
	t.repeat -= dropped
	return slices.Delete(dst, start, start+int(dropped))
}

// addAnchor keeps anchors a read apart, so that a long record in tiny reads does not pile them up.
func (t *transcoder) addAnchor(next anchor) {
	if n := len(t.anchors); n > 1 && next.source-t.anchors[n-2].source < smallestRead {
		t.anchors = t.anchors[:n-1]
	}
	t.anchors = append(t.anchors, next)
}

// shiftAfter follows ISO-2022-JP, the one encoding with modes: an escape sets the mode, and a line end may undo it.
func (t *transcoder) shiftAfter(shift string, source []byte) string {
	if t.name != "iso-2022-jp" {
		return ""
	}
	if at := bytes.LastIndexByte(source, 0x1b); at >= 0 {
		size := len("\x1b$B")
		if bytes.HasPrefix(source[at:], []byte("\x1b$(")) {
			size++
		}
		shift = string(source[at:min(at+size, len(source))])
		source = source[at:]
	}
	if bytes.IndexByte(source, '\n') >= 0 && !strings.HasSuffix(shift, "\n") {
		shift += "\n"
	}
	return shift
}

// release forgets the anchors that are not needed to get back to this offset in the text.
func (t *transcoder) release(text int64) {
	for len(t.anchors) > 1 && t.anchors[1].text <= text {
		t.anchors = t.anchors[1:]
	}
}
