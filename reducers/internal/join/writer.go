package join

import (
	"bytes"
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/internal/codec"
	"github.com/weir/weir/reducers/internal/rows"
	"github.com/weir/weir/windows"
)

// pair is a left row and a right row. In an unmatched row's pair, the other side is not present.
type pair [2]row

func unmatched(side int, r row) (p pair) {
	p[side] = r
	return p
}

// writer turns pairs into output rows.
type writer struct {
	*plan
	rows *rows.Writer
	// absent has the shape that stands in for each side when it is missing.
	absent  [2][]byte
	layouts map[string]*layout // by the shapes of both sides
	current *layout

	shapes, id      []byte
	sources, values []record.Value
	members         []record.Field
}

func newWriter(j *plan, namedLater []string, out keyed.Emitter) *writer {
	return &writer{
		plan:    j,
		rows:    rows.NewWriter(out, j.output),
		layouts: map[string]*layout{},
		absent: [2][]byte{
			codec.AppendShape(nil, j.absentLeft(namedLater)),
			codec.AppendShape(nil, j.inputs[right].Fields),
		},
	}
}

// put emits a pair's row. An interval join gives the zero window.
func (w *writer) put(key keyed.Key, window windows.Span, p pair) {
	shapes := w.absent
	var encoded [2][]byte
	for side := range p {
		if p[side].present {
			shapes[side], encoded[side] = codec.CutRow(p[side].data)
		}
	}
	l := w.useLayout(shapes)
	w.sources = w.sources[:0]
	for side := range p {
		w.sources = w.rows.Decode(w.sources, encoded[side])
		if !p[side].present {
			for range l.inputs[side] {
				w.sources = append(w.sources, record.Null())
			}
		}
	}
	if !p[left].present {
		w.fillLeftKey(l)
	}
	w.sources = append(w.sources, record.Time(window.Start), record.Time(window.End))
	w.values = w.values[:0]
	for _, source := range l.sources {
		w.values = append(w.values, w.sources[source])
	}
	id, span := w.identify(key, window, &p)
	w.rows.Put(id, span, w.values)
}

// retract takes back a pair's row.
func (w *writer) retract(key keyed.Key, window windows.Span, p pair) {
	w.rows.Retract(w.identify(key, window, &p))
}

// useLayout returns the layout for two shapes, and starts a new block if its fields differ from the last row's.
func (w *writer) useLayout(shapes [2][]byte) *layout {
	const mostLayouts = 1 << 10
	w.shapes = record.AppendBytes(w.shapes[:0], shapes[left])
	w.shapes = append(w.shapes, shapes[right]...)
	l := w.layouts[string(w.shapes)]
	if l == nil {
		if len(w.layouts) >= mostLayouts {
			clear(w.layouts)
		}
		l = w.newLayout(codec.ReadShape(shapes[left]), codec.ReadShape(shapes[right]))
		w.layouts[string(w.shapes)] = l
	}
	if l != w.current && !slices.Equal(l.fields, w.rows.Fields()) {
		w.rows.SetFields(l.fields)
	}
	w.current = l
	return l
}

// fillLeftKey gives the key fields of a missing left side the right's values.
func (w *writer) fillLeftKey(l *layout) {
	w.members = w.members[:0]
	for i, name := range l.inputs[right] {
		w.members = append(w.members, record.Field{Name: name, Value: w.sources[len(l.inputs[left])+i]})
	}
	for i, name := range w.by[left] {
		if v := record.Object(w.members).Get(w.by[right][i]); !v.IsNull() {
			w.sources[slices.Index(l.inputs[left], name)] = v
		}
	}
}

// The tags of the parts of an ID, which is stored.
const (
	idAbsent = iota
	idOfInput
	idSerial
	idRightSpelling
)

// identify returns a pair's ID, and a span that ends just after the pair's time.
//
// An ID has the key as the pair's first row spells it, a tagged part for each side, and the window. It also has the key
// as the right row spells it if that differs, because serial numbers from format 1 count each spelling's rows apart.
func (w *writer) identify(key keyed.Key, window windows.Span, p *pair) ([]byte, windows.Span) {
	first := &p[left]
	if !first.present {
		first = &p[right]
	}
	if len(first.spelling) > 0 {
		key = keyed.NewKey(record.View(first.spelling))
	}
	w.id = record.AppendBytes(append(w.id[:0], key.Group()), key.Text)
	for side := range p {
		switch r := &p[side]; {
		case !r.present:
			w.id = append(w.id, idAbsent)
		case len(r.id) > 0:
			w.id = record.AppendBytes(append(w.id, idOfInput), r.id)
		default:
			w.id = binary.AppendVarint(append(w.id, idSerial), r.serial)
			w.id = binary.AppendVarint(w.id, r.time)
		}
	}
	if p[right].present && !bytes.Equal(p[right].spelling, first.spelling) {
		w.id = record.AppendBytes(append(w.id, idRightSpelling), p[right].spelling)
	}
	if w.output.Windowed {
		w.id = window.Append(w.id)
	} else {
		window.End = first.time + 1
	}
	return w.id, window
}

// readID reads the start of a pair's ID.
func readID(id string) (key string, hasLeft bool) {
	r := record.NewReader(unsafe.Slice(unsafe.StringData(id), len(id))[1:])
	return r.Text(), r.Byte() != idAbsent
}

// groupOfID is [keyed.ReducerPlan.GroupOf].
func (j *plan) groupOfID(id string) uint8 {
	key, _ := readID(id)
	return j.groupOfKey(key, id[0])
}

// groupOfKey returns the key group of a key's cells, given the group of the key as it is spelled.
func (j *plan) groupOfKey(key string, spelledGroup uint8) uint8 {
	var scratch []byte
	if matchKey, _ := record.MatchKey(key, len(j.by[left]), &scratch); matchKey != key {
		return keyed.NewKey(matchKey).Group()
	}
	return spelledGroup
}

// isUnmatchedRightWithNull is [spi.Stream.Namesake]. Keys with a null do not match, so in a full join each side may
// give a row for the same such key.
func (j *plan) isUnmatchedRightWithNull(id string) bool {
	key, hasLeft := readID(id)
	if hasLeft {
		return false
	}
	_, hasNull := record.MatchKey(key, len(j.by[left]), new([]byte))
	return hasNull
}
