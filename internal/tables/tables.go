// Package tables works out what names a row in a destination that holds one row for each identity.
package tables

import (
	"encoding/hex"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers"
	"github.com/weir/weir/windows"
)

// Naming is what tells a table's rows apart.
type Naming uint8

// The namings.
const (
	// Inserted rows are plain records, each of which is added once and never changed.
	Inserted Naming = iota
	// ByFields rows replace the one whose [Layout.Key] fields are equal. With no such fields the table has one row.
	ByFields
	// ByID rows have an identity that no fields spell, such as a join's pair; see [ID]. After a union, some of them may
	// be plain records.
	ByID
)

// Layout says how a sink's rows go into its table. Whatever the job, the sink only has to put and delete by name.
type Layout struct {
	Naming Naming
	Key    []string
	// Lost names the fields of the rows' identity that were selected away, where that is why the naming is ByID.
	Lost []string
	// Repeats says that one delivery may put a name several times, and the last counts. Otherwise a name comes at most
	// twice, as a removal and then a row.
	Repeats bool
	// NewestOnly says that the table holds the newest window alone. Rows that an earlier instance of the job left
	// there are unknown to this one, so the sink deletes them when it takes over.
	NewestOnly bool
	// namesake is the input's [spi.Stream.Namesake], where rows go by their identity's own fields.
	namesake func(id string) bool
	// Through is for [spi.SinkPlan.Through].
	Through keyed.Reducer
}

// Names returns what is for [spi.SinkPlan.Key].
func (l *Layout) Names() []string {
	if l.Naming != ByFields {
		return nil
	}
	return append([]string{}, l.Key...)
}

// NamesakeMark ends the name of a row whose key's fields another row may have too.
const NamesakeMark = `\R`

// IsNamesake reports whether a row's name needs the [NamesakeMark].
func (l *Layout) IsNamesake(block *record.Block, row int) bool {
	return l.namesake != nil && block.IDs != nil && l.namesake(block.IDs[row])
}

// Withdraws reports whether a row that the table refuses must be deleted there, in the same write. That is so for a
// result, whose old version would otherwise pass for the current one. A plain record that is refused deletes nothing.
func (l *Layout) Withdraws(block *record.Block, row int) bool {
	return !block.Removed && !l.Repeats && block.IDs != nil && block.IDs[row] != ""
}

// Plan returns the layout for a sink's `key` option, which may be empty. section is [reducers.Rekey.Section]; rows get
// its field only where Through is set.
func Plan(p *spi.Planner, key []string, section func(time int64) string) Layout {
	in := p.Input
	identity, lost := identityFields(in)
	named := in.Identified && in.Named && len(lost) == 0
	switch {
	case len(key) == 0 && !in.Identified:
		return Layout{Naming: Inserted}
	case len(key) == 0 && !named:
		return Layout{Naming: ByID, Lost: lost}
	case len(key) == 0:
		return Layout{Naming: ByFields, Key: identity, namesake: in.Namesake}
	case !in.Identified:
		return Layout{Naming: ByFields, Key: key, Repeats: true}
	case named && in.Namesake == nil && namesAlike(key, in):
		return Layout{Naming: ByFields, Key: key}
	}
	other := func(field string) bool { return field != "rank" && !slices.Contains(in.By, field) }
	newestOnly := in.Windowed && in.Every > 0 && !slices.ContainsFunc(key, other)
	return Layout{
		Naming: ByFields, Key: key, NewestOnly: newestOnly,
		Through: &reducers.Rekey{Key: key, NewestOnly: newestOnly, Section: section},
	}
}

// identityFields returns the fields that spell the rows' identity, and those that are needed for it and gone.
func identityFields(in spi.Stream) (fields, lost []string) {
	if !in.Identified || !in.Named {
		return nil, nil
	}
	wanted := in.By
	if in.Windowed {
		wanted = append(slices.Clone(wanted), windows.StartField, windows.EndField)
	}
	for _, name := range wanted {
		if in.Fields == nil || slices.Contains(in.Fields, name) {
			fields = append(fields, name)
		} else {
			lost = append(lost, name)
		}
	}
	// Either end of a window tells it from the others.
	if in.Windowed && in.Every > 0 && slices.Contains(lost, windows.StartField) != slices.Contains(lost, windows.EndField) {
		lost = slices.DeleteFunc(lost, windows.IsField)
	}
	return fields, lost
}

// namesAlike reports whether a key tells exactly the same rows apart as their identity does.
func namesAlike(key []string, in spi.Stream) bool {
	own := slices.DeleteFunc(slices.Clone(key), func(name string) bool { return in.Windowed && windows.IsField(name) })
	ends := len(key) - len(own)
	return slices.Equal(slices.Sorted(slices.Values(own)), slices.Sorted(slices.Values(in.By))) &&
		(!in.Windowed || ends == 2 || ends == 1 && in.Every > 0)
}

// Given returns the fields that the job itself gives its rows, as opposed to those that its input happens to have.
// A table that weir has made gains a column for each.
func Given(in spi.Stream) []string {
	if in.Fields != nil {
		return in.Fields
	}
	return in.Set
}

// KindOf returns what a field is known to hold before any row has come, or else [record.KindNull].
func KindOf(in spi.Stream, field string) record.Kind {
	switch {
	case slices.Contains(in.Integers, field) || slices.Contains(in.Numbers, field):
		return record.KindNumber
	case in.Windowed && windows.IsField(field):
		return record.KindTime
	}
	return record.KindNull
}

// ID spells one of a block's IDs as 32 hexadecimal digits.
func ID(id string) string {
	hash := xxh3.HashString128(id).Bytes()
	return hex.EncodeToString(hash[:])
}
