package job

import (
	"fmt"
	"slices"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// typeOf is a stream's [spi.Stream.TypeOf].
type typeOf = func(field string) string

// typesExcept returns the input's types of the fields that a step passes on unchanged.
func typesExcept(input typeOf, changed func(field string) bool) typeOf {
	if input == nil {
		return nil
	}
	return func(field string) string {
		if changed(field) {
			return ""
		}
		return input(field)
	}
}

// typesAfterReducer keeps the types of the keys. If the reducer emits its input records whole, it keeps the types of
// all fields.
func typesAfterReducer(inputs []flow, output spi.Stream) typeOf {
	return typesExcept(inputs[0].TypeOf, func(field string) bool {
		wholeRecords := len(inputs) == 1 && (output.Fields == nil || slices.Equal(output.Fields, inputs[0].Fields))
		return !wholeRecords && !slices.Contains(output.By, field)
	})
}

// scaleOfType returns the scale that a type in the input's own schema guarantees. A bare "decimal" guarantees none,
// because it may have any number of decimal places.
func scaleOfType(spelling string) spi.Scale {
	if slices.Contains([]string{"tinyint", "smallint", "int", "bigint"}, spelling) {
		return spi.Scale{Exact: true, Int64: true}
	}
	var digits, places int
	_, err := fmt.Sscanf(spelling, "decimal(%d,%d)", &digits, &places)
	if err != nil || places > record.ExactPlaces {
		return spi.Scale{}
	}
	return spi.Scale{Exact: true, Places: places}
}

// typesOfUnion keeps the types on which two streams agree.
func typesOfUnion(a, b typeOf) typeOf {
	if b == nil {
		return nil
	}
	return typesExcept(a, func(field string) bool { return a(field) != b(field) })
}
