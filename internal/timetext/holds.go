package timetext

import (
	"slices"

	"github.com/weir/weir/record"
)

// HoldsTime reports whether a value is a time or has one inside, so that its text depends on a zone.
func HoldsTime(v record.Value) bool {
	return v.Kind() == record.KindTime ||
		slices.ContainsFunc(v.Items(), HoldsTime) ||
		slices.ContainsFunc(v.Fields(), func(field record.Field) bool { return HoldsTime(field.Value) })
}
