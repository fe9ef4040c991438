package elasticsearch

import "github.com/weir/weir/record"

// mostTyped keeps the fields of indexes that are named after times from piling up in memory.
const mostTyped = 1 << 14

// typedFields knows the fields in which an index has stored a value, and which therefore have their type. The first value
// decides a field's type, so documents that bring a new field must reach the server in order.
type typedFields struct {
	// paths has each field's index and path.
	paths map[string]bool
	path  []byte
}

// hasAll reports whether some actions bring no new field.
func (t *typedFields) hasAll(blocks []*record.Block, actions []*action) bool {
	hasAll := true
	for _, a := range actions {
		t.visit(blocks, a, func(path []byte) { hasAll = hasAll && t.paths[string(path)] })
		if !hasAll {
			return false
		}
	}
	return true
}

// add notes the fields of those actions that the server has stored.
func (t *typedFields) add(blocks []*record.Block, actions []*action) {
	if t.paths == nil || len(t.paths) > mostTyped {
		t.paths = map[string]bool{}
	}
	note := func(path []byte) {
		if !t.paths[string(path)] {
			t.paths[string(path)] = true
		}
	}
	for _, a := range actions {
		if a.stored {
			t.visit(blocks, a, note)
		}
	}
}

// visit calls do with the path of each value that an action puts.
func (t *typedFields) visit(blocks []*record.Block, a *action, do func(path []byte)) {
	if a.source == nil {
		return
	}
	block := blocks[a.block]
	for i, name := range block.Fields {
		t.path = append(t.path[:0], a.index...)
		t.path = append(t.path, '/')
		t.path = append(t.path, name...)
		visitValue(t.path, block.Columns[i][a.row], do)
	}
}

func visitValue(path []byte, v record.Value, do func(path []byte)) {
	switch v.Kind() {
	case record.KindNull:
	case record.KindList:
		for _, item := range v.Items() {
			visitValue(path, item, do)
		}
	case record.KindObject:
		// Even an empty object makes its field one of objects.
		path = append(path, '.')
		do(path)
		for _, field := range v.Fields() {
			visitValue(append(path, field.Name...), field.Value, do)
		}
	default:
		do(path)
	}
}
