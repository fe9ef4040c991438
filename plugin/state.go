package plugin

import (
	"bytes"
	"encoding"
	"fmt"
	"math"
	"reflect"

	"github.com/fxamacker/cbor/v2"

	"github.com/weir/weir/plugin/spi"
)

// The CBOR library's default limits guard against untrusted input. Here they would only refuse a large state that the
// plugin itself has saved, so they are lifted.
var (
	stateEncoding, _ = cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.UserBufferEncMode()
	stateDecoding, _ = cbor.DecOptions{
		MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32, MaxNestedLevels: math.MaxUint16,
		UTF8: cbor.UTF8DecodeInvalid,
	}.DecMode()
)

// appendState appends an actor's state or a receiver's position.
func appendState(dst []byte, state any) ([]byte, error) {
	buffer := bytes.NewBuffer(dst)
	err := stateEncoding.MarshalToBuffer(state, buffer)
	return buffer.Bytes(), err
}

func readState(saved []byte, state any) error {
	if len(saved) == 0 {
		return nil
	}
	if err := stateDecoding.Unmarshal(saved, state); err != nil {
		return spi.Fatal(fmt.Errorf(
			"what is saved does not fit a %v; go back to the earlier plugin, or start the step afresh with --reset: %w",
			reflect.TypeOf(state).Elem(), err))
	}
	return nil
}

func savesItself(t reflect.Type) bool {
	if t.Kind() != reflect.Pointer {
		t = reflect.PointerTo(t)
	}
	return t.Implements(reflect.TypeFor[encoding.BinaryMarshaler]()) || t.Implements(reflect.TypeFor[cbor.Marshaler]())
}

// mustBeStorable panics if some part of a value of type t would silently be lost in saving. name is the step's.
func mustBeStorable(name string, t reflect.Type) {
	c := storageCheck{step: name, seen: map[reflect.Type]bool{}}
	c.check(t)
}

type storageCheck struct {
	step string
	seen map[reflect.Type]bool
}

func (c storageCheck) refuse(format string, args ...any) {
	panic("plugin: " + c.step + " " + fmt.Sprintf(format, args...))
}

func (c storageCheck) check(t reflect.Type) {
	c.checkEmbedded(t)
	if c.seen[t] || t.Kind() != reflect.Pointer && savesItself(t) {
		return
	}
	c.seen[t] = true
	switch t.Kind() {
	case reflect.Map:
		c.check(t.Key())
		c.check(t.Elem())
	case reflect.Pointer, reflect.Slice, reflect.Array:
		c.check(t.Elem())
	case reflect.Func, reflect.Chan, reflect.Complex64, reflect.Complex128:
		c.refuse("cannot save a %v", t)
	case reflect.Interface:
		c.refuse("cannot save a %v, whose value would come back as another type; "+
			"use that value's type, or record.Value", t)
	case reflect.Struct:
		for field := range t.Fields() {
			c.checkField(t, field)
		}
	}
}

// checkEmbedded refuses a struct that inherits a marshalling method, which would leave out the struct's other fields.
func (c storageCheck) checkEmbedded(t reflect.Type) {
	if t.Kind() != reflect.Struct || t.NumField() <= 1 {
		return
	}
	for field := range t.Fields() {
		if field.Anonymous && savesItself(field.Type) {
			c.refuse("would save nothing of %v but the %v that it embeds; give that field a name", t, field.Type)
		}
	}
}

func (c storageCheck) checkField(t reflect.Type, field reflect.StructField) {
	if field.Tag.Get("cbor") == "-" || field.Name == "_" {
		return
	}
	if field.Tag.Get("json") == "-" && field.Tag.Get("cbor") == "" {
		c.refuse("would not save the field %s of %v, for its json tag; add the tag cbor:%[1]q", field.Name, t)
	}
	if !field.IsExported() && (!field.Anonymous || field.Type.Kind() != reflect.Struct) {
		c.refuse("cannot save the field %s of %v; start its name with a capital", field.Name, t)
	}
	c.check(field.Type)
}
