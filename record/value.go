// Package record holds the values that flow through a job, the blocks that carry them, and their one encoding.
//
// Text, lists and objects refer to memory that they do not own. A value taken from a block is valid as long as the
// block is; [Value.Clone] makes one that can be kept.
package record

import (
	"math"
	"strings"
	"unsafe"
)

// Kind is the type of a value as a job's author sees it.
type Kind uint8

// The kinds. Their numbers are stored, and give the order of values of different kinds.
const (
	KindNull Kind = iota
	KindBool
	KindNumber
	KindTime
	KindText
	KindList
	KindObject
)

func (k Kind) String() string {
	return [...]string{"null", "a boolean", "a number", "a time", "text", "a list", "an object"}[k]
}

// MaxDepth is how deeply lists and objects may nest.
const MaxDepth = 1000

// form is how a value is held. The numbers are stored.
type form uint8

const (
	formMissing form = iota
	formNull
	formBool
	formInt     // n
	formDecimal // n / 10^scale
	formFloat   // the bits of n
	formDigits  // a JSON number that fits no other form without changing its digits
	formTime
	formText
	formList
	formObject
)

var kindOfForm = [16]Kind{
	formBool: KindBool, formInt: KindNumber, formDecimal: KindNumber, formFloat: KindNumber, formDigits: KindNumber,
	formTime: KindTime, formText: KindText, formList: KindList, formObject: KindObject,
}

// Value is null, a boolean, a number, a time, text, a list or an object. The zero Value is a missing field, which
// behaves as null. It is small enough to travel in registers, so making one never allocates.
type Value struct {
	data  unsafe.Pointer // first byte or element, with the length in n
	n     int64
	form  form
	scale uint8
}

// Field is one member of an object.
type Field struct {
	Name  string
	Value Value
}

// Null returns a null that is present in its record.
func Null() Value { return Value{form: formNull} }

// Bool returns a boolean.
func Bool(b bool) Value {
	if b {
		return Value{form: formBool, n: 1}
	}
	return Value{form: formBool}
}

// Int returns an exact integer.
func Int(n int64) Value { return Value{form: formInt, n: n} }

// Float returns an inexact number, or null for NaN and the infinities.
func Float(f float64) Value {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return Null()
	}
	return Value{form: formFloat, n: int64(math.Float64bits(f))}
}

// Time returns the instant that is unixNanos after the Unix epoch.
func Time(unixNanos int64) Value { return Value{form: formTime, n: unixNanos} }

// Text returns s, which must be UTF-8, as a value.
func Text(s string) Value {
	return Value{form: formText, data: unsafe.Pointer(unsafe.StringData(s)), n: int64(len(s))}
}

// List returns a list that shares items.
func List(items []Value) Value {
	return Value{form: formList, data: unsafe.Pointer(unsafe.SliceData(items)), n: int64(len(items))}
}

// Object returns an object that shares fields, whose names must differ.
func Object(fields []Field) Value {
	return Value{form: formObject, data: unsafe.Pointer(unsafe.SliceData(fields)), n: int64(len(fields))}
}

// View returns b as a string without copying it. The string is valid only while b stays unchanged.
func View(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Kind returns the value's type.
func (v Value) Kind() Kind { return kindOfForm[v.form&15] }

// IsNull reports whether v is null or missing.
func (v Value) IsNull() bool { return v.form <= formNull }

// IsMissing reports whether v stands for a field that its record does not have.
func (v Value) IsMissing() bool { return v.form == formMissing }

// AsBool returns v if it is a boolean.
func (v Value) AsBool() (b, ok bool) { return v.n != 0 && v.form == formBool, v.form == formBool }

// AsInt returns v if it is held as an int64, as integer literals in that range and exact results are.
func (v Value) AsInt() (int64, bool) { return v.n, v.form == formInt }

// AsTime returns v in nanoseconds since the Unix epoch if it is a time.
func (v Value) AsTime() (int64, bool) { return v.n, v.form == formTime }

// AsText returns v if it is text.
func (v Value) AsText() (string, bool) {
	if v.form != formText {
		return "", false
	}
	return v.str(), true
}

func (v Value) str() string { return unsafe.String((*byte)(v.data), int(v.n)) }

// Items returns the elements of a list, and nil for any other value.
func (v Value) Items() []Value {
	if v.form != formList {
		return nil
	}
	return unsafe.Slice((*Value)(v.data), int(v.n))
}

// Fields returns the members of an object, and nil for any other value.
func (v Value) Fields() []Field {
	if v.form != formObject {
		return nil
	}
	return unsafe.Slice((*Field)(v.data), int(v.n))
}

// Get returns the member of an object at path. "a.b" reaches inside a, unless a member is named "a.b".
func (v Value) Get(path string) Value {
	fields := v.Fields()
	for i := range fields {
		if fields[i].Name == path {
			return fields[i].Value
		}
	}
	for i := range fields {
		if rest, ok := below(path, fields[i].Name); ok {
			if found := fields[i].Value.Get(rest); !found.IsMissing() {
				return found
			}
		}
	}
	return Value{}
}

// Inside reports whether a path leads into the field called name, as a.b does into a.
func Inside(path, name string) bool {
	_, inside := below(path, name)
	return inside
}

// Within reports whether a path names the field called name, or leads into it.
func Within(path, name string) bool { return path == name || Inside(path, name) }

// below returns what is left of path inside the field called name.
func below(path, name string) (string, bool) {
	if len(path) > len(name) && path[len(name)] == '.' && path[:len(name)] == name {
		return path[len(name)+1:], true
	}
	return "", false
}

// Clone returns a copy of v that shares no memory with it.
func (v Value) Clone() Value {
	switch v.form {
	case formText, formDigits:
		v.data = unsafe.Pointer(unsafe.StringData(strings.Clone(v.str())))
	case formList:
		items := make([]Value, v.n)
		for i, item := range v.Items() {
			items[i] = item.Clone()
		}
		return List(items)
	case formObject:
		fields := make([]Field, v.n)
		for i, field := range v.Fields() {
			fields[i] = Field{strings.Clone(field.Name), field.Value.Clone()}
		}
		return Object(fields)
	}
	return v
}
