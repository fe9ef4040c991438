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

// The library's limits guard against strangers. Here they would only refuse a large state that was saved earlier.
var (
	stateEncoding, _ = cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.UserBufferEncMode()
	stateDecoding, _ = cbor.DecOptions{
		MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32, MaxNestedLevels: math.MaxUint16, UTF8: cbor.UTF8DecodeInvalid,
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
		return spi.Fatal(fmt.Errorf("what is saved does not fit a %v; go back to the earlier plugin, or start the step afresh with --reset: %w",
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

// mustBeStorable refuses a type of which a part would silently be lost.
func mustBeStorable(name string, t reflect.Type) {
	seen := map[reflect.Type]bool{}
	var check func(t reflect.Type)
	check = func(t reflect.Type) {
		if t.Kind() == reflect.Struct && t.NumField() > 1 {
			for field := range t.Fields() {
				if field.Anonymous && savesItself(field.Type) {
					panic(fmt.Sprintf("plugin: %s would save nothing of %v but the %v that it embeds; give that field a name", name, t, field.Type))
				}
			}
		}
		if seen[t] || t.Kind() != reflect.Pointer && savesItself(t) {
			return
		}
		switch seen[t] = true; t.Kind() {
		case reflect.Map:
			check(t.Key())
			check(t.Elem())
		case reflect.Pointer, reflect.Slice, reflect.Array:
			check(t.Elem())
		case reflect.Func, reflect.Chan, reflect.Complex64, reflect.Complex128:
			panic(fmt.Sprintf("plugin: %s cannot save a %v", name, t))
		case reflect.Interface:
			panic(fmt.Sprintf("plugin: %s cannot save a %v, whose value would come back as another type; use that value's type, or record.Value", name, t))
		case reflect.Struct:
			for field := range t.Fields() {
				if field.Tag.Get("cbor") == "-" || field.Name == "_" {
					continue
				}
				if field.Tag.Get("json") == "-" && field.Tag.Get("cbor") == "" {
					panic(fmt.Sprintf("plugin: %s would not save the field %s of %v, for its json tag; add the tag cbor:%[2]q", name, field.Name, t))
				}
				if !field.IsExported() && (!field.Anonymous || field.Type.Kind() != reflect.Struct) {
					panic(fmt.Sprintf("plugin: %s cannot save the field %s of %v; start its name with a capital", name, field.Name, t))
				}
				check(field.Type)
			}
		}
	}
	check(t)
}
