package jobfile

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFileSize = 256 << 10
	maxDepth    = 64
	// maxRepairs bounds how often the file is parsed again.
	maxRepairs = 30
)

// read returns the file's top mapping, or nil if there is none to be had. A line that YAML misreads for want of
// quotes is reported, then quoted and read again, which lets the problems after it be found too.
func (l *loader) read(source []byte) *node {
	if !l.decodeText(source) {
		return nil
	}
	for range maxRepairs {
		tokens := rejoinColons(lexer.Tokenize(strings.Join(l.lines, "\n")))
		if !l.checkNesting(tokens) {
			return nil
		}
		if l.repairMisread(tokens) {
			continue
		}
		comments := l.trailingComments(tokens)
		file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
		if err == nil {
			return l.root(file, comments)
		}
		line, cause := 0, err.Error()
		if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
			line, cause = syntax.GetToken().Position.Line, syntax.GetMessage()
		}
		if !l.repair(line, tokens) {
			l.failSyntax(line, cause)
			return nil
		}
	}
	return nil
}

func (l *loader) decodeText(source []byte) bool {
	if len(source) > maxFileSize {
		return l.fail(0, "a %s file is at most %d KiB; is this a data file?", l.holds, maxFileSize>>10)
	}
	source = bytes.TrimPrefix(source, []byte("\uFEFF"))
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(source))
	if err != nil {
		return l.fail(0, "cannot decode the text: %v; save the file as UTF-8", err)
	}
	l.lines = strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
	for i, line := range l.lines {
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return l.fail(i+1, "this is not UTF-8 text; save the file as UTF-8")
		}
	}
	return true
}

// line returns a line by its number, or nothing if there is no such line.
func (l *loader) line(number int) string {
	if number < 1 || number > len(l.lines) {
		return ""
	}
	return l.lines[number-1]
}

// flowStep is how a token changes the number of open braces and brackets.
func flowStep(t *token.Token) int {
	switch t.Type {
	case token.MappingStartType, token.SequenceStartType:
		return 1
	case token.MappingEndType, token.SequenceEndType:
		return -1
	}
	return 0
}

// rejoinColons mends `{brokers: [host:9092]}`. Inside braces the lexer takes such a colon for the end of a key, although
// YAML wants a space after that.
func rejoinColons(tokens token.Tokens) token.Tokens {
	isPlain := func(t *token.Token) bool { return t.Indicator == token.NotIndicator && t.Type != token.InvalidType }
	var joined token.Tokens
	var open []token.Type
	for i := 0; i < len(tokens); i++ {
		t := tokens[i]
		if step := flowStep(t); step > 0 {
			open = append(open, t.Type)
		} else if step < 0 && len(open) > 0 {
			open = open[:len(open)-1]
		}
		inList := len(open) > 0 && open[len(open)-1] == token.SequenceStartType
		if inList && isPlain(t) && i+2 < len(tokens) && tokens[i+1].Type == token.MappingValueType {
			if rest := tokens[i+2]; isPlain(rest) && strings.TrimLeft(rest.Origin, " \t\n") == rest.Origin {
				written := t.Origin + ":" + rest.Origin
				t = token.String(strings.TrimSpace(written), written, t.Position)
				i += 2
			}
		}
		joined.Add(t)
	}
	return joined
}

// checkNesting runs before the parser, whose memory grows with the square of the depth.
func (l *loader) checkNesting(tokens token.Tokens) bool {
	flow, onLine, line := 0, 0, 0
	for _, t := range tokens {
		if t.Position.Line != line {
			onLine, line = 0, t.Position.Line
		}
		if t.Type == token.SequenceEntryType || t.Type == token.MappingKeyType {
			onLine++
		}
		if flow = max(0, flow+flowStep(t)); flow+onLine > maxDepth {
			return l.failDepth(line)
		}
	}
	return true
}

func (l *loader) failDepth(line int) bool {
	return l.fail(line, "this is nested more than %d levels deep", maxDepth)
}

// repairMisread repairs the first line that may be valid YAML but does not mean what it says: one with a tag, or with
// a value that a comma cuts inside its parentheses or quotes.
func (l *loader) repairMisread(tokens token.Tokens) bool {
	flow, tried := 0, 0
	for _, t := range tokens {
		flow += flowStep(t)
		cut := flow > 0 && t.Type == token.StringType && isOpen(t.Value)
		if (cut || t.Type == token.TagType) && t.Position.Line != tried {
			if tried = t.Position.Line; l.repair(tried, tokens) {
				return true
			}
		}
	}
	return false
}

// repair quotes the values on a line that need it and reports each. It returns false if none does.
func (l *loader) repair(line int, tokens token.Tokens) bool {
	if tabIndent.MatchString(l.line(line)) {
		return false
	}
	flow := 0
	for _, t := range tokens {
		if t.Position.Line >= line {
			break
		}
		flow += flowStep(t)
	}
	repaired, fixes := requote(l.line(line), flow > 0)
	for _, f := range fixes {
		l.fail(line, "%s; write %s", f.reason, l.form(f.key, f.value))
	}
	if len(fixes) > 0 {
		l.lines[line-1] = repaired
	}
	return len(fixes) > 0
}

// form shows how to write a value under its key, unless it may be a secret.
func (l *loader) form(key, value string) string {
	if l.isSecret(key) || l.mentionsSecret(value) {
		value = "'…'"
	}
	if key == "" {
		return value
	}
	return key + ": " + value
}

var keyInText = regexp.MustCompile(`(\w+)['"]?:`)

func (l *loader) mentionsSecret(text string) bool {
	return slices.ContainsFunc(keyInText.FindAllStringSubmatch(text, -1), func(m []string) bool { return l.isSecret(m[1]) })
}

var (
	tabIndent = regexp.MustCompile(`^[ -]*\t`)
	bareStep  = regexp.MustCompile(`^\s*- +(\w+)\s*$`)
)

func (l *loader) failSyntax(line int, cause string) {
	text := l.line(line)
	if tabIndent.MatchString(text) {
		l.fail(line, "this line is indented with a tab; YAML takes only spaces")
		return
	}
	if m := bareStep.FindStringSubmatch(text); m != nil && keyPrefix.MatchString(strings.TrimSpace(l.line(line+1))) {
		l.fail(line, "a step that has options ends in a colon; write - %s:", m[1])
		return
	}
	if l.blameLookalike(line) || l.blameLookalike(line-1) {
		return
	}
	if l.mentionsSecret(text) {
		cause = "syntax error" // the parser's words may quote the value
	}
	l.fail(line, "this is not valid YAML (%s); check the indentation, and that quotes and brackets are closed", cause)
}

// trailingComments maps each token that a comment follows on its line to that comment, # included.
func (l *loader) trailingComments(tokens token.Tokens) map[*token.Token]string {
	comments := map[*token.Token]string{}
	for i, t := range tokens {
		if i > 0 && t.Type == token.CommentType && !strings.HasPrefix(strings.TrimSpace(l.line(t.Position.Line)), "#") {
			comments[tokens[i-1]] = "#" + strings.TrimRight(t.Value, " \t")
		}
	}
	return comments
}

func (l *loader) root(file *ast.File, comments map[*token.Token]string) *node {
	var root *node
	for _, document := range file.Docs {
		if document.Body == nil || document.Body.Type() == ast.DirectiveType {
			continue
		}
		if root != nil {
			l.fail(lineOf(document.Body), "a second YAML document starts here; a %s file holds one %[1]s", l.holds)
			break
		}
		b := builder{loader: l, comments: comments, anchors: map[string]*node{}}
		if root = b.build(document.Body, "", 0); b.tooBig {
			return nil
		}
	}
	switch {
	case root == nil:
		l.fail(0, "the %s file is empty; %s", l.holds, l.outline)
	case root.kind == mapping:
		return root
	case root.kind != broken:
		l.fail(root.line, "a %s file is a mapping; %s", l.holds, l.outline)
	}
	return nil
}
