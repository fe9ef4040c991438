package typed

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"
	"unsafe"

	"github.com/weir/weir/record"
)

// member is a field of a struct.
type member struct {
	*coder
	name     string
	offset   uintptr
	optional bool
}

// membersOf lists the exported fields of a struct, and those of the structs that it embeds.
func membersOf(t reflect.Type, outer []reflect.Type) ([]member, error) {
	var members []member
	for field := range t.Fields() {
		tag := field.Tag.Get("json")
		name, flags, _ := strings.Cut(tag, ",")
		switch {
		case tag == "-":
		case isEmbedded(field):
			inner, err := membersOf(field.Type, outer)
			if err != nil {
				return nil, err
			}
			for _, m := range inner {
				m.offset += field.Offset
				members = append(members, m)
			}
		case field.IsExported():
			c, err := compile(field.Type, outer)
			if err != nil {
				return nil, fmt.Errorf("%s.%s: %w", t, field.Name, err)
			}
			optional := field.Type.Kind() == reflect.Pointer || strings.Contains(flags, "omit")
			members = append(members, member{c, cmp.Or(name, snakeCase(field.Name)), field.Offset, optional})
		}
	}
	for i, m := range members {
		if slices.ContainsFunc(members[:i], func(other member) bool { return other.name == m.name }) {
			return nil, fmt.Errorf("%s has two fields called %q", t, m.name)
		}
	}
	if len(members) == 0 && t.NumField() > 0 {
		return nil, fmt.Errorf("%s has no exported field", t)
	}
	return members, nil
}

// isEmbedded reports whether a field is a struct whose fields count as those of the one around it.
func isEmbedded(field reflect.StructField) bool {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return field.Anonymous && name == "" && isRow(field.Type)
}

// isRow reports whether t is a struct that stands for its fields, and not for one value as a time does.
func isRow(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t != reflect.TypeFor[record.Value]() && !reflect.PointerTo(t).Implements(reflect.TypeFor[textual]())
}

// snakeCase spells WindowStart as window_start, and HTTPStatus as http_status.
func snakeCase(name string) string {
	var spelled []rune
	letters := []rune(name)
	for i, r := range letters {
		if i > 0 && unicode.IsUpper(r) && letters[i-1] != '_' {
			rest := string(letters[i+1:])
			if !unicode.IsUpper(letters[i-1]) || rest != "" && rest != "s" && unicode.IsLower(letters[i+1]) {
				spelled = append(spelled, '_')
			}
		}
		spelled = append(spelled, unicode.ToLower(r))
	}
	return string(spelled)
}

func objectCoder(members []member) *coder {
	return &coder{
		decode: func(s *Scratch, v record.Value, to unsafe.Pointer) error {
			if v.Kind() != record.KindObject {
				return mismatch(v, "an object")
			}
			for _, m := range members {
				if err := m.read(s, v.Get(m.name), unsafe.Add(to, m.offset)); err != nil {
					return fmt.Errorf("%s: %w", m.name, err)
				}
			}
			return nil
		},
		encode: func(from unsafe.Pointer) (record.Value, error) {
			fields := make([]record.Field, len(members))
			for i, m := range members {
				v, err := m.encode(unsafe.Add(from, m.offset))
				if err != nil {
					return v, fmt.Errorf("%s: %w", m.name, err)
				}
				fields[i] = record.Field{Name: m.name, Value: v}
			}
			return record.Object(fields), nil
		},
	}
}

// The containers need reflection, since only that can make a value of a type that is not named here.
var containers = map[reflect.Kind]func(t reflect.Type, element *coder) *coder{
	reflect.Pointer: pointerCoder, reflect.Slice: sliceCoder, reflect.Map: mapCoder,
}

func pointerCoder(t reflect.Type, element *coder) *coder {
	return &coder{
		decode: func(s *Scratch, v record.Value, to unsafe.Pointer) error {
			target := reflect.New(t.Elem()).UnsafePointer()
			*(*unsafe.Pointer)(to) = target
			return element.decode(s, v, target)
		},
		encode: func(from unsafe.Pointer) (record.Value, error) {
			if target := *(*unsafe.Pointer)(from); target != nil {
				return element.encode(target)
			}
			return record.Null(), nil
		},
	}
}

func sliceCoder(t reflect.Type, element *coder) *coder {
	return &coder{
		decode: func(s *Scratch, v record.Value, to unsafe.Pointer) error {
			if v.Kind() != record.KindList {
				return mismatch(v, "a list")
			}
			slice := reflect.NewAt(t, to).Elem()
			slice.Set(reflect.MakeSlice(t, len(v.Items()), len(v.Items())))
			for i, item := range v.Items() {
				if err := element.read(s, item, slice.Index(i).Addr().UnsafePointer()); err != nil {
					return err
				}
			}
			return nil
		},
		encode: func(from unsafe.Pointer) (_ record.Value, err error) {
			slice := reflect.NewAt(t, from).Elem()
			items := make([]record.Value, slice.Len())
			for i := 0; i < len(items) && err == nil; i++ {
				items[i], err = element.encode(slice.Index(i).Addr().UnsafePointer())
			}
			return record.List(items), err
		},
	}
}

func mapCoder(t reflect.Type, element *coder) *coder {
	return &coder{
		decode: func(s *Scratch, v record.Value, to unsafe.Pointer) error {
			if v.Kind() != record.KindObject {
				return mismatch(v, "an object")
			}
			entries, value := reflect.NewAt(t, to).Elem(), reflect.New(t.Elem())
			entries.Set(reflect.MakeMap(t))
			for _, field := range v.Fields() {
				value.Elem().SetZero()
				if err := element.read(s, field.Value, value.UnsafePointer()); err != nil {
					return fmt.Errorf("%s: %w", field.Name, err)
				}
				entries.SetMapIndex(reflect.ValueOf(s.keep(field.Name)).Convert(t.Key()), value.Elem())
			}
			return nil
		},
		encode: func(from unsafe.Pointer) (record.Value, error) {
			var fields []record.Field
			value := reflect.New(t.Elem())
			for key, entry := range reflect.NewAt(t, from).Elem().Seq2() {
				value.Elem().Set(entry)
				name := key.String()
				_, nameErr := encodeText(unsafe.Pointer(&name))
				v, err := element.encode(value.UnsafePointer())
				if err = cmp.Or(nameErr, err); err != nil {
					return v, err
				}
				fields = append(fields, record.Field{Name: name, Value: v})
			}
			slices.SortFunc(fields, func(a, b record.Field) int { return strings.Compare(a.Name, b.Name) })
			return record.Object(fields), nil
		},
	}
}
