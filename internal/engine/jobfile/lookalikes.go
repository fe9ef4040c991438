package jobfile

import "strings"

// lookalikes are what word processors, web pages and East Asian keyboards put in place of YAML's own characters.
var lookalikes = map[rune]string{
	'\u00a0': " ", '\u3000': " ", '\u202f': " ", '–': "-", '—': "-", '•': "-",
	'“': `"`, '”': `"`, '‘': "'", '’': "'", '：': ":", '，': ",", '｛': "{", '｝': "}",
}

// blameLookalike reports the first such character on a line, and whether there is one. Quoted text and comments may
// hold any, and so may a secret.
func (l *loader) blameLookalike(line int) bool {
	text := l.line(line)
	if end := strings.IndexAny(text, `#'"`); end >= 0 {
		text = text[:end]
	}
	for at, r := range text {
		if meant := lookalikes[r]; meant != "" && !l.mentionsSecret(text[:at]) {
			l.fail(line, "this is not valid YAML, perhaps because of %q (%[1]U); type %q in its place", r, meant)
			return true
		}
	}
	return false
}

// inCurlyQuotes reports whether a value has quotes around it that YAML takes for a part of the text.
func inCurlyQuotes(n *node) bool {
	encloses := func(opener, closer string) bool {
		return strings.HasPrefix(n.text, opener) && strings.HasSuffix(n.text, closer)
	}
	return !n.quoted && !n.block && (encloses("“", "”") || encloses("‘", "’"))
}
