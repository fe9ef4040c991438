package jobfile

import (
	"github.com/weir/weir/plugin/spi"
)

// typedNames reads a list of names in which an item may be `name: type`, or else a mapping, which only gives types.
func (l *loader) typedNames(s slot, n *node) ([]string, bool) {
	switch n.kind {
	case mapping:
		return nil, l.types(s, n)
	case list:
		ok := true
		bare := &node{kind: list, line: n.line}
		for _, item := range n.items {
			if item.kind != mapping {
				bare.items = append(bare.items, item)
				continue
			}
			ok = l.types(s, item) && ok
			for _, p := range item.pairs {
				bare.items = append(bare.items, &node{kind: scalar, line: p.line, text: p.key})
			}
		}
		names, valid := l.names(s, bare)
		return names, ok && valid
	}
	return l.names(s, n)
}

func (l *loader) types(s slot, n *node) bool {
	return l.eachPair(s, n, "name: type", func(s slot, value *node) bool {
		spelling, ok := l.text(s, value)
		*s.Types = append(*s.Types, spi.FieldType{Name: s.key, Type: spelling})
		return ok
	})
}
