package jobfile

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	variableName  = regexp.MustCompile(`^[A-Za-z_]\w*`)
	wholeVariable = regexp.MustCompile(`^\$(?:[A-Z_][A-Z0-9_]*|\{\w+\})$`)
)

// isVariable says whether text is one variable and nothing else.
func isVariable(text string) bool { return wholeVariable.MatchString(text) }

// expand replaces $NAME, ${NAME}, ${NAME:-default} and $$, and lists what is wrong. A variable's value is not expanded
// again. Shell-like libraries do not fit: they take the backslash of `C:\logs\$DAY` for an escape.
func expand(text string, lookupEnv func(string) (string, bool)) (string, []string) {
	e := expander{rest: text, lookupEnv: lookupEnv}
	expanded := e.until("", true)
	return expanded, e.faults
}

type expander struct {
	rest      string
	lookupEnv func(string) (string, bool)
	faults    []string
	depth     int
}

func (e *expander) skip(prefix string) (found bool) {
	e.rest, found = strings.CutPrefix(e.rest, prefix)
	return found
}

// until expands up to closer, or to the end. In a default that is not used, variables need not be set.
func (e *expander) until(closer string, used bool) string {
	var out strings.Builder
	for {
		end := strings.IndexAny(e.rest, "$"+closer)
		if end < 0 {
			end = len(e.rest)
		}
		out.WriteString(e.rest[:end])
		if e.rest = e.rest[end:]; !e.skip("$") {
			return out.String()
		}
		out.WriteString(e.variable(used))
	}
}

// variable expands what follows a dollar sign.
func (e *expander) variable(used bool) string {
	braced := e.skip("{")
	name := variableName.FindString(e.rest)
	if !braced && name == "" {
		e.skip("$")
		return "$"
	}
	e.skip(name)
	value, set := e.lookupEnv(name)
	if braced && e.depth < maxDepth && e.skip(":-") {
		e.depth++
		if fallback := e.until("}", used && value == ""); value == "" {
			value, set = fallback, true
		}
		e.depth--
	}
	switch {
	case braced && (name == "" || !e.skip("}")):
		e.faults = append(e.faults, "a variable is written $NAME, ${NAME} or ${NAME:-default}, and a dollar sign $$")
		e.rest = ""
	case used && !set:
		e.faults = append(e.faults, fmt.Sprintf("the variable %s is not set; set it, or write ${%[1]s:-default}", name))
	}
	return value
}
