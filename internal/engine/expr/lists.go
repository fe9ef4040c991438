package expr

import (
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/expr-lang/expr/ast"

	"github.com/weir/weir/record"
)

var listFunctions = map[string]function{
	"len":     {usage: "x", spells: true, run: func(c call) record.Value { return record.Int(int64(length(c))) }},
	"type":    {usage: "x", takesNull: true, run: func(c call) record.Value { return record.Text(kindNames[c.args[0].Kind()]) }},
	"first":   {usage: "list", run: func(c call) record.Value { return element(c.elements(), 0) }},
	"last":    {usage: "list", run: func(c call) record.Value { return element(c.elements(), -1) }},
	"append":  {usage: "list, x...", takesNull: true, run: appendItems},
	"sort":    rearrange(sortItems),
	"reverse": rearrange(func(items []record.Value, _ *time.Location) { slices.Reverse(items) }),
	"unique":  {usage: "list", run: unique},
	"keys":    eachMember(func(member record.Field) record.Value { return record.Text(member.Name) }),
	"values":  eachMember(func(member record.Field) record.Value { return member.Value }),
	"merge":   {usage: "object...", takesNull: true, run: mergeObjects},
}

var kindNames = [...]string{
	record.KindNull: "null", record.KindBool: "boolean", record.KindNumber: "number", record.KindTime: "time",
	record.KindText: "text", record.KindList: "list", record.KindObject: "object",
}

func makeList(c call) record.Value { return c.bounded(c.list(c.args)) }

func makeObject(c call) record.Value {
	start := len(c.members)
	for i := 0; i < len(c.args); i += 2 {
		value := c.args[i+1]
		if value.IsMissing() {
			value = record.Null()
		}
		c.members = append(c.members, record.Field{Name: c.text(i), Value: value})
	}
	return c.bounded(record.Object(record.Unique(c.members[start:])))
}

func mergeObjects(c call) record.Value {
	start := len(c.members)
	for i, v := range c.args {
		if !v.IsNull() && v.Kind() != record.KindObject {
			return c.refuse(i, "an object")
		}
		if !c.hasRoom(len(v.Fields())) {
			return record.Null()
		}
		c.members = append(c.members, v.Fields()...)
	}
	return c.bounded(record.Object(record.Unique(c.members[start:])))
}

func length(c call) int {
	if v := c.args[0]; v.Kind() > record.KindText {
		return len(v.Items()) + len(v.Fields())
	}
	return utf8.RuneCountInString(c.text(0))
}

// place brings a position, which counts from the end if it is negative, within 0 and length.
func place(at, length int) int {
	if at < 0 {
		at += length
	}
	return max(0, min(at, length))
}

func element(items []record.Value, at int) record.Value {
	if at < -len(items) || at >= len(items) {
		return record.Null()
	}
	return items[place(at, len(items))]
}

func index(c call) record.Value {
	container := c.args[0]
	if container.Kind() == record.KindObject {
		return container.Get(c.text(1))
	}
	if _, ok := c.args[1].Number(); !ok {
		return record.Null() // as for a path, what is not an object has no members
	}
	at := c.integer(1, 0)
	if container.Kind() == record.KindList {
		return element(container.Items(), at)
	}
	if n := length(c); -n <= at && at < n {
		return characters(c.text(0), place(at, n), 1)
	}
	return record.Null()
}

func slice(c call) record.Value {
	if c.args[0].IsNull() {
		return record.Null()
	}
	n := length(c)
	from := place(c.integer(1, 0), n)
	to := max(from, place(c.integer(2, n), n))
	if c.args[0].Kind() == record.KindList {
		return record.List(c.args[0].Items()[from:to])
	}
	return characters(c.text(0), from, to-from)
}

// appendItems takes null for an empty list, so that running state needs no start.
func appendItems(c call) record.Value {
	start := len(c.items)
	if !c.args[0].IsNull() {
		c.items = append(c.items, c.elements()...)
	}
	c.items = append(c.items, c.args[1:]...)
	return c.bounded(c.listFrom(start))
}

func sortItems(items []record.Value, zone *time.Location) {
	slices.SortStableFunc(items, func(a, b record.Value) int { return record.Compare(a, b, zone) })
}

func rearrange(change func([]record.Value, *time.Location)) function {
	return function{usage: "list", run: func(c call) record.Value {
		copied := c.list(c.elements())
		change(copied.Items(), c.zone)
		return copied
	}}
}

func unique(c call) record.Value {
	start, seen := len(c.items), map[string]bool{}
	for _, item := range c.elements() {
		from := len(c.bytes)
		c.bytes = record.AppendKey(c.bytes, c.zone, item)
		if key := record.View(c.bytes[from:]); !seen[key] {
			seen[key], c.items = true, append(c.items, item)
		}
	}
	return c.listFrom(start)
}

func eachMember(part func(record.Field) record.Value) function {
	return function{usage: "object", run: func(c call) record.Value {
		if c.args[0].Kind() != record.KindObject {
			return c.refuse(0, "an object")
		}
		start := len(c.items)
		for _, member := range c.args[0].Fields() {
			c.items = append(c.items, part(member))
		}
		return c.listFrom(start)
	}}
}

// loop is a function that evaluates its second argument for each element of a list, with # as that element.
type loop struct {
	// maps says that it gathers the values of that argument. Otherwise it gathers the elements for which it is true.
	maps   bool
	result func(e *Evaluator, gathered []record.Value, elements int) record.Value
}

func gatheredList(e *Evaluator, gathered []record.Value, _ int) record.Value { return e.list(gathered) }

func counting(holds func(gathered, elements int) bool) loop {
	return loop{result: func(_ *Evaluator, gathered []record.Value, elements int) record.Value {
		return record.Bool(holds(len(gathered), elements))
	}}
}

var loops = map[string]loop{
	"map":    {maps: true, result: gatheredList},
	"filter": {result: gatheredList},
	"find":   {result: func(_ *Evaluator, gathered []record.Value, _ int) record.Value { return element(gathered, 0) }},
	"any":    counting(func(gathered, _ int) bool { return gathered > 0 }),
	"none":   counting(func(gathered, _ int) bool { return gathered == 0 }),
	"all":    counting(func(gathered, elements int) bool { return gathered == elements }),
}

func (c *compiler) loop(name string, l loop, over, predicate ast.Node) *node {
	list := c.compile(over)
	body, slot := c.within("#", predicate)
	return &node{text: name + "(" + list.text + ", " + body.text + ")", eval: func(e *Evaluator) record.Value {
		v := list.eval(e)
		if v.IsNull() {
			return record.Null()
		}
		if v.Kind() != record.KindList {
			return e.fail(fmt.Errorf("%s is %s, which is not a list", list.label(), v))
		}
		base := len(e.stack)
		if l.maps {
			e.pushMapped(v.Items(), slot, body)
		} else {
			e.pushMatching(v.Items(), slot, body)
		}
		result := l.result(e, e.stack[base:], len(v.Items()))
		e.stack = e.stack[:base]
		return result
	}}
}

// pushMapped pushes the body's value for each item onto the stack, until the row fails.
func (e *Evaluator) pushMapped(items []record.Value, slot int, body *node) {
	total, firstByte := size{values: len(items)}, len(e.bytes)
	for i := 0; i < len(items) && e.err == nil; i++ {
		before := e.mark()
		e.variables[slot] = items[i]
		v := body.eval(e)
		e.keepOnly(v, before)
		e.stack = append(e.stack, v)
		if v.Kind() < record.KindText {
			continue
		}
		total.add(v)
		if err := total.excess(); err != nil {
			e.fail(err)
		} else if len(e.bytes)-firstByte > maxText {
			e.fail(errLongText)
		}
		e.hasRoom(0)
	}
}

// pushMatching pushes the items for which the body is true onto the stack, until the row fails.
func (e *Evaluator) pushMatching(items []record.Value, slot int, body *node) {
	for i := 0; i < len(items) && e.err == nil; i++ {
		before := e.mark()
		e.variables[slot] = items[i]
		if e.truth(body) {
			e.stack = append(e.stack, items[i])
		}
		e.keepOnly(record.Null(), before)
	}
}
