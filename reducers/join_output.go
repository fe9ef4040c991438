package reducers

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"unsafe"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// joinLayout says where a joined row's fields come from, among the left's values, the right's and the window's.
type joinLayout struct {
	left, right []string
	fields      []string
	sources     []int
}

func (j *joinPlan) layout(left, right []string) *joinLayout {
	l := &joinLayout{left: left, right: right}
	windowed := j.window.kind != windowAll && !j.near
	add := func(name string, source int) { l.fields, l.sources = append(l.fields, name), append(l.sources, source) }
	for i, name := range left {
		if !windowed || !windows.IsField(name) {
			add(name, i)
		}
	}
	for i, name := range right {
		if windowed && windows.IsField(name) || slices.Contains(j.by[joinRight], name) {
			continue
		}
		if slices.Contains(l.fields, name) {
			for slices.Contains(l.fields, name) || slices.Contains(right, name) {
				name += "_right"
			}
		}
		add(name, len(left)+i)
	}
	if windowed {
		add(windows.StartField, len(left)+len(right))
		add(windows.EndField, len(left)+len(right)+1)
	}
	return l
}

// absentLeft returns the fields that stand in for a missing left side: those that the plan knows, and the key's. Where
// it knows none, a later step that names x_right shows that the left has an x.
func (j *joinPlan) absentLeft(named []string) []string {
	fields, implied := slices.Clone(j.inputs[joinLeft].Fields), slices.Clone(j.by[joinLeft])
	for _, name := range named {
		if clashing, suffixed := strings.CutSuffix(name, "_right"); suffixed && fields == nil {
			implied = append(implied, clashing)
		}
	}
	for _, name := range implied {
		if !slices.Contains(fields, name) {
			fields = append(fields, name)
		}
	}
	return fields
}

// joinWriter turns pairs into rows. A missing side is nil.
type joinWriter struct {
	*joinPlan
	rows wholeRowWriter
	// absent has the shape that stands in for each side.
	absent  [2][]byte
	layouts map[string]*joinLayout
	current *joinLayout

	shapes, id     []byte
	inputs, values []record.Value
	members        []record.Field
}

func newJoinWriter(j *joinPlan, named []string, out operator.Emitter) *joinWriter {
	return &joinWriter{
		joinPlan: j, rows: newWholeRowWriter(out, j.output), layouts: map[string]*joinLayout{},
		absent: [2][]byte{appendShape(nil, j.absentLeft(named)), appendShape(nil, j.inputs[joinRight].Fields)},
	}
}

// joinPair is a left row and a right one.
type joinPair [2]joinRow

func joinAlone(side int, row joinRow) (pair joinPair) {
	pair[side] = row
	return pair
}

// groupOfID is [operator.ReducerPlan.GroupOf].
func (j *joinPlan) groupOfID(id string) uint8 {
	key, _ := readJoinID(id)
	return j.groupOfKey(key, id[0])
}

// isLoneRightWithNull is [spi.Stream.Namesake]. Null keys do not match, so each side may give a row that has one.
func (j *joinPlan) isLoneRightWithNull(id string) bool {
	key, hasLeft := readJoinID(id)
	if hasLeft {
		return false
	}
	_, hasNull := record.MatchKey(key, len(j.by[joinLeft]), new([]byte))
	return hasNull
}

// readJoinID reads the start of what [joinWriter.identify] gives.
func readJoinID(id string) (key string, hasLeft bool) {
	r := record.NewReader(unsafe.Slice(unsafe.StringData(id), len(id))[1:])
	return r.Text(), r.Byte() != 0
}

// groupOfKey returns the group of a key's cells, given the group of the key as it is spelled.
func (j *joinPlan) groupOfKey(key string, own uint8) uint8 {
	var scratch []byte
	if shared, _ := record.MatchKey(key, len(j.by[joinLeft]), &scratch); shared != key {
		return operator.NewKey(shared).Group()
	}
	return own
}

// identify returns a pair's ID, and a span that ends just after its time. An ID has the key as the first row spells it,
// and as the second does if that differs: serial numbers from format 1 count each spelling's rows apart.
func (w *joinWriter) identify(key operator.Key, window windows.Span, pair *joinPair) ([]byte, windows.Span) {
	left, right := &pair[joinLeft], &pair[joinRight]
	spelling := left.spelling
	if !left.present {
		spelling = right.spelling
	}
	if len(spelling) > 0 {
		key = operator.NewKey(record.View(spelling))
	}
	w.id = record.AppendBytes(append(w.id[:0], key.Group()), key.Text)
	for i := range pair {
		switch row := &pair[i]; {
		case !row.present:
			w.id = append(w.id, 0)
		case len(row.id) > 0:
			w.id = record.AppendBytes(append(w.id, 1), row.id)
		default:
			w.id = binary.AppendVarint(binary.AppendVarint(append(w.id, 2), row.serial), row.time)
		}
	}
	if right.present && !bytes.Equal(right.spelling, spelling) {
		w.id = record.AppendBytes(append(w.id, 3), right.spelling)
	}
	switch {
	case w.output.Windowed:
		w.id = appendSpan(w.id, window)
	case left.present:
		window.End = left.time + 1
	default:
		window.End = right.time + 1
	}
	return w.id, window
}

func (w *joinWriter) remove(key operator.Key, window windows.Span, pair joinPair) {
	w.rows.withdraw(w.identify(key, window, &pair))
}

func (w *joinWriter) put(key operator.Key, window windows.Span, pair joinPair) {
	shapes, encoded := w.absent, [2][]byte{}
	for side := range pair {
		if pair[side].present {
			shapes[side], encoded[side] = cutSized(pair[side].whole)
		}
	}
	layout := w.turnTo(shapes)
	w.inputs = w.inputs[:0]
	for side, fields := range [...][]string{layout.left, layout.right} {
		if w.inputs = w.rows.decode(w.inputs, encoded[side]); !pair[side].present {
			for range fields {
				w.inputs = append(w.inputs, record.Null())
			}
		}
	}
	if !pair[joinLeft].present {
		w.fillKey(layout)
	}
	w.inputs, w.values = append(w.inputs, record.Time(window.Start), record.Time(window.End)), w.values[:0]
	for _, source := range layout.sources {
		w.values = append(w.values, w.inputs[source])
	}
	id, span := w.identify(key, window, &pair)
	w.rows.write(id, span, w.values)
}

func (w *joinWriter) turnTo(shapes [2][]byte) *joinLayout {
	const mostLayouts = 1 << 10
	w.shapes = append(record.AppendBytes(w.shapes[:0], shapes[joinLeft]), shapes[joinRight]...)
	layout := w.layouts[string(w.shapes)]
	if layout == nil {
		if len(w.layouts) >= mostLayouts {
			clear(w.layouts)
		}
		layout = w.layout(shapeFields(shapes[joinLeft]), shapeFields(shapes[joinRight]))
		w.layouts[string(w.shapes)] = layout
	}
	if layout != w.current && !slices.Equal(layout.fields, w.rows.puts.Fields) {
		w.rows.turnTo(layout.fields)
	}
	w.current = layout
	return layout
}

// fillKey gives the left's key fields the right's values.
func (w *joinWriter) fillKey(layout *joinLayout) {
	w.members = w.members[:0]
	for i, name := range layout.right {
		w.members = append(w.members, record.Field{Name: name, Value: w.inputs[len(layout.left)+i]})
	}
	for i, name := range w.by[joinLeft] {
		if v := record.Object(w.members).Get(w.by[joinRight][i]); !v.IsNull() {
			w.inputs[slices.Index(layout.left, name)] = v
		}
	}
}
