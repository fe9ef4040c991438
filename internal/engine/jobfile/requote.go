package jobfile

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// This file reads a line as its author meant it, with parentheses and quotes holding an expression together, in order
// to show how it must be written for YAML. What it finds is only ever reported, never run.

// A fix is a value as it should be written.
type fix struct{ key, value, reason string }

const (
	singleQuoted = `'(?:[^']|'')*'`
	doubleQuoted = `"(?:[^"\\]|\\.)*"`
)

var (
	entryPrefix  = regexp.MustCompile(`^ *(?:- +)*`)
	keyPrefix    = regexp.MustCompile(`^([\pL\pN_.<-]+|` + singleQuoted + `|` + doubleQuoted + `):(?:\s+|$)`)
	anchorPrefix = regexp.MustCompile(`^&[\w-]+(?:\s+|$)`)
	wholeQuoted  = regexp.MustCompile(`^(?:` + singleQuoted + `|` + doubleQuoted + `)$`)
	// yamlOwn matches an alias and the heading of a block of text.
	yamlOwn = regexp.MustCompile(`^(?:\*[\w-]+|[|>][-+0-9]*)$`)
)

func quote(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}

// scan returns the index of the first byte outside all brackets and quotes for which stop is true, or len(text). It
// also says whether a bracket or quote was still open at the end.
func scan(text string, stop func(i int) bool) (end int, open bool) {
	var brackets []byte // those still to be closed
	var closer byte     // of the open quote
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && closer == '"':
			i++
		case closer != 0:
			if c == closer {
				closer = 0
			}
		case len(brackets) == 0 && stop(i):
			return i, false
		case c == '\'' && i > 0 && unicode.IsLetter(rune(text[i-1])): // an apostrophe
		case c == '"' || c == '\'' || c == '`':
			closer = c
		case c == '(' || c == '[' || c == '{':
			brackets = append(brackets, ")]}"[strings.IndexByte("([{", c)])
		case len(brackets) > 0 && c == brackets[len(brackets)-1]:
			brackets = brackets[:len(brackets)-1]
		}
	}
	return len(text), len(brackets) > 0 || closer != 0
}

func isOpen(text string) bool {
	_, open := scan(text, func(int) bool { return false })
	return open
}

// valueEnd returns the length of the value that text starts with.
func valueEnd(text string, inFlow bool) (end int, open bool) {
	end, open = scan(text, func(i int) bool {
		comment := text[i] == '#' && (i == 0 || text[i-1] == ' ')
		return comment || inFlow && strings.IndexByte(",]}", text[i]) >= 0
	})
	return len(strings.TrimRight(text[:end], " \t")), open
}

// splitCommas cuts text at the commas outside brackets and quotes.
func splitCommas(text string) []string {
	var pieces []string
	for {
		end, _ := scan(text, func(i int) bool { return text[i] == ',' })
		pieces = append(pieces, strings.TrimSpace(text[:end]))
		if end == len(text) {
			return pieces
		}
		text = text[end+1:]
	}
}

// startsCollection tells `[a, b]` from an expression or pattern such as `[1, 2][i]` or `[a-z]+`.
func startsCollection(value string) bool {
	if value == "" || value[0] != '{' && value[0] != '[' {
		return false
	}
	end, _ := scan(value, func(i int) bool { return i > 0 })
	return end == len(value)
}

// requote returns a line with its values quoted where YAML needs that. inFlow says that the line starts inside braces
// or brackets.
func requote(line string, inFlow bool) (string, []fix) {
	var out strings.Builder
	var fixes []fix
	keep := func(n int) {
		out.WriteString(line[:n])
		line = line[n:]
	}
	keep(len(entryPrefix.FindString(line)))
	key, afterKey, depth := "", false, 0
	for line != "" && line[0] != '#' && depth <= maxDepth {
		if line[0] == ' ' || line[0] == '\t' || inFlow && strings.IndexByte(",]}", line[0]) >= 0 {
			if line[0] == ']' || line[0] == '}' {
				depth--
			}
			afterKey = afterKey && line[0] != ','
			keep(1)
			continue
		}
		if anchor := anchorPrefix.FindString(line); anchor != "" {
			keep(len(anchor))
			continue
		}
		if m := keyPrefix.FindStringSubmatch(line); m != nil && !afterKey {
			key, afterKey = strings.Trim(m[1], `'"`), true
			keep(len(m[0]))
			continue
		}
		end, open := valueEnd(line, inFlow)
		value := line[:end]
		if startsCollection(value) {
			inFlow, afterKey, depth = true, false, depth+1
			keep(1)
			continue
		}
		if open && inFlow {
			break // there is no telling where it ends
		}
		if written, reason := rewrite(value, inFlow); reason != "" {
			fixes = append(fixes, fix{key, written, reason})
			value = written
		}
		out.WriteString(value)
		line = line[end:]
	}
	return out.String() + line, fixes
}

// rewrite returns how a value has to be written and why, or no reason if it is fine.
func rewrite(value string, inFlow bool) (written, reason string) {
	switch {
	case wholeQuoted.MatchString(value):
		if _, err := strconv.Unquote(value); err != nil && value[0] == '"' {
			return quote(value[1 : len(value)-1]), "in double quotes a backslash starts an escape"
		}
		return value, ""
	case yamlOwn.MatchString(value):
		return value, ""
	case value[0] == '!':
		reason = "YAML takes a leading ! for a tag"
	case value[0] == '"' || value[0] == '\'':
		if isOpen(value) {
			return value, ""
		}
		reason = "YAML ends a value that starts with a quote at the closing quote"
	case value == "-" || value == "?" || strings.HasPrefix(value, "- ") || strings.IndexByte("&*%@`|>[]{},", value[0]) >= 0:
		reason = "YAML gives a leading " + value[:1] + " a meaning of its own"
	case keyPrefix.MatchString(value) && !strings.HasSuffix(value, ":"):
		return "{" + value + "}", "options on their step's line go in braces"
	case inFlow && strings.ContainsAny(value, ",[]{}"):
		reason = "inside braces or brackets, YAML cuts a value at each comma, bracket and brace"
	case strings.Contains(value, ": ") || strings.HasSuffix(value, ":"):
		reason = "YAML takes the colon in this value for the end of a key"
	}
	return quote(value), reason
}
