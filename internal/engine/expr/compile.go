package expr

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/expr-lang/expr/ast"

	"github.com/weir/weir/record"
)

// node is a compiled part of an expression.
type node struct {
	eval func(e *Evaluator) record.Value
	// text is the canonical spelling.
	text    string
	isField bool
	// passes has the inputs whose value the node may give unchanged.
	passes []int
	// trimmed says that the node gives those values trimmed.
	trimmed bool
	// fractional says that the node gives a number or null, and that whole operands may give it a fraction.
	fractional bool
	// function and arguments are set for a call or an operator, for [Program.Scale].
	function  string
	arguments []*node
	constant  bool
	value     record.Value
}

// label names the node in an error.
func (n *node) label() string {
	const longest = 120
	if len(n.text) > longest {
		return strings.ToValidUTF8(n.text[:longest], "") + "…"
	}
	return n.text
}

func constant(v record.Value, text string) *node {
	return &node{eval: func(*Evaluator) record.Value { return v }, text: text, constant: true, value: v}
}

func literal(v record.Value) *node { return constant(v, string(v.AppendJSON(nil, time.UTC))) }

// variable is a name given by `let`, or the element of a list that `#` stands for.
type variable struct {
	name string
	slot int
}

type compiler struct {
	tree    *syntaxTree
	program *Program
	scope   []variable
	// optional is set inside the left side of `??`.
	optional     bool
	depth, nodes int
	// err is the first problem. What has a problem compiles to null, so callers need not check.
	err error
}

func newCompiler(tree *syntaxTree, zone *time.Location) *compiler {
	if zone == nil {
		zone = time.UTC
	}
	return &compiler{tree: tree, program: &Program{zone: zone}}
}

func compile(tree *syntaxTree, root ast.Node, zone *time.Location) (*Program, error) {
	c := newCompiler(tree, zone)
	if c.program.root = c.compile(root); c.err != nil {
		return nil, c.err
	}
	return c.program, nil
}

func (c *compiler) fail(err error) *node {
	if c.err == nil {
		c.err = err
	}
	return literal(record.Null())
}

func (c *compiler) compile(n ast.Node) *node {
	c.depth++
	defer func() { c.depth-- }()
	if c.nodes++; c.nodes > maxNodes || c.depth > maxDepth || c.err != nil {
		return c.fail(fmt.Errorf("the expression is over %d levels deep or has over %d parts; split it up with `set`", maxDepth, maxNodes))
	}
	if v, ok := c.tree.number(n, ""); ok {
		return literal(v)
	}
	if path, ok := c.path(n); ok {
		return c.field(path)
	}
	if name, args, ok := asCall(n); ok {
		return c.namedCall(name, args)
	}
	switch n := n.(type) {
	case *ast.NilNode:
		return literal(record.Null())
	case *ast.BoolNode:
		return literal(record.Bool(n.Value))
	case *ast.StringNode:
		if digits, isKey := c.tree.numbers[n.Location().From]; isKey {
			return literal(record.Text(digits))
		}
		return literal(record.Text(strings.ToValidUTF8(n.Value, "\uFFFD")))
	case *ast.IdentifierNode:
		return c.name(n.Value)
	case *ast.PointerNode:
		return c.name("#" + n.Name)
	case *ast.ChainNode:
		return c.compile(n.Node)
	case *ast.UnaryNode:
		return c.unary(n)
	case *ast.BinaryNode:
		return c.binary(n)
	case *ast.ConditionalNode:
		return c.conditional(n)
	case *ast.VariableDeclaratorNode:
		return c.let(n)
	case *ast.MemberNode:
		args := c.compileAll(n.Node, n.Property)
		return c.call(args[0].text+"["+args[1].text+"]", function{run: index}, args...)
	case *ast.SliceNode:
		args := c.compileAll(n.Node, n.From, n.To)
		return c.call(args[0].text+"["+args[1].text+":"+args[2].text+"]", function{run: slice, takesNull: true}, args...)
	case *ast.ArrayNode:
		args := c.compileAll(n.Nodes...)
		return c.call("["+spellAll(args)+"]", function{run: makeList, takesNull: true}, args...)
	case *ast.MapNode:
		return c.object(n)
	case *ast.CallNode:
		return c.fail(errors.New("values have no methods; write lower(x) in place of x.lower()"))
	case *ast.SequenceNode:
		return c.fail(errors.New("a semicolon may only follow `let name = value`"))
	default:
		return c.fail(fmt.Errorf("%s cannot be used here", n))
	}
}

// compileAll compiles nodes, of which those that were left out become null.
func (c *compiler) compileAll(nodes ...ast.Node) []*node {
	compiled := make([]*node, len(nodes))
	for i, n := range nodes {
		if n == nil {
			n = &ast.NilNode{}
		}
		compiled[i] = c.compile(n)
	}
	return compiled
}

func spellAll(nodes []*node) string {
	texts := make([]string, len(nodes))
	for i, n := range nodes {
		texts[i] = n.text
	}
	return strings.Join(texts, ", ")
}

// path returns the field that n names, if it is a name followed by nothing but constant members.
func (c *compiler) path(n ast.Node) (string, bool) {
	var parts []string
	for len(parts) <= maxDepth {
		switch at := n.(type) {
		case *ast.ChainNode:
			n = at.Node
		case *ast.MemberNode:
			member, ok := at.Property.(*ast.StringNode)
			if !ok {
				return "", false
			}
			parts, n = append(parts, member.Value), at.Node
		case *ast.IdentifierNode:
			if at.Value != "$env" {
				parts = append(parts, at.Value)
			}
			_, isVariable := c.lookUp(at.Value)
			slices.Reverse(parts)
			return strings.Join(parts, "."), len(parts) > 0 && !isVariable && at.Value != "null"
		default:
			return "", false
		}
	}
	return "", false
}

func (c *compiler) field(path string) *node {
	p := c.program
	at := slices.IndexFunc(p.inputs, func(in input) bool { return in.path == path })
	if at < 0 {
		at, p.inputs = len(p.inputs), append(p.inputs, input{path: path})
	}
	p.inputs[at].required = p.inputs[at].required || !c.optional
	p.inputs[at].uses[usedAsValue]++
	return &node{text: spellPath(path), isField: true, passes: []int{at}, eval: func(e *Evaluator) record.Value {
		return e.inputs[at][e.row]
	}}
}

// noteUse says how the fields that a node passes on are used, where that is not as a value of any kind.
func (c *compiler) noteUse(n *node, how use) {
	for _, at := range n.passes {
		c.program.inputs[at].uses[usedAsValue]--
		c.program.inputs[at].uses[how]++
	}
}

func (c *compiler) lookUp(name string) (slot int, ok bool) {
	for _, v := range slices.Backward(c.scope) {
		if v.name == name {
			return v.slot, true
		}
	}
	return 0, false
}

// name compiles a name that is not a field.
func (c *compiler) name(name string) *node {
	if slot, ok := c.lookUp(name); ok {
		return &node{text: spellVariable(name), eval: func(e *Evaluator) record.Value { return e.variables[slot] }}
	}
	switch name {
	case "null":
		return literal(record.Null())
	case "$env":
		c.program.readsRecord = true
		return &node{text: name, eval: (*Evaluator).wholeRecord}
	default:
		return c.fail(fmt.Errorf("%s has no meaning here; # is the element of the list", name))
	}
}

// spellVariable keeps a variable apart from a field of the same name.
func spellVariable(name string) string {
	if name == "#" {
		return name
	}
	return "$" + name
}

// within compiles body with one more variable.
func (c *compiler) within(name string, body ast.Node) (compiled *node, slot int) {
	slot = c.program.variables
	c.program.variables++
	c.scope = append(c.scope, variable{name, slot})
	compiled = c.compile(body)
	c.scope = c.scope[:len(c.scope)-1]
	return compiled, slot
}

func (c *compiler) let(n *ast.VariableDeclaratorNode) *node {
	value := c.compile(n.Value)
	body, slot := c.within(n.Name, n.Expr)
	text := "(let " + spellVariable(n.Name) + " = " + value.text + "; " + body.text + ")"
	return &node{text: text, eval: func(e *Evaluator) record.Value {
		e.variables[slot] = value.eval(e)
		return body.eval(e)
	}}
}

func (c *compiler) conditional(n *ast.ConditionalNode) *node {
	if n.Exp1 == n.Cond {
		return c.fail(errors.New("there is no ?: operator; write a ?? b for a default, or c ? a : b for a choice"))
	}
	parts := c.compileAll(n.Cond, n.Exp1, n.Exp2)
	condition, yes, no := parts[0], parts[1], parts[2]
	return c.fold("("+condition.text+" ? "+yes.text+" : "+no.text+")", func(e *Evaluator) record.Value {
		if e.truth(condition) {
			return yes.eval(e)
		}
		return no.eval(e)
	}, parts...)
}

func (c *compiler) object(n *ast.MapNode) *node {
	var args []*node
	var members []string
	for _, pair := range n.Pairs {
		member := c.compileAll(pair.(*ast.PairNode).Key, pair.(*ast.PairNode).Value)
		args, members = append(args, member...), append(members, member[0].text+": "+member[1].text)
	}
	return c.call("{"+strings.Join(members, ", ")+"}", function{run: makeObject, takesNull: true}, args...)
}

// fold returns a node that is worked out now if all its parts are constant, and otherwise for each row.
func (c *compiler) fold(text string, eval func(*Evaluator) record.Value, parts ...*node) *node {
	if c.err != nil || slices.ContainsFunc(parts, func(n *node) bool { return !n.constant }) {
		return &node{text: text, eval: eval}
	}
	e := c.program.NewEvaluator()
	v := eval(e)
	if e.err != nil {
		return c.fail(e.err)
	}
	return constant(v, text)
}
