package csv

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	unicodetext "golang.org/x/text/encoding/unicode"

	"github.com/weir/weir/formats/internal/token"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// Excel's limits. Characters are counted as in UTF-16.
const (
	excelDigits       = 15    // that a number keeps
	excelShownDigits  = 11    // beyond which a whole number is shown as 1.2E+11
	excelLiteralChars = 255   // of a text in a formula
	excelCellChars    = 32767 // the rest of a longer cell spills into the next row
)

// PlanExcelWriting is [PlanWriting] for CSV that a spreadsheet opens without changing any value.
func PlanExcelWriting(p *spi.Planner, o spi.WriteOptions) (func() spi.Encoder, error) {
	planned, err := planCSVEncoder(p, o)
	// Where lists are separated by semicolons, that is because the decimal mark is a comma.
	decimalComma := o.Decimal == "comma" || o.Decimal == "" && planned.separator == ';'
	style := excelStyle{planned.zone, planned.separator, decimalComma, p.Input.Typed}
	planned.spell, planned.spellName = style.appendCell, style.appendName
	planned.rowEnd, planned.emptyRow = "\r\n", `""`
	if encoding, _ := htmlindex.Get(cmp.Or(o.Encoding, "utf-8")); encoding == unicodetext.UTF8 {
		planned.opening = "\uFEFF" // without it, Excel reads the file in the machine's code page
	}
	fixed := spi.WriteOptions{Quote: o.Quote, Escape: o.Escape, Null: o.Null}
	fixedErr := fixed.RefuseCells("spreadsheets do not know it; use csv, or leave this out")
	return planned.newEncoder, errors.Join(err, fixedErr)
}

type excelStyle struct {
	zone         *time.Location
	separator    byte
	decimalComma bool
	// typed says that the input has numbers of its own, so that text which spells one is meant as text.
	typed bool
}

var errExcelCell = errors.New("a value is longer than the 32,767 characters that a spreadsheet's cell holds")

func (s excelStyle) appendCell(dst []byte, value record.Value, scratch *[]byte) ([]byte, error) {
	if nanos, isTime := value.AsTime(); isTime {
		return s.appendText(dst, time.Unix(0, nanos).In(s.zone).Format("2006-01-02 15:04:05.999")), nil
	}
	*scratch = value.AppendText((*scratch)[:0], s.zone)
	text := record.View(*scratch)
	switch kind := value.Kind(); {
	case kind == record.KindNumber && survivesAsNumber(value, text),
		kind == record.KindText && !s.typed && isPlainNumber(text):
		if s.decimalComma {
			useDecimalComma(*scratch)
		}
	case kind != record.KindBool:
		text = disguise(text)
	}
	if len(text) > excelCellChars && utf16Length(text) > excelCellChars {
		return dst, errExcelCell
	}
	return s.appendText(dst, text), nil
}

// appendName keeps a name as text even if it spells a number.
func (s excelStyle) appendName(dst []byte, name record.Value, _ *[]byte) ([]byte, error) {
	text, _ := name.AsText()
	return s.appendText(dst, disguise(text)), nil
}

// appendText quotes for any usual separator, since a spreadsheet may well cut at another than the file's own.
func (s excelStyle) appendText(dst []byte, text string) []byte {
	if strings.ContainsAny(text, commonSeparators+"\"\r\n") || strings.IndexByte(text, s.separator) >= 0 ||
		strings.Trim(text, " ") != text {
		return appendQuotedCell(dst, text)
	}
	return append(dst, text...)
}

// survivesAsNumber is false for a whole number that a spreadsheet would round, which is likely to be an id, and for a
// number outside the range of floats.
func survivesAsNumber(number record.Value, text string) bool {
	digits := strings.TrimPrefix(text, "-")
	return !math.IsInf(number.Float64(), 0) && (len(digits) <= excelDigits || !token.AllDigits(digits))
}

// isPlainNumber reports whether a text is an ordinary amount, as the cells of a CSV file are text too. Leading zeros,
// exponents and long runs of digits are the marks of a code.
func isPlainNumber(text string) bool {
	whole, fraction, pointed := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	if !token.AllDigits(whole) || len(whole) > 1 && whole[0] == '0' {
		return false
	}
	if !pointed {
		return len(whole) <= excelShownDigits
	}
	const floatDigits = 17 // as many as it takes to write any float
	return token.AllDigits(fraction) && len(whole) < excelDigits && len(strings.Trim(whole+fraction, "0")) <= floatDigits
}

// disguise returns a cell that a spreadsheet shows as this text. The formula ="007" shows exactly 007. Text that is
// itself like a formula gets an apostrophe instead, which is seen, but is safe in every program that opens the file.
func disguise(text string) string {
	trimmed := strings.TrimSpace(text)
	first, _ := utf8.DecodeRuneInString(trimmed)
	isPhoneNumber := (first == '+' || first == '-') && strings.Trim(trimmed[1:], "0123456789 ().,-") == ""
	likeFormula := strings.ContainsRune("=+-@＝＋－＠", first) && !isPhoneNumber && utf8.RuneCountInString(trimmed) > 1
	switch {
	case likeFormula && !isMarkedWords(trimmed):
		return "'" + text
	case !likeFormula && !isConverted(trimmed):
		return text
	case utf16Length(text) > excelLiteralChars || strings.ContainsAny(text, "\r\n"):
		return "'" + text
	default:
		return `="` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
}

// isMarkedWords is true for text such as @ann or "- to do", which no program could run as a formula.
func isMarkedWords(text string) bool {
	isOther := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(" ._", r)
	}
	return strings.IndexByte("+-@", text[0]) >= 0 && !strings.ContainsFunc(strings.TrimLeft(text, "+-@"), isOther)
}

// Spreadsheets read these words, and what starts with these, in English and the larger languages of western Europe.
var (
	booleanWords = strings.Fields("true false wahr falsch vrai faux verdadero falso vero verdadeiro waar onwaar")
	dateStarts   = strings.Fields("jan feb mar apr may jun jul aug sep oct nov dec mon tue wed thu fri sat sun " +
		"jän mär mrz mai okt dez fév avr jui aoû déc ene abr ago dic gen mag giu lug set ott fev out maa mrt mei")
)

// isConverted reports whether a spreadsheet may take a text for a number, a date, a time, a boolean or an error. What
// it does depends on its language, so this errs towards yes, which costs nothing that can be seen.
func isConverted(text string) bool {
	const longestDate = 40
	if len(text) > longestDate {
		return strings.Trim(text, "0123456789 ().,+-eE") == ""
	}
	lower := strings.ToLower(text)
	if !strings.ContainsFunc(text, unicode.IsDigit) {
		return slices.Contains(booleanWords, lower) || strings.HasPrefix(text, "#")
	}
	first, _ := utf8.DecodeRuneInString(text)
	return !unicode.IsLetter(first) || strings.ContainsFunc(text, isCurrency) ||
		slices.ContainsFunc(dateStarts, func(start string) bool { return strings.HasPrefix(lower, start) })
}

func isCurrency(r rune) bool { return unicode.Is(unicode.Sc, r) }

func utf16Length(text string) (length int) {
	for _, r := range text {
		length += utf16.RuneLen(r)
	}
	return length
}
