package expr

import (
	"github.com/expr-lang/expr/ast"

	"github.com/weir/weir/record"
)

// OnlyAppendsTo reports whether an expression uses a field for nothing but to give it back with more items, as in
// `append(field, x)` or `done ? null : append(field ?? [], x)`. What is added then does not depend on the field's list.
func OnlyAppendsTo(source, field string) bool {
	tree, err := parse(source)
	if err != nil {
		return false
	}
	mentions := mentionCounter{field: field}
	ast.Walk(&tree.root, &mentions)
	return mentions.count > 0 && mentions.count == countAppends(tree.root, field)
}

// mentionCounter counts the names by which an expression may read a field.
type mentionCounter struct {
	field string
	count int
}

func (m *mentionCounter) Visit(n *ast.Node) {
	if isName(*n, m.field) || isName(*n, "$env") {
		m.count++
	}
}

func isName(n ast.Node, name string) bool {
	identifier, isIdentifier := n.(*ast.IdentifierNode)
	return isIdentifier && identifier.Value == name
}

// countAppends counts the calls that append to a field, and whose result is the result of n.
func countAppends(n ast.Node, field string) int {
	if choice, isChoice := n.(*ast.ConditionalNode); isChoice {
		return countAppends(choice.Exp1, field) + countAppends(choice.Exp2, field)
	}
	name, arguments, _ := asCall(n)
	if name != "append" || len(arguments) == 0 {
		return 0
	}
	list := arguments[0]
	if fallback, isBinary := list.(*ast.BinaryNode); isBinary && fallback.Operator == "??" {
		list = fallback.Left
	}
	if isName(list, field) {
		return 1
	}
	return 0
}

// SpareValues returns how many more values a list or an object can take before an expression refuses to make it.
func SpareValues(v record.Value) int {
	var total size
	total.add(v)
	return maxValues - total.values
}
