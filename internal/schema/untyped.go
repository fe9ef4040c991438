package schema

import (
	"strconv"
	"strings"
)

// UntypedKey is the key in a file's metadata that lists its untyped parts, which no format has a type for.
const UntypedKey = "weir.untyped"

// ListUntyped returns the value for [UntypedKey]: the numbers of the untyped parts, counted depth first.
func ListUntyped(columns []Type) string {
	var numbers []string
	walkNumbered(columns, func(number string, part *Type) {
		if part.Untyped {
			numbers = append(numbers, number)
		}
	})
	return strings.Join(numbers, " ")
}

// MarkUntyped applies what [ListUntyped] returned.
func MarkUntyped(columns []Type, list string) {
	listed := map[string]bool{}
	for number := range strings.FieldsSeq(list) {
		listed[number] = true
	}
	walkNumbered(columns, func(number string, part *Type) {
		part.Untyped = part.Untyped || part.Kind == Text && listed[number]
	})
}

func walkNumbered(columns []Type, visit func(number string, part *Type)) {
	count := 0
	for i := range columns {
		columns[i].Walk(func(part *Type) {
			visit(strconv.Itoa(count), part)
			count++
		})
	}
}
