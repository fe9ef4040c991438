package jobfile

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/suggest"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// Case is one case of a test file.
type Case struct {
	Name string
	Line int
	// Start is the clock's first time, or null.
	Start   Item
	Env     map[string]string
	Lookups []Listing
	Moves   []Move
}

// Verb is what a [Move] does.
type Verb string

// The actions, and then the checks.
const (
	Input   Verb = "input"
	Wait    Verb = "wait"
	Restart Verb = "restart"
	Drain   Verb = "drain"

	Expect Verb = "expect"
	Table  Verb = "table"
	Dead   Verb = "dead"
)

var verbs = []string{string(Input), string(Wait), string(Restart), string(Drain), string(Expect), string(Table), string(Dead)}

// Checks reports whether the verb only looks at what the job has done.
func (v Verb) Checks() bool { return v == Expect || v == Table || v == Dead }

// Move is one action or check. A step's actions come in the order written, and then its checks.
type Move struct {
	Verb Verb
	Line int
	// Opens says that it is the first action of its step.
	Opens    bool
	Wait     time.Duration
	Listings []Listing
}

// Listing is the input of one receiver, or what is expected of one sink.
type Listing struct {
	// Step names the receiver or sink as written, and may be empty.
	Step  string
	Line  int
	Items []Item
}

// Item is a line of text, or an object.
type Item struct {
	record.Value
	Line int
}

// LoadCases reads a test file. The error is a job.Problems, and comes with the cases as far as they could be read.
func LoadCases(path string, registry *spi.Registry) ([]Case, error) {
	l := newLoader(path, ".", registry, nil)
	l.holds, l.outline = "test", "list its cases under `cases:`"
	source, err := l.readFile()
	if err != nil {
		return nil, err
	}
	var cases []Case
	if root := l.read(source); root != nil {
		cases = l.cases(root)
	}
	if len(l.problems) > 0 {
		return cases, l.problems
	}
	return cases, nil
}

func (l *loader) cases(root *node) (cases []Case) {
	shared := Case{Env: map[string]string{}}
	l.caseSettings(&shared, root, "a test file", "cases")
	listed := root.find("cases")
	if listed == nil {
		l.fail(0, "the test file has no cases; %s", l.outline)
		return nil
	}
	for i, n := range l.listed(*listed) {
		if !l.is(n, mapping, "a case is a mapping with `name` and `steps`") {
			continue
		}
		c := shared
		c.Name, c.Line, c.Env = fmt.Sprint("case ", i+1), n.line, maps.Clone(shared.Env)
		l.caseSettings(&c, n, "a case", "name", "steps")
		if name := n.find("name"); name != nil {
			c.Name = cmp.Or(l.literal(*name), c.Name)
		}
		steps, before := n.find("steps"), len(l.problems)
		if steps == nil {
			l.fail(n.line, "the case has no steps; list them under `steps:`")
			continue
		}
		for _, step := range l.listed(*steps) {
			c.Moves = append(c.Moves, l.moves(step)...)
		}
		if len(l.problems) == before && !slices.ContainsFunc(c.Moves, func(m Move) bool { return m.Verb.Checks() }) {
			l.fail(n.line, "the case checks nothing; add `expect`, `table` or `dead` to a step")
		}
		cases = append(cases, c)
	}
	return cases
}

// caseSettings reads what both the file and a case may set. own names the other keys that the mapping may have.
func (l *loader) caseSettings(c *Case, n *node, what string, own ...string) {
	for _, p := range n.pairs {
		switch {
		case p.key == "start":
			c.Start = Item{record.Text(l.literal(p)), p.line}
		case p.key == "env":
			l.is(p.value, mapping, "env: this takes a mapping of `NAME: value`")
			for _, variable := range p.value.pairs {
				c.Env[variable.key] = l.literal(variable)
			}
		case p.key == "lookup":
			c.Lookups = slices.Concat(c.Lookups, l.listings(p, true))
		case slices.Contains(verbs, p.key):
			l.fail(p.line, "%s belongs in a step; list it under a case's `steps:`", p.key)
		case !slices.Contains(own, p.key) && !strings.HasPrefix(p.key, "x-"):
			l.fail(p.line, "%s has no setting %q%s", what, p.key, suggest.Suggest(p.key, append(own, "start", "env", "lookup")))
		}
	}
}

// is reports whether a node is of a kind, and otherwise states the rule.
func (l *loader) is(n *node, kind nodeKind, rule string) bool {
	return n.kind == kind || n.kind != broken && l.fail(n.line, "%s, not %s", rule, n.kind)
}

func (l *loader) listed(p pair) []*node {
	if l.is(p.value, list, p.key+": this takes a list") && len(p.value.items) == 0 {
		l.fail(p.line, "%s: the list is empty", p.key)
	}
	return p.value.items
}

// literal returns a single value as written, since a test file has no variables.
func (l *loader) literal(p pair) string {
	l.is(p.value, scalar, p.key+": this takes a single value")
	return p.value.text
}

func (l *loader) moves(step *node) []Move {
	pairs := step.pairs
	if step.kind == scalar {
		pairs = []pair{{step.text, step.line, &node{kind: absent, line: step.line}}}
	} else {
		l.is(step, mapping, "a step is `restart`, `drain`, or a mapping such as `input: [...]`")
	}
	var actions, checks []Move
	for _, p := range pairs {
		m := Move{Verb: Verb(p.key), Line: p.line}
		switch m.Verb {
		case Restart, Drain:
			if p.value.kind != absent && p.value.kind != broken && p.value.text != "true" {
				l.fail(p.line, "%s takes no value; write `- %[1]s`, or `%[1]s: true` beside other keys", p.key)
			}
		case Wait:
			s := slot{spi.Option{Raw: true, Field: reflect.ValueOf(&m.Wait).Elem()}, p.key, p.key}
			l.set(s, p.value)
		case Input, Expect, Table:
			m.Listings = l.listings(p, m.Verb == Input)
		case Dead:
			m.Listings = []Listing{{Line: p.line, Items: l.letters(p)}}
		default:
			l.fail(p.line, "a test has no step %q%s", p.key, suggest.Suggest(p.key, verbs))
			continue
		}
		if m.Verb.Checks() {
			checks = append(checks, m)
		} else {
			m.Opens = len(actions) == 0
			actions = append(actions, m)
		}
	}
	return append(actions, checks...)
}

// listings reads one list, or a mapping of steps to theirs. Only input may hold lines of text.
func (l *loader) listings(p pair, input bool) (all []Listing) {
	each := []pair{{"", p.line, p.value}}
	if len(p.value.pairs) > 0 {
		each = p.value.pairs
		// A single value under a name is far more often a record's field than a line of input.
		if first := each[0]; first.value.kind == scalar && !first.value.block {
			l.fail(first.line, "%s: records and lines go in a list; write [{%s: ...}], or for a step of that name %[2]s: [...]", p.key, first.key)
			return nil
		}
	}
	for _, one := range each {
		listing, n := Listing{Step: one.key, Line: one.line}, one.value
		switch {
		case n.kind == scalar && input:
			for i, text := range strings.Split(n.text, "\n") {
				if n.block {
					i++
				}
				listing.Items = append(listing.Items, Item{record.Text(text), n.line + i})
			}
		case l.is(n, list, p.key+": this takes a list, such as [{word: a}] or []"):
			for _, item := range n.items {
				if item.kind == scalar && input {
					listing.Items = append(listing.Items, Item{record.Text(item.text), item.line})
				} else if l.is(item, mapping, p.key+": a record is a mapping of fields, such as {word: a}") {
					listing.Items = append(listing.Items, Item{valueOf(item), item.line})
				}
			}
		default:
			continue
		}
		all = append(all, listing)
	}
	return all
}

var letterFields = []string{"reason", "step", "record"}

func (l *loader) letters(p pair) (letters []Item) {
	l.is(p.value, list, "dead: this takes a list, such as [{reason: not a number}] or []")
	for _, n := range p.value.items {
		if n.kind == scalar {
			n = &node{kind: mapping, line: n.line, pairs: []pair{{"reason", n.line, n}}}
		}
		l.is(n, mapping, "dead: a letter is a part of its reason, or a mapping")
		for _, field := range n.pairs {
			if !slices.Contains(letterFields, field.key) {
				l.fail(field.line, "dead: a letter has no %q to check%s", field.key, suggest.Suggest(field.key, letterFields))
			}
		}
		letters = append(letters, Item{valueOf(n), n.line})
	}
	return letters
}

// valueOf takes what is not quoted for a number, a boolean or null where JSON would, so that 007 and `no` stay text.
func valueOf(n *node) record.Value {
	switch n.kind {
	case list:
		items := make([]record.Value, len(n.items))
		for i, item := range n.items {
			items[i] = valueOf(item)
		}
		return record.List(items)
	case mapping:
		fields := make([]record.Field, len(n.pairs))
		for i, p := range n.pairs {
			fields[i] = record.Field{Name: p.key, Value: valueOf(p.value)}
		}
		return record.Object(fields)
	case scalar:
		if n.quoted || n.block {
			return record.Text(n.text)
		}
		if value, err := record.ParseJSON(n.text); err == nil {
			return value
		}
		if n.text != "~" {
			return record.Text(n.text)
		}
	}
	return record.Null()
}
