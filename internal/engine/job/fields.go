package job

import (
	"fmt"
	"slices"

	"github.com/weir/weir/internal/engine/expr"
	"github.com/weir/weir/internal/suggest"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// checkFields reports each required field that the input is known to lack. keys lists the required fields that are
// keys. A key that is written as an expression, not a field's name, gets an error that says so.
func (b *builder) checkFields(step spi.Step, input flow, required []string, keys ...string) {
	for _, name := range required {
		if covers(input.Fields, name) {
			continue
		}
		var notAName error
		if slices.Contains(keys, name) {
			notAName = expr.CheckKey(name, input.Fields == nil && input.headed())
		}
		if notAName != nil {
			b.report(step, notAName)
		} else if input.Fields != nil {
			hint := suggest.Suggest(name, input.Fields)
			if slices.Equal(input.Fields, []string{"line"}) {
				hint += " (to read fields, give the receiver a `format`, or add a `parse` step)"
			}
			b.report(step, fmt.Errorf("there is no field %q here%s", name, hint))
		}
	}
}

// headed reports whether any receiver of the flow takes its field names from a header.
func (f flow) headed() bool {
	return f.hasSource(func(r *Receiver) bool { return r.Reading.Headed })
}

func (f flow) hasSource(is func(*Receiver) bool) bool {
	return slices.ContainsFunc(f.ends, func(e end) bool { return slices.ContainsFunc(e.producer.Sources, is) })
}

// covers reports whether path is one of the fields, or lies inside one of them.
func covers(fields []string, path string) bool {
	return slices.ContainsFunc(fields, func(field string) bool { return record.Within(path, field) })
}
