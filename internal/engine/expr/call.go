package expr

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/weir/weir/internal/suggest"
	"github.com/weir/weir/record"
)

// function is a function or an operator whose arguments are all evaluated first.
type function struct {
	// usage lists the parameters. One that ends in ? may be left out, and one that ends in ... may be repeated.
	usage string
	run   func(c call) record.Value
	// takesNull says that run handles null. Otherwise a null argument makes the result null.
	takesNull bool
	// spells says that it takes all its arguments as text. A parameter called text is taken so in any case.
	spells bool
	// trims says that a number comes out of the first argument as it went in, so the result's use is the argument's.
	trims bool
	// volatile says that the same arguments may give another result.
	volatile bool
	// givesTime says that the result is a time, which the job's zone spells.
	givesTime bool
	// prepare turns the second argument, a pattern or layout, into what [call.prepared] returns.
	prepare func(c call, text string) (any, error)
	// preparesList says that the second argument may be a list, which prepare then finds in the call.
	preparesList bool
}

var functions = merge(textFunctions, numberFunctions, timeFunctions, listFunctions, encodingFunctions, networkFunctions)

func merge(tables ...map[string]function) map[string]function {
	all := map[string]function{}
	for _, table := range tables {
		maps.Copy(all, table)
	}
	return all
}

func (f function) takes(count int) bool {
	most := len(strings.Fields(f.usage))
	fewest := most - strings.Count(f.usage, "?")
	return count >= fewest && (count <= most || strings.HasSuffix(f.usage, "..."))
}

// parameter returns the name of the parameter at a place.
func (f function) parameter(i int) string {
	if names := strings.Fields(f.usage); i < len(names) {
		return strings.TrimRight(names[i], ",?.")
	}
	return ""
}

// site is one place in an expression where a function is called.
type site struct {
	function
	self   node
	params []*node
	cache  int
}

// cache holds what a site last prepared, so that a constant pattern is compiled once.
type cache struct {
	text  string
	value any
}

// call is a function's view of its arguments. Its accessors fail the row if an argument is of the wrong kind.
type call struct {
	*Evaluator
	site *site
	args []record.Value
}

func (c *compiler) namedCall(name string, arguments []ast.Node) *node {
	if visit, ok := loops[name]; ok && len(arguments) == 2 {
		if predicate, ok := arguments[1].(*ast.PredicateNode); ok {
			return c.loop(name, visit, arguments[0], predicate.Node)
		}
	}
	f, ok := functions[name]
	if !ok {
		names := slices.AppendSeq(slices.Collect(maps.Keys(functions)), maps.Keys(loops))
		slices.Sort(names)
		return c.fail(fmt.Errorf("there is no function %q%s", name, suggest.SuggestSame(name, names, otherNames)))
	}
	if !f.takes(len(arguments)) {
		return c.fail(fmt.Errorf("%s cannot take %d argument(s); write %s(%s)", name, len(arguments), name, f.usage))
	}
	args := c.compileAll(arguments...)
	result := c.call(name+"("+spellAll(args)+")", f, args...)
	result.function, result.arguments = name, args
	return result
}

func (c *compiler) newSite(text string, f function, params []*node) *site {
	s := &site{function: f, self: node{text: text}, params: params}
	for i, param := range params {
		if f.spells || f.parameter(i) == "text" && !f.trims {
			c.noteUse(param, usedAsText)
		}
		if f.parameter(i) == "zone" && param.constant && !param.value.IsNull() {
			c.try(s, i, func(trial call) { trial.zoneAt(i) })
		}
	}
	c.program.volatile = c.program.volatile || f.volatile
	c.program.zoned = c.program.zoned || f.givesTime
	for i := len(params); f.parameter(i) != ""; i++ {
		c.program.zoned = c.program.zoned || f.parameter(i) == "zone"
	}
	if f.prepare == nil {
		return s
	}
	s.cache = c.program.caches
	c.program.caches++
	if len(params) > 1 && params[1].constant {
		c.try(s, 1, func(trial call) { trial.prepared() })
	}
	return s
}

// try uses a constant argument now, so that a mistake in it is found when the job is checked.
func (c *compiler) try(s *site, i int, use func(trial call)) {
	trial := call{c.program.NewEvaluator(), s, make([]record.Value, i+1)}
	trial.args[i] = s.params[i].value
	use(trial)
	if trial.err != nil {
		c.fail(trial.err)
	}
}

func (c *compiler) call(text string, f function, params ...*node) *node {
	s := c.newSite(text, f, params)
	if f.volatile {
		return &node{text: text, eval: s.eval}
	}
	result := c.fold(text, s.eval, params...)
	if f.trims {
		result.passes, result.trimmed = params[0].passes, true
	}
	return result
}

func (s *site) eval(e *Evaluator) record.Value {
	base := len(e.stack)
	args, result := e.push(s.params), record.Null()
	if e.err == nil && (s.takesNull || !slices.ContainsFunc(args, record.Value.IsNull)) {
		result = s.run(call{e, s, args})
	}
	e.stack = e.stack[:base]
	return result
}

// failed fails the row for a reason that lies in no one argument.
func (c call) failed(err error) record.Value {
	return c.fail(fmt.Errorf("%s: %w", c.site.self.label(), err))
}

// refuse fails the row because argument i is not what is wanted.
func (c call) refuse(i int, wanted string) record.Value {
	if param := c.site.params[i]; !param.constant {
		return c.fail(fmt.Errorf("%s is %s, which is not %s%s", param.label(), c.args[i], wanted, c.args[i].NumberHint()))
	}
	return c.failed(fmt.Errorf("%s is not %s", c.args[i], wanted))
}

func (c call) result(v record.Value, err error) record.Value {
	if err != nil {
		return c.failed(err)
	}
	return v
}

// text returns an argument as text. Numbers, booleans and times are spelled, and an absent argument is empty.
func (c call) text(i int) string {
	if i >= len(c.args) {
		return ""
	}
	if c.args[i].Kind() > record.KindText {
		c.refuse(i, "text")
		return ""
	}
	return c.spell(c.args[i])
}

func (c call) number(i int) record.Value {
	n, ok := c.args[i].Number()
	if !ok {
		c.refuse(i, "a number")
		return record.Int(1)
	}
	return n
}

// integer returns an argument as a whole number, or otherwise if it is absent or null. One too large to be a place
// in any text or list is brought within 32 bits.
func (c call) integer(i, otherwise int) int {
	if i >= len(c.args) || c.args[i].IsNull() {
		return otherwise
	}
	f := c.number(i).Float64()
	if f != math.Trunc(f) {
		c.refuse(i, "a whole number")
	}
	return int(max(-math.MaxInt32, min(f, math.MaxInt32)))
}

// elements returns the first argument as a list.
func (c call) elements() []record.Value {
	if c.args[0].Kind() != record.KindList {
		c.refuse(0, "a list")
	}
	return c.args[0].Items()
}

func (c call) instant(i int) int64 {
	t, err := c.times.Parse(c.args[i])
	if err != nil {
		c.fail(fmt.Errorf("%s: %w", c.site.params[i].label(), err))
	}
	return t
}

// prepared returns what the function's prepare makes of the second argument, or nil after failing the row.
func (c call) prepared() any {
	held := &c.caches[c.site.cache]
	if held.value != nil && len(c.site.params) > 1 && c.site.params[1].constant {
		return held.value
	}
	var text string
	if c.site.preparesList {
		text = c.spell(c.args[1])
	} else {
		text = c.text(1)
	}
	if held.value == nil || held.text != text {
		text = strings.Clone(text)
		value, err := c.site.prepare(c, text)
		if err != nil {
			c.failed(err)
			return nil
		}
		*held = cache{text, value}
	}
	return held.value
}
