// Package sniff tells text from binary files by their first bytes, and names the kind of a binary file.
package sniff

import (
	"bytes"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gabriel-vasile/mimetype"
	"golang.org/x/text/encoding/unicode"
)

// SampleBytes is how much of a file's start shows whether it is text.
const SampleBytes = 4 << 10

// ForeignError is the error for a file that no text format can read.
type ForeignError struct{ Kind }

func (e ForeignError) Error() string { return e.InsteadOf("text") }

// Kind is a kind of file that is not text, with advice on how to read it.
type Kind struct{ Name, Advice string }

const (
	renameTo    = "to have it unpacked, end its name with "
	unpackFirst = "unpack it first"
)

func compressedKind(method, ending string) Kind {
	return Kind{"a file compressed with " + method, renameTo + ending}
}

// Nameless returns the kind for input that no ending would get unpacked.
func (k Kind) Nameless() Kind {
	if strings.HasPrefix(k.Advice, renameTo) {
		k.Advice = unpackFirst
	}
	return k
}

// InsteadOf says that a file is of this kind and not what was wanted.
func (k Kind) InsteadOf(wanted string) string {
	if k.Advice == "" {
		return "this is " + k.Name + ", not " + wanted
	}
	return "this is " + k.Name + ", not " + wanted + "; " + k.Advice
}

var spreadsheet = Kind{"a spreadsheet", "save the sheet as CSV"}

// UnknownBinary is the kind of a binary file that has no known signature.
var UnknownBinary = Kind{Name: "a binary file"}

// kindsByEnding goes by the usual ending of the kind that a file's bytes show.
var kindsByEnding = map[string]Kind{
	".gz": compressedKind("gzip", ".gz"), ".zst": compressedKind("zstd", ".zst"), ".xz": compressedKind("xz", ".xz"),
	".bz2":     compressedKind("bzip2", ".bz2"),
	".tar":     {"a tar archive", renameTo + ".tar, or with .tar.gz if it is compressed"},
	".zip":     {"a zip archive", renameTo + ".zip"},
	".parquet": {"a Parquet file", "read it with `files` and `format: parquet`"},
	".7z":      {"a 7-Zip archive", unpackFirst},
	".rar":     {"a RAR archive", unpackFirst},
	".pdf":     {Name: "a PDF document"},
	".xlsx":    spreadsheet, ".xls": spreadsheet, ".ods": spreadsheet,
}

// kindsByMagic has the data files that mimetype does not know, by how they start.
var kindsByMagic = map[string]Kind{
	"Obj\x01":                {"an Avro file", "read it with `files` and `format: avro`"},
	"ORC":                    {"an ORC file", "convert it to Parquet"},
	"ARROW1":                 {"an Arrow file", "convert it to Parquet"},
	"SEQ\x06":                {Name: "a Hadoop SequenceFile"},
	"\x04\x22\x4d\x18":       compressedKind("LZ4", ".lz4"),
	"\xff\x06\x00\x00sNaPpY": compressedKind("Snappy", ".sz"),
}

// refusedEndings have no mark of their own, and leave enough text as it was to pass for text.
var refusedEndings = map[string]Kind{
	".snappy": {"a file compressed with Snappy, in one of several framings", unpackFirst},
	".lzo":    {"a file compressed with LZO", unpackFirst},
}

// Recognise returns the kind of binary file that a sample is the start of. sure says that text does not start so.
func Recognise(sample []byte) (found Kind, known, sure bool) {
	for magic, found := range kindsByMagic {
		if bytes.HasPrefix(sample, []byte(magic)) {
			return found, true, len(magic) > len("ORC")
		}
	}
	media := mimetype.Detect(sample)
	if found, ok := kindsByEnding[media.Extension()]; ok {
		return found, true, true
	}
	for above := media; above != nil; above = above.Parent() {
		if above.Is("text/plain") {
			return Kind{}, false, false
		}
	}
	if strings.HasPrefix(media.String(), "image/") {
		return Kind{Name: fmt.Sprintf("an image (%s)", media)}, true, false
	}
	return Kind{Name: fmt.Sprintf("a binary file (%s)", media)}, media.Parent() != nil, false
}

// CheckText returns a [ForeignError] unless a file, of which start is the first bytes, may be text in some encoding.
// A damaged line does not make a file foreign, since the format can refuse that line alone.
func CheckText(name string, start []byte) error {
	sample := start[:min(len(start), SampleBytes)]
	text := withoutHoles(sample)
	valid, controls := utf8.Valid(text), countControls(text)
	var found Kind
	var known, sure bool
	if controls > 0 || !valid || bytes.HasPrefix(sample, []byte("%PDF-")) {
		found, known, sure = Recognise(sample)
	}
	byEnding, refused := refusedEndings[strings.ToLower(path.Ext(name))]
	// One random byte in 16 is such a control character.
	noisy := controls*48 > len(text) && (controls >= 4 || !valid)
	switch {
	case sure:
		return ForeignError{found}
	case refused:
		return ForeignError{byEnding}
	case controls == 0 || isUTF16(sample) || isMarkedText(text):
	case known:
		return ForeignError{found}
	case noisy && cleanLineBytes(text)*10 < len(text):
		return ForeignError{UnknownBinary}
	}
	return nil
}

// isMarkedText reports whether a sample is lines of UTF-8 with one or two kinds of control character, which then stand
// for separators, padding or the end of the file. Binary data that happens to be valid UTF-8 has many kinds.
func isMarkedText(text []byte) bool {
	lines := text[:bytes.LastIndexByte(text, '\n')+1]
	var kinds []byte
	for _, b := range text {
		if isControl(b) && !slices.Contains(kinds, b) {
			kinds = append(kinds, b)
		}
	}
	return len(kinds) <= 2 && 2*len(lines) > len(text) && utf8.Valid(lines) && 2*countControls(text) < len(text)
}

// MayBeBinary reports whether the start of a file, which [CheckText] has passed, is unlike text in any encoding. A few
// random bytes are too little to judge, until a format fails on them too.
func MayBeBinary(start []byte) bool {
	sample := bytes.TrimSuffix(start[:min(len(start), SampleBytes)], []byte("\x1a")) // DOS ends a text file so.
	if utf8.Valid(sample) {
		return countControls(sample) > 0 && !isUTF16(sample)
	}
	isUnusual := func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0x7f }
	return (bytes.ContainsFunc(sample, isUnusual) || !bytes.ContainsAny(sample, "\r\n")) && !isUTF16(sample)
}

// zerosOfText matches a hole, and the zero byte with which a C program may end a line.
var zerosOfText = regexp.MustCompile(`^\x00+|([\r\n])\x00\x00+|\x00(\r?\n)`)

var zeroRun = regexp.MustCompile(`\x00+`)

// withoutHoles takes out the zero bytes that text may have, and makes each other run of them one.
func withoutHoles(sample []byte) []byte {
	if bytes.IndexByte(sample, 0) < 0 {
		return sample
	}
	return zeroRun.ReplaceAll(zerosOfText.ReplaceAll(sample, []byte("$1$2")), []byte{0})
}

// isControl is true for the control characters that are neither white space, nor for a terminal, nor separators of
// cells as in Hive's text files.
func isControl(b byte) bool {
	return b <= 0x1a && (b == 0 || b >= 0x04 && b <= 0x06 || b >= 0x10) || b == 0x7f
}

func countControls(text []byte) (count int) {
	for _, b := range text {
		if isControl(b) {
			count++
		}
	}
	return count
}

func cleanLineBytes(text []byte) (size int) {
	for line := range bytes.Lines(text) {
		if countControls(line) == 0 && utf8.Valid(line) {
			size += len(line)
		}
	}
	return size
}

// isUTF16 reports whether a sample has the mark of UTF-16, or reads as UTF-16 that has lines or words, or is all ASCII.
func isUTF16(sample []byte) bool {
	if bytes.HasPrefix(sample, []byte("\xff\xfe")) || bytes.HasPrefix(sample, []byte("\xfe\xff")) {
		return true
	}
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		// It fails for no input, and gives U+FFFD instead. The sample's end may cut a character.
		text, _ := unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder().Bytes(sample)
		text = withoutHoles(bytes.TrimRight(text, "\uFFFD"))
		hasWords := bytes.ContainsAny(text, " \n") || utf8.RuneCount(text) == len(text)
		if hasWords && countControls(text) == 0 && !bytes.ContainsRune(text, '\uFFFD') {
			return true
		}
	}
	return false
}

// DescribeStart returns a clause that says what a sample is the start of, or "" if that is unknown.
func DescribeStart(sample []byte) string {
	if found, _, sure := Recognise(sample); sure {
		return "; it starts as " + found.Name + " does"
	}
	if len(sample) > 0 && utf8.Valid(sample) && countControls(sample) == 0 {
		return "; it starts as plain text does"
	}
	return ""
}
