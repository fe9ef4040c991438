package jobfile

import (
	"encoding"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/suggest"
	"github.com/weir/weir/plugin/spi"
)

// A slot is an option that is being set.
type slot struct {
	spi.Option
	// label starts each message, and key is what the author wrote before the value.
	label, key string
}

// show returns a value for a message.
func (s slot) show(text string) string {
	if s.Secret {
		return "the value"
	}
	return strconv.Quote(text)
}

// entry returns the slot of one key in the option's mapping.
func (s slot) entry(key string) slot {
	s.label, s.key = s.label+": "+key, key
	return s
}

func baseType(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// setting reads a setting of the job itself into what target points at.
func (l *loader) setting(p pair, target any) bool {
	return l.set(slot{spi.Option{Required: true, Field: reflect.ValueOf(target).Elem()}, p.key, p.key}, p.value)
}

// set fills an option's field from a node.
func (l *loader) set(s slot, n *node) bool {
	target := reflect.New(baseType(s.Field.Type()))
	if !l.present(s, n) || !l.decode(s, n, target) {
		return false
	}
	if s.Field.Kind() == reflect.Pointer {
		s.Field.Set(target)
		return true
	}
	value := target.Elem()
	s.Field.Set(value)
	// A zero stands for "not given" in such a field, so the step could not tell what was asked for.
	defaulted := s.Default != "" && !isZeroText(value.Type(), s.Default)
	switch kind := value.Kind(); {
	case (kind == reflect.String || kind == reflect.Slice) && value.Len() == 0 && (s.Required || defaulted):
		return l.fail(n.line, "%s: the value is empty", s.label)
	case (value.CanInt() || value.CanFloat()) && value.IsZero() && defaulted && !isTextual(value.Type()):
		return l.fail(n.line, "%s: it must be more than zero; the default is %s", s.label, s.Default)
	}
	return true
}

func isZeroText(t reflect.Type, text string) bool {
	value := reflect.New(t)
	return parseScalar(value, text) == nil && value.Elem().IsZero()
}

func isTextual(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func (l *loader) present(s slot, n *node) bool {
	if n.kind != absent {
		return n.kind != broken
	}
	if _, rest, found := strings.Cut(l.line(n.line), s.key+": #"); found {
		return l.fail(n.line, "%s: YAML takes # for a comment, which leaves no value; write %s", s.label, l.form(s.key, quote("#"+rest)))
	}
	return l.fail(n.line, "%s: no value is given", s.label)
}

func (l *loader) decode(s slot, n *node, target reflect.Value) (ok bool) {
	switch target := target.Interface().(type) {
	case *spi.Steps:
		*target, ok = l.steps(s.label, n, true)
	case *spi.Branches:
		ok = l.eachPair(s, n, "name: steps", func(s slot, value *node) bool {
			steps, ok := l.steps(s.label, value, false)
			*target = append(*target, spi.Branch{Name: s.key, Steps: steps})
			return ok
		})
	case *spi.Assignments:
		ok = l.eachPair(s, n, "name: expression", func(s slot, value *node) bool {
			expression, ok := l.expression(s, value)
			*target = append(*target, spi.Assignment{Name: s.key, Value: expression})
			return ok
		})
	case *spi.Pairs:
		*target, ok = l.pairs(s, n)
	case *spi.Expression:
		*target, ok = l.expression(s, n)
	case *[]string:
		if s.Types != nil {
			*target, ok = l.typedNames(s, n)
		} else {
			*target, ok = l.names(s, n)
		}
	default:
		return l.scalar(s, n, reflect.ValueOf(target))
	}
	return ok
}

func (l *loader) eachPair(s slot, n *node, shape string, visit func(slot, *node) bool) bool {
	if n.kind != mapping {
		return l.fail(n.line, "%s: this takes a mapping of `%s`, not %s", s.label, shape, n.kind)
	}
	ok := true
	for _, p := range n.pairs {
		if p.key == "" {
			ok = l.fail(p.line, "%s: a name is empty", s.label)
			continue
		}
		ok = l.present(s.entry(p.key), p.value) && visit(s.entry(p.key), p.value) && ok
	}
	return ok
}

func (l *loader) pairs(s slot, n *node) (pairs spi.Pairs, ok bool) {
	if n.kind == mapping {
		ok = l.eachPair(s, n, "left: right", func(s slot, value *node) bool {
			right, ok := l.text(s, value)
			pairs = append(pairs, spi.Pair{Left: s.key, Right: right})
			return ok && (right != "" || l.fail(value.line, "%s: the value is empty", s.label))
		})
		return pairs, ok
	}
	names, ok := l.names(s, n)
	for _, name := range names {
		pairs = append(pairs, spi.Pair{Left: name, Right: name})
	}
	return pairs, ok
}

func (l *loader) expression(s slot, n *node) (spi.Expression, bool) {
	s.Raw = true
	text, ok := l.text(s, n)
	if text = strings.TrimSpace(text); ok && text == "" {
		return "", l.fail(n.line, `%s: the expression is empty; empty text is written '""'`, s.label)
	}
	return spi.Expression(text), ok
}

const emptyItem = "%s: an item of the list is empty"

// names reads a list, which may be written as one value with commas.
func (l *loader) names(s slot, n *node) ([]string, bool) {
	var names []string
	ok := true
	add := func(name string, line int) {
		if name == "" {
			ok = l.fail(line, emptyItem, s.label)
			return
		}
		name, valid := l.refine(s, name, line)
		names, ok = append(names, name), ok && valid
	}
	switch n.kind {
	case list:
		for _, item := range n.items {
			if text, valid := l.text(s, item); valid {
				add(text, item.line)
			} else {
				ok = false
			}
		}
	case scalar:
		text, valid := l.text(s, n)
		if text == "" {
			return nil, valid
		}
		if s.Raw || s.Whole || n.block {
			add(text, n.line)
			break
		}
		for _, name := range splitCommas(text) {
			add(name, n.line)
		}
	default:
		return nil, l.fail(n.line, "%s: this takes a list, not %s", s.label, n.kind)
	}
	return names, ok
}

func (l *loader) scalar(s slot, n *node, target reflect.Value) bool {
	text, ok := l.text(s, n)
	if ok {
		text, ok = l.refine(s, text, n.line)
	}
	if !ok {
		return false
	}
	err := parseScalar(target, text)
	switch {
	case err == nil:
		return true
	case s.Secret:
		return l.fail(n.line, "%s: the value is not a valid %s", s.label, typeName(target.Type()))
	case text != n.text && !s.Path:
		return l.fail(n.line, "%s: %v (from %s)", s.label, err, n.text)
	}
	return l.fail(n.line, "%s: %v", s.label, err)
}

// text returns a scalar's text with its variables expanded.
func (l *loader) text(s slot, n *node) (string, bool) {
	switch {
	case !l.present(s, n):
		return "", false
	case n.kind != scalar:
		if len(n.pairs) == 1 && l.isCutConditional(n.pairs[0], s.key) {
			return "", false
		}
		return "", l.fail(n.line, "%s: this takes a single value, not %s%s", s.label, n.kind, l.quotedCollection(s, n))
	case inCurlyQuotes(n):
		return "", l.fail(n.line, "%s: YAML keeps curly quotes as a part of the value; type straight ones, in their place or around them", s.label)
	case s.Raw && isCutByComment(n):
		return "", l.fail(n.line, "%s: YAML takes %q for the start of a comment; write %s, or move the comment to its own line",
			s.label, " #", l.form(s.key, quote(l.withComment(n))))
	case s.Raw:
		return n.text, true
	}
	text, faults := expand(n.text, l.lookupEnv)
	for _, fault := range faults {
		if l.unset != nil {
			fault = strings.Replace(fault, "set it,", "set it under `env:` in the test file,", 1)
		}
		if s.Secret && !isVariable(n.text) {
			// What looks like a variable may be a piece of the secret.
			fault = "a $ in the value starts no variable that is set; a dollar sign is written $$"
		}
		l.fail(n.line, "%s: %s", s.label, fault)
	}
	return text, len(faults) == 0
}

// quotedCollection shows the quoted form of an expression or pattern that YAML took for a list or a mapping.
func (l *loader) quotedCollection(s slot, n *node) string {
	_, rest, _ := strings.Cut(l.line(n.line), s.key+": ")
	rest = strings.TrimSpace(rest)
	if end, open := valueEnd(rest, true); !open && startsCollection(rest[:end]) {
		return "; if that is the value, write " + l.form(s.key, quote(rest[:end]))
	}
	return ""
}

// isCutByComment says whether the comment after an expression or a pattern looks like the rest of it.
func isCutByComment(n *node) bool {
	if n.comment == "" {
		return false
	}
	spaced := n.comment == "#" || strings.HasPrefix(n.comment, "# ")
	return !spaced || isOpen(n.text) || strings.HasSuffix(n.text, "=") ||
		strings.Contains(n.comment, `\`) || strings.Contains(n.comment, "(?")
}

// withComment returns a scalar and its comment with the spaces that stand between them.
func (l *loader) withComment(n *node) string {
	line := l.line(n.line)
	if start := strings.LastIndex(strings.TrimSuffix(strings.TrimSpace(line), n.comment), n.text); start >= 0 {
		return strings.TrimSpace(line)[start:]
	}
	return n.text + " " + n.comment
}

// refine applies the tags oneof and path.
func (l *loader) refine(s slot, text string, line int) (string, bool) {
	if len(s.OneOf) > 0 && !slices.Contains(s.OneOf, text) {
		return "", l.fail(line, "%s: %s is not allowed%s", s.label, s.show(text), suggest.Suggest(text, s.OneOf))
	}
	if !s.Path {
		return text, true
	}
	path, err := l.resolve(text)
	if err != nil {
		return "", l.fail(line, "%s: %s %v", s.label, s.show(text), err)
	}
	return path, true
}
