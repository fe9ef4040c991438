package schema

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/weir/weir/internal/isotime"
	"github.com/weir/weir/internal/timetext"
	"github.com/weir/weir/record"
)

const secondsPerDay = 24 * 60 * 60

// Fitter turns values into those that a [File] takes for a type. What it returns is valid until its Reset.
type Fitter struct {
	// AnyCase matches an object's names to a struct's as Hive does.
	AnyCase bool

	speller Speller
	times   *timetext.Parser
	text    []byte
	items   []record.Value
	fields  []record.Field
}

// NewFitter returns a fitter for times in a zone.
func NewFitter(zone *time.Location) *Fitter {
	times, _ := timetext.NewParser("", zone) // only a layout can be wrong
	return &Fitter{speller: Speller{Zone: zone}, times: times}
}

// Reset lets the fitter use its memory again.
func (f *Fitter) Reset() {
	f.text = f.text[:0]
	f.items = f.items[:0]
	f.fields = f.fields[:0]
}

// keep takes f.text with more appended to it, and returns that part.
func (f *Fitter) keep(longer []byte) string {
	added := longer[len(f.text):]
	f.text = longer
	return record.View(added)
}

// Fit returns v as a column holds it, or why it cannot. Unless the type is chosen, the value reads back unchanged,
// except that a float or a long result of arithmetic may lose its last digits.
func (f *Fitter) Fit(t *Type, v record.Value) (record.Value, error) {
	if v.IsNull() {
		return v, nil
	}
	fitted, ok := v, false
	switch t.Kind {
	case Text:
		ok = t.Size == 0 || utf8.RuneCountInString(f.speller.Text(v)) <= t.Size
		ok = ok && (!t.Untyped || v.Kind() == record.KindText)
	case Binary:
		fitted, ok = f.fitBytes(v), true
	case Bool:
		fitted, ok = f.fitBool(t, v)
	case Int, Long, Float, Double, Decimal:
		fitted, ok = f.fitNumber(t, v)
	case Date:
		fitted, ok = f.fitDate(t, v)
	case Timestamp:
		fitted, ok = f.fitTimestamp(t, v)
	case List:
		if v.Kind() == record.KindList {
			return f.fitList(t, v.Items())
		}
	case Map:
		if v.Kind() == record.KindObject {
			return f.fitMap(t, v.Fields())
		}
	case Struct:
		if v.Kind() == record.KindObject {
			return f.fitStruct(t, v.Fields())
		}
	}
	if ok {
		return fitted, nil
	}
	return v, fmt.Errorf("%s does not fit the type %s", v, cmp.Or(t.Spelling, t.String()))
}

// fitBytes undoes the \x spelling in which bytes that are not UTF-8 are read.
func (f *Fitter) fitBytes(v record.Value) record.Value {
	text, _ := v.AsText()
	digits, spelled := strings.CutPrefix(text, `\x`)
	if !spelled {
		return v
	}
	longer, err := hex.AppendDecode(f.text, []byte(digits))
	if err != nil || utf8.Valid(longer[len(f.text):]) {
		return v
	}
	return record.Text(f.keep(longer))
}

func (f *Fitter) fitBool(t *Type, v record.Value) (record.Value, bool) {
	if v.Kind() == record.KindBool {
		return v, true
	}
	text := f.speller.Text(v)
	b, err := strconv.ParseBool(text)
	return record.Bool(b), err == nil && (t.Chosen || len(text) > 1)
}

// instant reads a time. Only a chosen timestamp takes a number, which may as well be 20240131 as a count of seconds.
func (f *Fitter) instant(t *Type, v record.Value) (time.Time, bool) {
	if _, isNumber := v.Number(); isNumber && (t.Kind == Date || !t.Chosen) {
		return time.Time{}, false
	}
	nanos, err := f.times.Parse(v)
	at := time.Unix(0, nanos)
	if text, isText := v.AsText(); isText && err != nil {
		at, err = isotime.Parse(text, f.speller.Zone) // a file holds times that are too far off for a value
	}
	return at.In(f.speller.Zone), err == nil
}

func (f *Fitter) fitDate(t *Type, v record.Value) (record.Value, bool) {
	if text, _ := v.AsText(); len(text) == len(time.DateOnly) {
		if day, err := isotime.Parse(text, time.UTC); err == nil {
			return record.Int(day.Unix() / secondsPerDay), true
		}
	}
	at, ok := f.instant(t, v)
	day := time.Date(at.Year(), at.Month(), at.Day(), 0, 0, 0, 0, time.UTC)
	return record.Int(day.Unix() / secondsPerDay), ok && (t.Chosen || wallClock(at).Equal(day))
}

// wallClock returns the time whose reading in UTC is that of at in its own zone.
func wallClock(at time.Time) time.Time {
	_, offset := at.Zone()
	return at.Add(time.Duration(offset) * time.Second)
}

func (f *Fitter) fitTimestamp(t *Type, v record.Value) (record.Value, bool) {
	at, ok := f.instant(t, v)
	if t.Local {
		at = wallClock(at)
	}
	if t.Unit == time.Nanosecond {
		nanos, err := timetext.Nanos(at)
		return record.Int(nanos), ok && err == nil
	}
	within := time.Duration(at.Nanosecond())
	count := at.Unix()*int64(time.Second/t.Unit) + int64(within/t.Unit)
	return record.Int(count), ok && (t.Chosen || within%t.Unit == 0)
}

// Take returns room for n zero values at the end of a pool.
func Take[T any](pool *[]T, n int) []T {
	*pool = append(*pool, make([]T, n)...)
	return (*pool)[len(*pool)-n:]
}

func (f *Fitter) fitList(t *Type, items []record.Value) (_ record.Value, err error) {
	fitted := Take(&f.items, len(items))
	for i := 0; i < len(items) && err == nil; i++ {
		fitted[i], err = f.Fit(&t.Parts[0], items[i])
	}
	return record.List(fitted), err
}

func (f *Fitter) fitMap(t *Type, fields []record.Field) (record.Value, error) {
	entries := Take(&f.items, 2*len(fields))
	for i, field := range fields {
		key, err := f.Fit(&t.Parts[0], record.Text(field.Name))
		if err != nil {
			return key, err
		}
		value, err := f.Fit(&t.Parts[1], field.Value)
		if err != nil {
			return value, err
		}
		entries[2*i], entries[2*i+1] = key, value
	}
	return record.List(entries), nil
}

func (f *Fitter) fitStruct(t *Type, fields []record.Field) (_ record.Value, err error) {
	fitted := Take(&f.fields, len(t.Parts))
	for i := range t.Parts {
		fitted[i].Name = t.Parts[i].Name
	}
	for i, field := range fields {
		if field.Value.IsNull() {
			continue
		}
		at := i
		if i >= len(t.Parts) || t.Parts[i].Name != field.Name {
			at = f.Place(t.Parts, field.Name)
		}
		if at < 0 || !fitted[at].Value.IsMissing() {
			spelling := cmp.Or(t.Spelling, t.String())
			return record.Null(), fmt.Errorf("the type %s has no place for the field %.60q", spelling, field.Name)
		}
		fitted[at].Value, err = f.Fit(&t.Parts[at], field.Value)
		if err != nil {
			return record.Null(), err
		}
	}
	return record.Object(fitted), nil
}

// Place returns the index of the type that holds a field, or -1.
func (f *Fitter) Place(types []Type, name string) int {
	for i := range types {
		if types[i].Name == name || f.AnyCase && strings.EqualFold(types[i].Name, name) {
			return i
		}
	}
	return -1
}
