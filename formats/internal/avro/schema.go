package avro

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

// node is a part of a schema. Only what reading needs is checked. The library's parser enforces all of Avro's rules,
// and so refuses files that are in use, such as fastavro's with two arrays in a union.
type node struct {
	kind, logical          string
	size, precision, scale int
	// unit is set for a time of day or a timestamp.
	unit    time.Duration
	fields  []field
	symbols []string
	// inner has a union's branches, an array's item or a map's value.
	inner []*node
}

type field struct {
	name string
	node *node
}

// named has the types that a schema has defined so far, by their full names.
type named map[string]*node

func parseSchema(text string) (*node, error) {
	var tree any
	if err := json.Unmarshal([]byte(text), &tree); err != nil {
		return nil, err
	}
	return named{}.parse(tree, "")
}

func (known named) parse(tree any, space string) (*node, error) {
	switch tree := tree.(type) {
	case string:
		switch tree {
		case "null", "boolean", "int", "long", "float", "double", "bytes", "string":
			return &node{kind: tree}, nil
		}
		for _, name := range []string{space + "." + tree, tree, "." + tree} {
			if n := known[name]; n != nil {
				return n, nil
			}
		}
		return nil, fmt.Errorf("there is no type %.40q", tree)
	case []any:
		return known.around(&node{kind: "union"}, space, tree...)
	case map[string]any:
		return known.parseObject(tree, space)
	}
	return nil, errors.New("a type is missing")
}

func (known named) around(n *node, space string, trees ...any) (*node, error) {
	for _, tree := range trees {
		inner, err := known.parse(tree, space)
		if err != nil {
			return nil, err
		}
		n.inner = append(n.inner, inner)
	}
	return n, nil
}

func attribute[T any](object any, name string) T {
	attributes, _ := object.(map[string]any)
	value, _ := attributes[name].(T)
	return value
}

func (known named) parseObject(tree map[string]any, space string) (*node, error) {
	n := &node{
		kind: attribute[string](tree, "type"), logical: attribute[string](tree, "logicalType"),
		size: int(attribute[float64](tree, "size")), scale: int(attribute[float64](tree, "scale")),
		precision: int(attribute[float64](tree, "precision")),
	}
	if logical, unit, _ := strings.Cut(strings.Replace(n.logical, "local-", "local", 1), "-"); strings.Contains(logical, "time") {
		n.logical, n.unit = logical, map[string]time.Duration{"millis": time.Millisecond, "micros": time.Microsecond, "nanos": 1}[unit]
	}
	switch n.kind {
	case "array":
		return known.around(n, space, tree["items"])
	case "map":
		return known.around(n, space, tree["values"])
	case "boolean", "int", "long", "float", "double", "bytes", "string":
		return n, nil
	case "error":
		n.kind = "record"
	case "record", "enum", "fixed":
	default:
		return known.parse(tree["type"], space)
	}
	name := attribute[string](tree, "name")
	if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
		space, name = name[:dot], name[dot+1:]
	} else if own, ok := tree["namespace"].(string); ok {
		space = own
	}
	known[space+"."+name] = n
	for _, symbol := range attribute[[]any](tree, "symbols") {
		n.symbols = append(n.symbols, fmt.Sprint(symbol))
	}
	for _, member := range attribute[[]any](tree, "fields") {
		inner, err := known.parse(attribute[any](member, "type"), space)
		if err != nil {
			return nil, err
		}
		name, renamed := attribute[any](member, nameKey).(string)
		if !renamed {
			name = attribute[string](member, "name")
		}
		n.fields = append(n.fields, field{name, inner})
	}
	return n, nil
}
