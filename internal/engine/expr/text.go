package expr

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weir/weir/internal/pattern"
	"github.com/weir/weir/record"
)

var textFunctions = map[string]function{
	"string":         {usage: "x", spells: true, run: func(c call) record.Value { return record.Text(c.spell(c.args[0])) }},
	"lower":          recase(unicode.ToLower),
	"upper":          recase(unicode.ToUpper),
	"trim":           {usage: "text, characters?", run: trim, trims: true},
	"trim_prefix":    cutText("text, prefix", strings.TrimPrefix),
	"trim_suffix":    cutText("text, suffix", strings.TrimSuffix),
	"substring":      {usage: "text, start, length?", run: substring},
	"index_of":       {usage: "text, part", run: indexOf},
	"split":          {usage: "text, separator?, most?", run: split},
	"join":           {usage: "list, separator?", run: join},
	"replace":        {usage: "text, old, new", run: replace},
	"concat":         {usage: "x...", takesNull: true, spells: true, run: concat},
	"regexp_extract": {usage: "text, pattern, group?", run: regexpExtract, prepare: preparePattern},
	"regexp_find":    {usage: "text, pattern", run: regexpFind, prepare: preparePattern},
	"regexp_replace": {usage: "text, pattern, new", run: regexpReplace, prepare: preparePattern},
}

func recase(change func(rune) rune) function {
	return function{usage: "text", run: func(c call) record.Value {
		text := c.text(0)
		start := len(c.bytes)
		for _, r := range text {
			c.bytes = utf8.AppendRune(c.bytes, change(r))
		}
		return c.textFrom(start)
	}}
}

func cutText(usage string, cut func(text, part string) string) function {
	return function{usage: usage, run: func(c call) record.Value { return record.Text(cut(c.text(0), c.text(1))) }}
}

func trim(c call) record.Value {
	if len(c.args) == 1 {
		return record.Text(strings.TrimSpace(c.text(0)))
	}
	return record.Text(strings.Trim(c.text(0), c.text(1)))
}

// skipCharacters returns text without its first n characters.
func skipCharacters(text string, n int) string {
	for at := range text {
		if n--; n < 0 {
			return text[at:]
		}
	}
	return ""
}

func characters(text string, start, count int) record.Value {
	text = skipCharacters(text, start)
	return record.Text(text[:len(text)-len(skipCharacters(text, count))])
}

func substring(c call) record.Value {
	text := c.text(0)
	length := utf8.RuneCountInString(text)
	return characters(text, place(c.integer(1, 0), length), c.integer(2, length))
}

func indexOf(c call) record.Value {
	before, _, found := strings.Cut(c.text(0), c.text(1))
	if !found {
		return record.Int(-1)
	}
	return record.Int(int64(utf8.RuneCountInString(before)))
}

func split(c call) record.Value {
	text, separator, most, start := c.text(0), c.text(1), c.integer(2, 0), len(c.items)
	if len(c.args) == 1 {
		for piece := range strings.FieldsSeq(text) {
			if !c.addPiece(piece) {
				break
			}
		}
		return c.listFrom(start)
	}
	rest := text
	for piece := range strings.SplitSeq(text, separator) {
		if len(c.items)-start == most-1 {
			c.addPiece(rest)
			break
		}
		if !c.addPiece(piece) {
			break
		}
		rest = rest[min(len(rest), len(piece)+len(separator)):]
	}
	return c.listFrom(start)
}

func (e *Evaluator) joined(values []record.Value, separator string) record.Value {
	start := len(e.bytes)
	for i, v := range values {
		if len(e.bytes)-start > maxText {
			break
		}
		if i > 0 {
			e.bytes = append(e.bytes, separator...)
		}
		e.bytes = v.AppendText(e.bytes, e.zone)
	}
	return e.textFrom(start)
}

func join(c call) record.Value { return c.joined(c.elements(), c.text(1)) }

// concat joins lists if it is given nothing else, and otherwise text. Null adds nothing.
func concat(c call) record.Value {
	lists := 0
	for _, v := range c.args {
		if v.Kind() == record.KindList {
			lists++
		} else if !v.IsNull() {
			return c.joined(c.args, "")
		}
	}
	if lists == 0 {
		return record.Text("")
	}
	start := len(c.items)
	for _, v := range c.args {
		if !c.reserve(len(v.Items())) {
			return record.Null()
		}
		c.items = append(c.items, v.Items()...)
	}
	return c.bounded(c.listFrom(start))
}

func replace(c call) record.Value {
	text, old, replacement := c.text(0), c.text(1), c.text(2)
	before, after, found := strings.Cut(text, old)
	if !found || old == "" {
		return record.Text(text)
	}
	if growth := len(replacement) - len(old); growth > 0 && len(text)+strings.Count(text, old)*growth > maxText {
		return c.fail(errLongText)
	}
	start := len(c.bytes)
	for found {
		c.bytes = append(append(c.bytes, before...), replacement...)
		before, after, found = strings.Cut(after, old)
	}
	c.bytes = append(c.bytes, before...)
	return c.textFrom(start)
}

func preparePattern(_ call, text string) (any, error) { return pattern.Compile(text) }

// find returns the places of up to most matches in the first argument, which are valid until the next search.
func (c call) find(p *pattern.Pattern, most int) []int {
	c.matches = p.Find(c.matches, c.text(0), most)
	return c.matches
}

func matches(c call) bool {
	p, ok := c.prepared().(*pattern.Pattern)
	return ok && len(c.find(p, 1)) > 0
}

// regexpExtract gives a group of the first match: by default the first group, or the whole match if there is none.
func regexpExtract(c call) record.Value {
	p, ok := c.prepared().(*pattern.Pattern)
	if !ok {
		return record.Null()
	}
	group := p.SubexpIndex(c.text(2))
	if group < 0 {
		group = c.integer(2, min(1, p.NumSubexp()))
	}
	if group < 0 || group > p.NumSubexp() {
		return c.refuse(2, "a group of the pattern")
	}
	match := c.find(p, 1)
	if len(match) == 0 || match[2*group] < 0 {
		return record.Null()
	}
	return record.Text(c.text(0)[match[2*group]:match[2*group+1]])
}

func regexpFind(c call) record.Value {
	text, start := c.text(0), len(c.items)
	if p, ok := c.prepared().(*pattern.Pattern); ok {
		for match := range slices.Chunk(c.find(p, maxValues+1), p.Width()) {
			if !c.addPiece(text[match[0]:match[1]]) {
				break
			}
		}
	}
	return c.listFrom(start)
}

func regexpReplace(c call) record.Value {
	p, ok := c.prepared().(*pattern.Pattern)
	if !ok {
		return record.Null()
	}
	text, template, found := c.text(0), c.text(2), c.find(p, pattern.All)
	start, done := len(c.bytes), 0
	for match := range slices.Chunk(found, p.Width()) {
		if len(c.bytes)-start > maxText {
			break
		}
		c.bytes, done = p.ExpandString(append(c.bytes, text[done:match[0]]...), template, text, match), match[1]
	}
	c.bytes = append(c.bytes, text[done:]...)
	return c.textFrom(start)
}
