package expr

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/parser/lexer"

	"github.com/weir/weir/record"
)

// Bounds on an expression.
const (
	maxSource = 64 << 10
	maxDepth  = 500
	maxNodes  = 50_000
)

// syntaxTree is a parsed expression.
type syntaxTree struct {
	root ast.Node
	// numbers has the number literals as written, by position, since the parser rounds them.
	numbers map[int]string
}

func parse(source string) (*syntaxTree, error) {
	if strings.TrimSpace(source) == "" {
		return nil, errors.New("the expression is empty")
	}
	if len(source) > maxSource {
		return nil, fmt.Errorf("the expression is %d bytes long, and the most is %d", len(source), maxSource)
	}
	tokens, err := lexer.Lex(file.NewSource(source))
	if err != nil {
		return nil, syntaxError(err, nil)
	}
	tree, runes := &syntaxTree{numbers: map[int]string{}}, []rune(source)
	for _, token := range tokens {
		if token.Kind != lexer.Number {
			continue
		}
		tree.numbers[token.From] = token.Value
		// The parser refuses integers past 2^63, so it is shown zeros in their place.
		if _, err := strconv.ParseInt(strings.ReplaceAll(token.Value, "_", ""), 10, 64); errors.Is(err, strconv.ErrRange) {
			copy(runes[token.From:], []rune(strings.Repeat("0", len(token.Value))))
		}
	}
	config := conf.CreateNew()
	config.MaxNodes = maxNodes
	// Declaring these stops the parser from demanding a list and a predicate of them.
	config.Functions["count"], config.Functions["sum"] = &builtin.Function{}, &builtin.Function{}
	parsed, err := parser.ParseWithConfig(string(runes), config)
	if err != nil {
		return nil, syntaxError(err, tokens)
	}
	tree.root = parsed.Node
	return tree, nil
}

// syntaxError puts the parser's report on one line, in the author's words rather than the lexer's.
func syntaxError(err error, tokens []lexer.Token) error {
	var located *file.Error
	if !errors.As(err, &located) {
		return err
	}
	message, hint := located.Message, ""
	if strings.HasPrefix(message, "unexpected token EOF") {
		return errors.New("the expression ends too soon")
	}
	for _, token := range tokens {
		if token.From == located.From && token.Kind != lexer.EOF && strings.HasPrefix(message, "unexpected token") {
			message, hint = fmt.Sprintf("unexpected %q", token.Value), syntaxHints[token.Value]
		}
	}
	return fmt.Errorf("%s at character %d of the expression%s", message, located.From+1, hint)
}

var syntaxHints = map[string]string{
	"=": "; compare with ==", "&": "; join conditions with &&", "AND": "; write and", "OR": "; write or",
	"IN": "; write in", "is": "; test for null with == null", "like": "; use contains or matches",
}

// number returns the literal at n with all its digits.
func (t *syntaxTree) number(n ast.Node, sign string) (record.Value, bool) {
	switch n := n.(type) {
	case *ast.IntegerNode:
		if n.Value != 0 {
			return record.ParseNumber(sign + strconv.Itoa(n.Value))
		}
	case *ast.FloatNode:
	default:
		return record.Value{}, false
	}
	if v, ok := record.ParseNumber(sign + strings.ReplaceAll(t.numbers[n.Location().From], "_", "")); ok {
		return v, true
	}
	return record.Int(0), true // 0x0 and its like
}

// asCall takes apart a call of a function by its name.
func asCall(n ast.Node) (name string, args []ast.Node, ok bool) {
	switch n := n.(type) {
	case *ast.BuiltinNode:
		return n.Name, n.Arguments, true
	case *ast.CallNode:
		if callee, ok := n.Callee.(*ast.IdentifierNode); ok {
			return callee.Value, n.Arguments, true
		}
	}
	return "", nil, false
}

var (
	plainPath = regexp.MustCompile(`^[\pL_][\pL\d_]*(\.[\pL_][\pL\d_]*)*$`)
	keyword   = regexp.MustCompile(`^(true|false|nil|null|not|in|or|and|matches|contains|startsWith|endsWith|let|if|else)(\.|$)`)
)

// spellPath returns the expression that reads the field at path.
func spellPath(path string) string {
	if plainPath.MatchString(path) && !keyword.MatchString(path) {
		return path
	}
	return "$env[" + string(record.AppendQuoted(nil, path)) + "]"
}
