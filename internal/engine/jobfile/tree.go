package jobfile

import (
	"maps"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"

	"github.com/weir/weir/internal/suggest"
)

// maxExpanded bounds the size of a node with all its aliases written out, in about bytes.
const maxExpanded = 4 << 20

type nodeKind uint8

const (
	broken nodeKind = iota // its problem has been reported
	absent                 // nothing follows the key or the dash
	scalar
	list
	mapping
)

func (k nodeKind) String() string {
	return [...]string{"a bad value", "nothing", "a single value", "a list", "a mapping"}[k]
}

// A node is a YAML value with its aliases and merges resolved. Aliases share nodes, so none is changed once built.
type node struct {
	kind  nodeKind
	line  int
	text  string
	items []*node
	pairs []pair
	// block says that a scalar was written under | or >, and quoted that it was in quotes.
	block, quoted bool
	// comment is what follows an unquoted scalar on its line, and so may have been meant as part of it.
	comment      string
	size, height int
}

type pair struct {
	key   string
	line  int
	value *node
}

func (n *node) find(key string) *pair {
	if i := slices.IndexFunc(n.pairs, func(p pair) bool { return p.key == key }); i >= 0 {
		return &n.pairs[i]
	}
	return nil
}

// A builder turns one YAML document into nodes.
type builder struct {
	*loader
	comments map[*token.Token]string
	anchors  map[string]*node
	tooBig   bool
}

func lineOf(n ast.Node) int { return n.GetToken().Position.Line }

// build converts the value of key, which is empty at the top.
func (b *builder) build(source ast.Node, key string, depth int) *node {
	n := &node{line: lineOf(source)}
	if depth > maxDepth {
		n.height = depth
	} else if !b.tooBig {
		n = b.convert(source, key, depth)
	}
	switch {
	case b.tooBig:
	case n.height > maxDepth:
		b.tooBig = !b.failDepth(n.line)
	case n.size > maxExpanded:
		b.tooBig = !b.fail(n.line, "with its aliases written out, this is larger than %d MiB", maxExpanded>>20)
	}
	return n
}

func (b *builder) convert(source ast.Node, key string, depth int) *node {
	t := source.GetToken()
	n := &node{line: t.Position.Line}
	switch source := source.(type) {
	case *ast.AnchorNode:
		n = b.build(source.Value, key, depth+1)
		b.anchors[source.Name.GetToken().Value] = n
		return n
	case *ast.AliasNode:
		name := source.Value.GetToken().Value
		if target, ok := b.anchors[name]; ok {
			return target
		}
		if b.isSecret(key) || len(b.anchors) == 0 {
			b.fail(n.line, "YAML takes a leading * for an alias; write %s", b.form(key, quote("*"+name)))
		} else {
			b.fail(n.line, "no anchor above is called %q%s (as text, write %s)", name,
				suggest.Suggest(name, slices.Sorted(maps.Keys(b.anchors))), b.form(key, quote("*"+name)))
		}
	case *ast.TagNode:
		b.fail(n.line, "YAML takes a leading ! for a tag; put the whole value in single quotes")
	case *ast.SequenceNode:
		n.kind = list
		for _, item := range source.Values {
			n.items = append(n.items, n.adopt(b.build(item, key, depth+1)))
		}
	case *ast.MappingNode:
		n.kind = mapping
		b.fill(n, source, depth)
	case *ast.LiteralNode:
		if source.Value.Value == "" {
			b.fail(n.line, "YAML takes %s for the start of a block of text; write %s", t.Value, b.form(key, quote(t.Value)))
			break
		}
		n.kind, n.text, n.block = scalar, strings.TrimSuffix(source.Value.Value, "\n"), true
	case ast.ScalarNode:
		b.fillScalar(n, t, key)
	default:
		b.fail(n.line, "a %s file has no use for this YAML (%s); if it is text, put it in single quotes", b.holds, source.Type())
	}
	n.size += 16 + len(n.text)
	return n
}

func (n *node) adopt(child *node) *node {
	n.size += child.size
	n.height = max(n.height, child.height+1)
	return child
}

func (b *builder) fillScalar(n *node, t *token.Token, key string) {
	switch t.Type {
	case token.ImplicitNullType:
		n.kind = absent
	case token.SingleQuoteType, token.DoubleQuoteType:
		n.kind, n.text, n.quoted = scalar, t.Value, true
	default:
		// The parser drops such a tab without a word, joining what stands around it.
		if written := strings.TrimSpace(t.Origin); strings.Contains(written, "\t") {
			b.fail(n.line, "a value with a tab in it needs quotes; write %s", b.form(key, quote(written)))
			return
		}
		n.kind, n.text, n.comment = scalar, t.Value, b.comments[t]
	}
}

func (b *builder) fill(n *node, source *ast.MappingNode, depth int) {
	var merged []pair
	lines := map[string]int{}
	for _, entry := range source.Values {
		if entry.Key.IsMergeKey() {
			merged = append(merged, b.merge(n.adopt(b.build(entry.Value, "<<", depth+1)))...)
			continue
		}
		key := n.adopt(b.build(entry.Key, "", depth+1))
		if key.kind != scalar {
			if key.kind != broken {
				b.fail(key.line, "a key is a name, not %s", key.kind)
			}
			continue
		}
		p := pair{key.text, lineOf(entry.Key), n.adopt(b.build(entry.Value, key.text, depth+1))}
		if source.IsFlowStyle && entry.Start.Type != token.MappingValueType {
			b.strayWord(n, p)
			continue
		}
		if first, repeated := lines[p.key]; repeated {
			b.fail(p.line, "%q is written twice; the first is on line %d", p.key, first)
			continue
		}
		if p.value.kind == absent {
			p.value = &node{kind: absent, line: p.line}
		}
		lines[p.key] = p.line
		n.pairs = append(n.pairs, p)
	}
	// Merged keys come first, so that a `set` can build on them.
	var inherited []pair
	for _, p := range merged {
		if _, overridden := lines[p.key]; !overridden {
			lines[p.key] = p.line
			inherited = append(inherited, p)
		}
	}
	n.pairs = append(inherited, n.pairs...)
}

// merge returns the pairs that `<<` brings in.
func (b *builder) merge(from *node) []pair {
	pairs := slices.Clone(from.pairs)
	for _, item := range from.items {
		pairs = append(pairs, b.merge(item)...)
	}
	if from.kind == scalar || from.kind == absent {
		b.fail(from.line, "<< takes a mapping, not %s", from.kind)
	}
	return pairs
}

// strayWord reports a word in braces that has no colon after it, as the b of `{by: a, b}`.
func (b *builder) strayWord(n *node, word pair) {
	var last *pair
	if len(n.pairs) > 0 {
		last = &n.pairs[len(n.pairs)-1]
	}
	switch {
	case last != nil && b.isSecret(last.key):
		b.fail(word.line, "a key with no value follows %s; if the comma is part of its value, write %s", last.key, b.form(last.key, ""))
	case last != nil && last.value.text != "":
		whole := last.value.text + ", " + word.key
		b.fail(word.line, "%q is a key with no value; if it belongs to %s, write %s", word.key, last.key, b.form(last.key, quote(whole)))
		last.value = &node{line: last.line, text: whole}
		return
	default:
		b.fail(word.line, "%q is a key with no value; a list goes in brackets, not braces", word.key)
	}
	n.kind = broken
}
