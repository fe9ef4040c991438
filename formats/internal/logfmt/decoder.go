// Package logfmt reads and writes lines of key=value pairs.
package logfmt

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir/weir/formats/internal/options"
	"github.com/weir/weir/formats/internal/scan"
	"github.com/weir/weir/formats/internal/token"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

var errNoPairs = errors.New("a logfmt line has pairs such as level=info, and this one has none")

// PlanReading checks the options of a receiver, and returns how to frame and decode its input.
func PlanReading(_ *spi.Planner, o spi.ReadOptions) (spi.Decoding, error) {
	return spi.Decoding{
		NewFramer: scan.NewLineFramer,
		NewDecoder: func(projection spi.Projection) spi.Decoder {
			d := &decoder{all: projection.All}
			if !d.all {
				d.fields = slices.Compact(slices.Sorted(slices.Values(projection.Fields)))
			}
			return d
		},
	}, options.RefuseCellsToRead(o)
}

// decoder reads lines of key=value pairs.
type decoder struct {
	scan.LogCursor
	all       bool
	fields    []string       // of the block; sorted unless all are wanted
	pairs     []record.Field // of the line just read
	unescaped []byte
}

func (d *decoder) Next(reject scan.Reject) *record.Block {
	d.unescaped = d.unescaped[:0]
	room, rows := d.OpenBlock(d.fields), 0
	for rows < room && d.At < len(d.Text) {
		line, next := d.LineAt(d.At)
		if err := d.readLine(scan.TrimLogLine(line)); err != nil {
			d.Refuse(reject, d.At, next, err)
		} else if len(d.pairs) > 0 {
			if d.all && !d.pairsAreFields() {
				if rows > 0 {
					break
				}
				room = d.openForPairs()
			}
			d.keepPairs(rows)
			d.Starts[rows] = d.At
			rows++
		}
		d.At = next
	}
	return d.CloseBlock(rows)
}

func (d *decoder) pairsAreFields() bool {
	d.pairs = record.Unique(d.pairs)
	return slices.EqualFunc(d.pairs, d.fields, func(pair record.Field, name string) bool { return pair.Name == name })
}

// openForPairs starts a block with the keys of the line just read. Later steps may hold on to the old list of fields.
func (d *decoder) openForPairs() int {
	d.fields = make([]string, len(d.pairs))
	for i, pair := range d.pairs {
		d.fields[i] = strings.Clone(pair.Name)
	}
	return d.OpenBlock(d.fields)
}

func (d *decoder) keepPairs(row int) {
	for _, column := range d.Block.Columns {
		column[row] = record.Value{}
	}
	for column, pair := range d.pairs {
		wanted := d.all
		if !wanted {
			column, wanted = slices.BinarySearch(d.fields, pair.Name)
		}
		if wanted {
			d.Block.Columns[column][row] = pair.Value
		}
	}
}

func (d *decoder) Record(row int) (record.Value, int) {
	line, _ := d.LineAt(d.Starts[row])
	_ = d.readLine(scan.TrimLogLine(line)) // it was read before
	return record.Object(slices.Clone(record.Unique(d.pairs))), d.Line(row)
}

// readLine sets pairs, to none for a blank line.
func (d *decoder) readLine(line string) error {
	d.pairs = d.pairs[:0]
	if err := d.CheckLine(line); err != nil || line == "" {
		return err
	}
	paired := false
	for rest := line; rest != ""; rest = strings.TrimLeft(rest, " \t") {
		end := 0
		for end < len(rest) && isKeyByte(rest[end]) {
			end++
		}
		pair := record.Field{Name: rest[:end], Value: record.Bool(true)}
		word := rest
		rest = rest[end:]
		switch {
		case end > 0 && strings.HasPrefix(rest, "="):
			var err error
			pair.Value, rest, err = d.cutValue(rest[1:])
			if err != nil {
				return fmt.Errorf("%s: %w", pair.Name, err)
			}
			paired = true
		case len(d.pairs) == 0 && !strings.Contains(line, "="):
			return errNoPairs
		case end == 0 || !endsWord(rest) || !paired && !isPlainName(pair.Name):
			word, _ = token.CutWord(word)
			return fmt.Errorf("%.40q is not a pair such as level=info; if lines have a prefix, "+
				"read them as syslog or with a `pattern`, and then use `parse: logfmt`", word)
		}
		d.pairs = append(d.pairs, pair)
	}
	if !paired {
		return errNoPairs
	}
	return nil
}

func isKeyByte(b byte) bool { return b > ' ' && b != '=' && b != '"' }

func endsWord(rest string) bool { return rest == "" || rest[0] == ' ' || rest[0] == '\t' }

// isPlainName tells a key with no value from a prefix, such as a time or app[1]:.
func isPlainName(word string) bool {
	first, _ := utf8.DecodeRuneInString(word)
	return unicode.IsLetter(first) && !strings.ContainsAny(word, ":[]|")
}

// cutValue reads the value that starts a text.
func (d *decoder) cutValue(text string) (value record.Value, rest string, err error) {
	end := 0
	if !strings.HasPrefix(text, `"`) {
		for !endsWord(text[end:]) {
			end++
		}
		return token.Value(text[:end]), text[end:], nil
	}
	end = 1 + token.ClosingQuote(text[1:])
	switch {
	case end == 0:
		return value, "", errors.New("a quote opens the value and is not closed")
	case !endsWord(text[end+1:]):
		return value, "", errors.New(`text follows the quote that closes the value; a quote within it is written \"`)
	case strings.Contains(text[:end], `\`):
		return record.Text(d.unescape(text[:end+1])), text[end+1:], nil
	default:
		return record.Text(text[1:end]), text[end+1:], nil
	}
}

// unescape reads a quoted value. Loggers escape as JSON does or as Go does, and some only the quote.
func (d *decoder) unescape(quoted string) string {
	held := len(d.unescaped)
	if grown, err := jsontext.AppendUnquote(d.unescaped, quoted); err == nil {
		d.unescaped = grown
		return record.View(grown[held:])
	}
	if text, err := strconv.Unquote(quoted); err == nil && utf8.ValidString(text) {
		return text
	}
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}
