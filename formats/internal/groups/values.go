package groups

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/big"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/weir/weir/internal/isotime"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/timetext"
	"github.com/weir/weir/record"
)

// leastValueBytes is what an item or member counts for at least, so that a run of nulls cannot fill the memory.
const leastValueBytes = 4

// Values makes the values of one block from what files store, in memory that it uses again for the next.
type Values struct {
	zone *time.Location
	// size is about how long the current row is.
	size, limit int

	text   []byte
	items  []record.Value
	fields []record.Field
	// open has the members of the lists and objects that are still being read, innermost last.
	open []record.Field
	big  big.Int
}

func (v *Values) reset() {
	v.size, v.text, v.items, v.fields, v.open = 0, v.text[:0], v.items[:0], v.fields[:0], v.open[:0]
}

// TooLong reports whether the current row will be left out for its length.
func (v *Values) TooLong() bool { return v.size > v.limit }

// MostBytes returns the length of the longest page or block that is to be read.
func (v *Values) MostBytes() int { return max(256<<20, 2*v.limit) }

// Begin starts a list or an object, which later takes its result.
func (v *Values) Begin() int { return len(v.open) }

// Add adds a member to the list or object that was begun last.
func (v *Values) Add(name string, value record.Value) {
	if v.size += len(name) + leastValueBytes; !v.TooLong() {
		v.open = append(v.open, record.Field{Name: name, Value: value})
	}
}

// List ends a list.
func (v *Values) List(begun int) record.Value {
	start := len(v.items)
	for _, item := range v.open[begun:] {
		v.items = append(v.items, item.Value)
	}
	v.open = v.open[:begun]
	return record.List(v.items[start:])
}

// Object ends an object. Of members with one name, the last wins.
func (v *Values) Object(begun int) record.Value {
	start := len(v.fields)
	v.fields, v.open = append(v.fields, v.open[begun:]...), v.open[:begun]
	return record.Object(record.Unique(v.fields[start:]))
}

// Name returns the name that a map's key has in an object.
func (v *Values) Name(key record.Value) string {
	name, ok := key.AsText()
	if !ok {
		name = v.keep(key.AppendText(v.text, v.zone))
	}
	return name
}

// keep takes v.text with more appended to it, and returns that part.
func (v *Values) keep(longer []byte) string {
	added := longer[len(v.text):]
	if v.size += len(added); !v.TooLong() {
		v.text = longer
	}
	return record.View(added)
}

// Bytes returns b, which it shares, as text. Bytes that are not UTF-8 become \x and their hex digits.
func (v *Values) Bytes(b []byte) record.Value {
	if v.size += len(b); v.TooLong() {
		return record.Null()
	}
	if utf8.Valid(b) {
		return record.Text(record.View(b))
	}
	v.size -= len(b)
	return record.Text(v.keep(hex.AppendEncode(append(v.text, `\x`...), b)))
}

// UUID returns 16 bytes in their usual spelling.
func (v *Values) UUID(b []byte) record.Value {
	text := hex.AppendEncode(v.text, b[:4])
	for _, part := range [...][]byte{b[4:6], b[6:8], b[8:10], b[10:16]} {
		text = hex.AppendEncode(append(text, '-'), part)
	}
	return record.Text(v.keep(text))
}

// Unsigned returns n as a number.
func (v *Values) Unsigned(n uint64) record.Value {
	return v.scaled(strconv.AppendUint(v.text, n, 10), 0)
}

// Float32 returns the number that f's shortest spelling stands for, so that 0.1 stays 0.1.
func (v *Values) Float32(f float32) record.Value {
	var room [32]byte
	wide, _ := strconv.ParseFloat(record.View(strconv.AppendFloat(room[:0], float64(f), 'g', -1, 32)), 64)
	return record.Float(wide)
}

// Decimal returns n / 10^scale with all its places, but for the zeros that end a wide scale.
func (v *Values) Decimal(n int64, scale int) record.Value {
	return v.scaled(strconv.AppendInt(v.text, n, 10), scale)
}

// WideDecimal is Decimal for an integer in big-endian two's complement.
func (v *Values) WideDecimal(b []byte, scale int) record.Value {
	for len(b) > 1 && int8(b[0]) == int8(b[1])>>7 {
		b = b[1:] // it only repeats the sign
	}
	if len(b) > record.MaxDigits {
		panic("a decimal has thousands of digits")
	}
	if len(b) > 8 {
		if v.big.SetBytes(b); int8(b[0]) < 0 {
			v.big.Sub(&v.big, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
		}
		return v.scaled(v.big.Append(v.text, 10), scale)
	}
	var n int64
	for i, c := range b {
		if n = n<<8 | int64(c); i == 0 {
			n = int64(int8(c))
		}
	}
	return v.Decimal(n, scale)
}

// scaled puts a point into the integer that text has after v.text.
func (v *Values) scaled(text []byte, scale int) record.Value {
	if scale < 0 || scale > record.MaxDigits {
		panic("a decimal has a scale of " + strconv.Itoa(scale))
	}
	if first := len(v.text); scale > 0 {
		if text[first] == '-' {
			first++
		}
		insert := func(at int, c byte) {
			text = append(text, 0)
			copy(text[at+1:], text[at:])
			text[at] = c
		}
		for len(text)-first <= scale {
			insert(first, '0')
		}
		insert(len(text)-scale, '.')
	}
	if scale >= schema.WideScale {
		// So many places are room for later values, and say nothing of this one.
		text = bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
	}
	number, _ := record.ParseNumber(v.keep(text))
	return number
}

// Timestamp returns the time that is n units after 1970 began: in UTC, or if local, on the clocks of the job's zone.
func (v *Values) Timestamp(n int64, unit time.Duration, local bool) record.Value {
	perSecond := int64(time.Second / unit)
	t := time.Unix(n/perSecond, n%perSecond*int64(unit)).UTC()
	if local {
		t = isotime.InZone(t, v.zone)
	}
	return v.Time(t)
}

// Time returns t, as text if it is too far off for a time, as the 9999-12-31 of many tables is.
func (v *Values) Time(t time.Time) record.Value {
	if nanos, err := timetext.Nanos(t); err == nil {
		return record.Time(nanos)
	}
	return record.Text(v.keep(t.AppendFormat(v.text, time.RFC3339Nano)))
}

// Date returns the day that is so many after 1970-01-01, as text.
func (v *Values) Date(days int64) record.Value {
	return record.Text(v.keep(time.Unix(days*24*60*60, 0).UTC().AppendFormat(v.text, time.DateOnly)))
}

// Clock returns the time of day that is n units after midnight, as text. Its hours go on past 23, since some writers
// allow 24:00:00 or store any duration so.
func (v *Values) Clock(n int64, unit time.Duration) record.Value {
	text, since := v.text, time.Duration(n)*unit
	if since < 0 {
		text, since = append(text, '-'), -since
	}
	if since < 10*time.Hour {
		text = append(text, '0')
	}
	text = strconv.AppendInt(text, int64(since/time.Hour), 10)
	return record.Text(v.keep(time.Unix(0, int64(since)).UTC().AppendFormat(text, ":04:05.999999999")))
}

// Interval returns 12 bytes that count months, days and milliseconds as an ISO 8601 duration, such as P1M2DT3.5S.
func (v *Values) Interval(b []byte) record.Value {
	months, days := binary.LittleEndian.Uint32(b), binary.LittleEndian.Uint32(b[4:])
	seconds := strconv.FormatFloat(float64(binary.LittleEndian.Uint32(b[8:]))/1000, 'f', -1, 64)
	return record.Text(v.keep(fmt.Appendf(v.text, "P%dM%dDT%sS", months, days, seconds)))
}
