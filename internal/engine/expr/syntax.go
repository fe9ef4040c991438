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
	if err == nil {
		tree.root = parsed.Node
		return tree, nil
	}
	if bracketed := bracketObjects([]rune(source), tokens); len(bracketed) > len(source) {
		if tree, retryErr := parse(bracketed); retryErr == nil {
			return tree, nil
		}
	}
	return nil, syntaxError(err, tokens)
}

// bracketObjects puts brackets around each object that follows a comma or map's own bracket. In map(list, {v: #}), the
// parser would take the braces for those that may stand around an element's expression.
func bracketObjects(source []rune, tokens []lexer.Token) string {
	var out []rune
	var wrapped []bool // for each brace that is open
	copied := 0
	for i, token := range tokens {
		switch {
		case token.Is(lexer.Bracket, "{"):
			argument := i > 0 && tokens[i-1].Value == "," || i > 1 && tokens[i-1].Value == "(" && tokens[i-2].Value == "map"
			wrapped = append(wrapped, argument && startsObject(tokens[i+1:]))
			if wrapped[len(wrapped)-1] {
				out = append(append(out, source[copied:token.From]...), '(')
				copied = token.From
			}
		case token.Is(lexer.Bracket, "}") && len(wrapped) > 0:
			if wrapped[len(wrapped)-1] {
				out = append(append(out, source[copied:token.To]...), ')')
				copied = token.To
			}
			wrapped = wrapped[:len(wrapped)-1]
		}
	}
	return string(append(out, source[copied:]...))
}

// startsObject reports whether the tokens after an opening brace start with a member's name and its colon.
func startsObject(tokens []lexer.Token) bool {
	depth := 0
	for i, token := range tokens[:len(tokens)-1] {
		switch {
		case token.Is(lexer.Bracket, "("):
			depth++
		case token.Is(lexer.Bracket, ")"):
			depth--
		}
		if depth <= 0 {
			return token.Is(lexer.Bracket, "}") || tokens[i+1].Is(lexer.Operator, ":")
		}
	}
	return false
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
