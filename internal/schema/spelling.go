package schema

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// plainTypes has the types whose spelling is one word, under the names that Hive and Spark use where they have one.
var plainTypes = []Type{
	{Spelling: "string"},
	{Spelling: "boolean", Kind: Bool},
	{Spelling: "tinyint", Kind: Int, Size: 8},
	{Spelling: "smallint", Kind: Int, Size: 16},
	{Spelling: "int", Kind: Int, Size: 32},
	{Spelling: "bigint", Kind: Long},
	{Spelling: "float", Kind: Float},
	{Spelling: "double", Kind: Double},
	{Spelling: "decimal", Kind: Decimal, Precision: MaxPrecision, Scale: WideScale},
	{Spelling: "date", Kind: Date},
	{Spelling: "timestamp", Kind: Timestamp, Unit: time.Microsecond},
	{Spelling: "timestamp_ms", Kind: Timestamp, Unit: time.Millisecond},
	{Spelling: "timestamp_ns", Kind: Timestamp, Unit: time.Nanosecond},
	{Spelling: "timestamp_ntz", Kind: Timestamp, Unit: time.Microsecond, Local: true},
	{Spelling: "binary", Kind: Binary},
}

// synonyms has the names that other systems give the same types.
var synonyms = map[string]string{
	"text": "string", "varchar": "string", "char": "string", "bool": "boolean", "integer": "int", "int32": "int",
	"long": "bigint", "int64": "bigint", "float32": "float", "float64": "double", "numeric": "decimal", "list": "array",
}

var nestedKinds = map[string]Kind{"array": List, "map": Map, "struct": Struct}

// Parse reads a type such as map<string,decimal(9,2)>. Any part that it does not know is [Unknown].
func Parse(name, spelling string) Type { return parse(name, spelling, 0) }

func parse(name, spelling string, depth int) Type {
	spelling = strings.TrimSpace(spelling)
	base, arguments := spelling, []string(nil)
	if open := strings.IndexAny(spelling, "<("); open >= 0 && strings.ContainsAny(spelling[len(spelling)-1:], ">)") {
		base, arguments = spelling[:open], splitArguments(spelling[open+1:len(spelling)-1])
	}
	base, _, _ = strings.Cut(strings.ToLower(strings.TrimSpace(base)), " collate ")
	base = cmp.Or(synonyms[base], base)
	t := Type{Kind: Unknown}
	if kind, nested := nestedKinds[base]; nested && depth < 2*mostDepth {
		t = parseNested(kind, arguments, depth)
	}
	for _, plain := range plainTypes {
		if plain.Spelling == base {
			t = withSizes(plain, arguments)
		}
	}
	t.Name, t.Spelling = name, spelling
	return t
}

func parseNested(kind Kind, arguments []string, depth int) Type {
	t := Type{Kind: kind}
	for _, argument := range arguments {
		var name string
		if kind == Struct {
			name, argument = cutName(argument)
			if indexOf(t.Parts, name) >= 0 {
				return Type{Kind: Unknown}
			}
		}
		t.Parts = append(t.Parts, parse(name, argument, depth+1))
	}
	count := len(t.Parts)
	if count == 0 || kind == List && count != 1 || kind == Map && (count != 2 || len(t.Parts[0].Parts) > 0) {
		return Type{Kind: Unknown}
	}
	return t
}

// withSizes applies the numbers in the brackets of decimal(9,2) or varchar(20).
func withSizes(t Type, arguments []string) Type {
	var sizes [2]int
	for i, argument := range arguments {
		size, err := strconv.Atoi(argument)
		if err != nil || size < 0 || i >= len(sizes) {
			return Type{Kind: Unknown}
		}
		sizes[i] = size
	}
	switch {
	case len(arguments) == 0:
	case t.Kind == Text:
		t.Size = sizes[0]
	case t.Kind == Decimal:
		return DecimalOf(sizes[0], sizes[1])
	default:
		return Type{Kind: Unknown}
	}
	return t
}

func splitArguments(list string) (arguments []string) {
	depth, start := 0, 0
	quoted := false
	for i, c := range list + "," {
		switch {
		case c == '`':
			quoted = !quoted
		case quoted:
		case c == '<' || c == '(':
			depth++
		case c == '>' || c == ')':
			depth--
		case c == ',' && depth == 0:
			arguments = append(arguments, strings.TrimSpace(list[start:i]))
			start = i + 1
		}
	}
	if start <= len(list) { // a bracket or a quote is not closed
		return []string{""}
	}
	return arguments
}

var (
	plainName  = regexp.MustCompile(`^\w+$`)
	quotedName = regexp.MustCompile("^`((?:[^`]|``)*)`\\s*:")
)

// cutName splits a struct's name:type.
func cutName(member string) (name, spelling string) {
	if match := quotedName.FindStringSubmatch(member); match != nil {
		return strings.ReplaceAll(match[1], "``", "`"), member[len(match[0]):]
	}
	name, spelling, _ = strings.Cut(member, ":")
	return strings.TrimSpace(name), spelling
}

// String spells t for [Parse]. Types that are spelled alike are the same type to a reader.
func (t Type) String() string {
	switch {
	case t.Kind == Unknown:
		return cmp.Or(t.Spelling, "unknown")
	case len(t.Parts) > 0:
		return t.nestedString()
	case t.Unsigned:
		return "uint" + strconv.Itoa(cmp.Or(t.Size, 64))
	case t.Kind == Decimal && (t.Precision != MaxPrecision || t.Scale != WideScale):
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	}
	for _, plain := range plainTypes {
		if plain.Kind == t.Kind && (t.Kind != Int || plain.Size == t.Size) && plain.Unit == t.Unit && plain.Local == t.Local {
			return plain.Spelling
		}
	}
	return "timestamp_ntz in units of " + t.Unit.String()
}

func (t Type) nestedString() string {
	parts := make([]string, len(t.Parts))
	for i, part := range t.Parts {
		switch {
		case t.Kind != Struct:
			parts[i] = part.String()
		case plainName.MatchString(part.Name):
			parts[i] = part.Name + ":" + part.String()
		default:
			parts[i] = "`" + strings.ReplaceAll(part.Name, "`", "``") + "`:" + part.String()
		}
	}
	return map[Kind]string{List: "array", Map: "map", Struct: "struct"}[t.Kind] + "<" + strings.Join(parts, ",") + ">"
}

// ForCopy spells the type under which a column's values are written again once weir has read them, or gives "" if the
// values must decide.
func ForCopy(t Type) string {
	t = t.clone()
	t.Walk(func(part *Type) {
		switch {
		case part.Kind == Unknown, part.Untyped:
			*part = Type{Name: part.Name, Kind: Unknown}
		case part.Unsigned && part.Kind == Long:
			*part = Type{Name: part.Name, Kind: Decimal, Precision: 20}
		case part.Unsigned && part.Size == 32:
			*part = Type{Name: part.Name, Kind: Long}
		case part.Unsigned:
			*part = Type{Name: part.Name, Kind: Int, Size: 2 * part.Size}
		case part.Kind == Timestamp && part.Unit == time.Nanosecond && !part.Int96:
			part.Local = false
		case part.Kind == Timestamp && (part.Int96 || part.Local):
			part.Unit = time.Microsecond // which is all that Spark puts in an INT96, and reaches the year 9999
		}
	})
	if !t.Writable() {
		return ""
	}
	return t.String()
}

// clone returns a copy of t that shares no parts with it.
func (t Type) clone() Type {
	parts := t.Parts
	t.Parts = nil
	for _, part := range parts {
		t.Parts = append(t.Parts, part.clone())
	}
	return t
}
