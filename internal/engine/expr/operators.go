package expr

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/weir/weir/internal/isotime"
	"github.com/weir/weir/record"
)

var synonyms = map[string]string{"and": "&&", "or": "||", "not": "!", "^": "**"}

var operators = map[string]function{
	"+": {run: add}, "-": {run: subtract}, "**": {run: power},
	"*": arithmetic(record.Multiply), "/": arithmetic(record.Divide), "%": arithmetic(record.Remainder),
	"in":         {takesNull: true, run: func(c call) record.Value { return record.Bool(isIn(c)) }},
	"contains":   test(contains),
	"startsWith": test(func(c call) bool { return strings.HasPrefix(c.text(0), c.text(1)) }),
	"endsWith":   test(func(c call) bool { return strings.HasSuffix(c.text(0), c.text(1)) }),
	"matches":    {takesNull: true, spells: true, run: test(matches).run, prepare: preparePattern},
}

// orders has each comparison's answer for less, equal and greater.
var orders = map[string][3]bool{
	"<": {true, false, false}, "<=": {true, true, false}, ">": {false, false, true}, ">=": {false, true, true},
}

// test makes an operator that is false if either side is null.
func test(holds func(c call) bool) function {
	return function{takesNull: true, spells: true, run: func(c call) record.Value {
		return record.Bool(!c.args[0].IsNull() && !c.args[1].IsNull() && holds(c))
	}}
}

func (c *compiler) unary(n *ast.UnaryNode) *node {
	operator := cmp.Or(synonyms[n.Operator], n.Operator)
	if v, ok := c.tree.number(n.Node, operator); ok && operator != "!" {
		return literal(v)
	}
	operand := c.compile(n.Node)
	text := "(" + operator + operand.text + ")"
	switch operator {
	case "!":
		return c.fold(text, func(e *Evaluator) record.Value { return record.Bool(!e.truth(operand)) }, operand)
	case "-":
		return c.call(text, function{run: negate}, operand)
	default:
		return c.call(text, numberFunctions["number"], operand)
	}
}

func (c *compiler) binary(n *ast.BinaryNode) *node {
	operator, wasOptional := cmp.Or(synonyms[n.Operator], n.Operator), c.optional
	if span, ok := n.Right.(*ast.BinaryNode); ok && operator == "in" && span.Operator == ".." {
		return c.compile(&ast.BinaryNode{
			Operator: "&&",
			Left:     &ast.BinaryNode{Operator: ">=", Left: n.Left, Right: span.Left},
			Right:    &ast.BinaryNode{Operator: "<=", Left: n.Left, Right: span.Right},
		})
	}
	c.optional = wasOptional || operator == "??"
	left := c.compile(n.Left)
	c.optional = wasOptional
	right := c.compile(n.Right)
	text := "(" + left.text + " " + operator + " " + right.text + ")"
	if operator == "==" || operator == "!=" || operator == "in" {
		c.noteComparison(left, right)
		c.noteComparison(right, left)
	}
	if f, ok := operators[operator]; ok {
		result := c.call(text, f, left, right)
		result.fractional = givesFractions(operator, left, right)
		result.function, result.arguments = operator, []*node{left, right}
		return result
	}
	var eval func(e *Evaluator) record.Value
	switch operator {
	case "&&":
		eval = func(e *Evaluator) record.Value { return record.Bool(e.truth(left) && e.truth(right)) }
	case "||":
		eval = func(e *Evaluator) record.Value { return record.Bool(e.truth(left) || e.truth(right)) }
	case "??":
		eval = func(e *Evaluator) record.Value {
			if v := left.eval(e); !v.IsNull() {
				return v
			}
			return right.eval(e)
		}
		either := c.fold(text, eval, left, right)
		either.passes = slices.Concat(left.passes, right.passes)
		either.function, either.arguments = operator, []*node{left, right}
		return either
	case "==", "!=":
		wanted := operator == "=="
		eval = func(e *Evaluator) record.Value {
			return record.Bool(record.Equal(left.eval(e), right.eval(e), e.zone) == wanted)
		}
	case "<", "<=", ">", ">=":
		answers := orders[operator]
		eval = func(e *Evaluator) record.Value {
			a, b := left.eval(e), right.eval(e)
			return record.Bool(!a.IsNull() && !b.IsNull() && answers[1+e.order(a, b, left, right)])
		}
	default:
		return c.fail(errors.New("a range may only follow `in`, as in `status in 200..299`"))
	}
	return c.fold(text, eval, left, right)
}

// givesFractions reports whether an operator's result is fractional. A sum with an unknown operand may be a time.
func givesFractions(operator string, left, right *node) bool {
	isNumber := func(n *node) bool { return n.fractional || n.value.Kind() == record.KindNumber }
	hasFraction := func(n *node) bool {
		_, isWhole := n.value.AsInt()
		return isNumber(n) && !isWhole
	}
	switch operator {
	case "/":
		return true
	case "*":
		return hasFraction(left) || hasFraction(right)
	case "+", "-":
		return isNumber(left) && isNumber(right) && (hasFraction(left) || hasFraction(right))
	}
	return false
}

// noteComparison notes a field that is compared with constants. Against "1,2" it is used as text. Against null or "n/a"
// its spelling does not matter, and it may well be an amount.
func (c *compiler) noteComparison(n, other *node) {
	if !other.constant {
		return
	}
	how := usedNeutrally
	for _, v := range append([]record.Value{other.value}, other.value.Items()...) {
		if _, isNumber := v.Number(); isNumber {
			return
		}
		if v.NumberHint() != "" {
			how = usedAsText
		}
	}
	c.noteUse(n, how)
}

// order compares two values that are not null and came from left and right. It goes by [record.Compare], but fails the
// row where that would only order the kinds, as of a number and a word.
func (e *Evaluator) order(a, b record.Value, left, right *node) int {
	if a.Kind() == b.Kind() && a.Kind() != record.KindText {
		return record.Compare(a, b, e.zone)
	}
	x, y := a.Ordered(e.zone), b.Ordered(e.zone)
	leftIsNumber, rightIsNumber := x.Kind() == record.KindNumber, y.Kind() == record.KindNumber
	bothText := a.Kind() == b.Kind()
	// A written word asks for the order of letters, whatever number the other side happens to spell.
	wordWritten := left.constant && x.Kind() == record.KindText || right.constant && y.Kind() == record.KindText
	switch {
	case x.Kind() == y.Kind():
		return x.Compare(y)
	case a.Kind() == record.KindTime || b.Kind() == record.KindTime:
		x, leftErr := e.times.Parse(a)
		y, rightErr := e.times.Parse(b)
		if err := cmp.Or(leftErr, rightErr); err != nil {
			e.fail(fmt.Errorf("comparing %s with %s: %w", left.label(), right.label(), err))
		}
		return cmp.Compare(x, y)
	case bothText && !leftIsNumber && !rightIsNumber:
		if left.constant != right.constant && couldBeDate(a) && couldBeDate(b) {
			return strings.Compare(e.spell(a), e.spell(b))
		}
		return x.Compare(y)
	case bothText && wordWritten:
		return strings.Compare(e.spell(a), e.spell(b))
	}
	if leftIsNumber {
		a, b, left, right = b, a, right, left
	}
	wanted := b.Kind()
	if leftIsNumber || rightIsNumber {
		wanted = record.KindNumber
	}
	e.fail(fmt.Errorf("%s is %s, which is not %s and cannot be compared with %s", left.label(), a, wanted, right.label()))
	return 0
}

// couldBeDate reports whether text is empty or starts as a date does. A field and a written bound of that look go by
// their letters where one is no time: "" and 0000-00-00 are not later than every date, and 2024-02-31 ends February.
func couldBeDate(v record.Value) bool {
	text, _ := v.AsText()
	s := isotime.Scanner{Text: text}
	s.Number(4, 4)
	return text == "" || !s.Failed && (s.Skip('-') || s.Skip('/'))
}

func (e *Evaluator) holds(items []record.Value, v record.Value) bool {
	return slices.ContainsFunc(items, func(item record.Value) bool { return record.Equal(item, v, e.zone) })
}

func isIn(c call) bool {
	switch container := c.args[1]; container.Kind() {
	case record.KindList:
		return c.holds(container.Items(), c.args[0])
	case record.KindObject:
		return !c.args[0].IsNull() && !container.Get(c.text(0)).IsMissing()
	case record.KindNull:
		return false
	default:
		c.refuse(1, "a list or an object; to search text, use contains")
		return false
	}
}

func contains(c call) bool {
	if c.args[0].Kind() == record.KindList {
		return c.holds(c.args[0].Items(), c.args[1])
	}
	return strings.Contains(c.text(0), c.text(1))
}
