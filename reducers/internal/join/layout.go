package join

import (
	"slices"
	"strings"

	"github.com/weir/weir/windows"
)

// clashSuffix is added to the name of a right field that the left has too.
const clashSuffix = "_right"

// layout says which fields a joined row has, and where they come from.
type layout struct {
	inputs [2][]string
	fields []string
	// sources has each field's index among the left's values, the right's, and then the window's start and end.
	sources []int
}

func (l *layout) add(name string, source int) {
	l.fields = append(l.fields, name)
	l.sources = append(l.sources, source)
}

// newLayout returns the layout for rows whose sides have these fields. The right's key fields are left out.
func (j *plan) newLayout(leftFields, rightFields []string) *layout {
	l := &layout{inputs: [2][]string{leftFields, rightFields}}
	isBound := func(name string) bool { return j.isWindowed() && windows.IsField(name) }
	for i, name := range leftFields {
		if !isBound(name) {
			l.add(name, i)
		}
	}
	for i, name := range rightFields {
		if isBound(name) || slices.Contains(j.by[right], name) {
			continue
		}
		if slices.Contains(l.fields, name) {
			for slices.Contains(l.fields, name) || slices.Contains(rightFields, name) {
				name += clashSuffix
			}
		}
		l.add(name, len(leftFields)+i)
	}
	if j.isWindowed() {
		l.add(windows.StartField, len(leftFields)+len(rightFields))
		l.add(windows.EndField, len(leftFields)+len(rightFields)+1)
	}
	return l
}

// absentLeft returns the fields that stand in for a missing left side: those that the plan knows, and the key's. If the
// plan knows none, a later step that names x_right shows that the left has an x.
func (j *plan) absentLeft(namedLater []string) []string {
	fields := slices.Clone(j.inputs[left].Fields)
	implied := slices.Clone(j.by[left])
	for _, name := range namedLater {
		if clashing, suffixed := strings.CutSuffix(name, clashSuffix); suffixed && fields == nil {
			implied = append(implied, clashing)
		}
	}
	for _, name := range implied {
		if !slices.Contains(fields, name) {
			fields = append(fields, name)
		}
	}
	return fields
}

// knownFields returns the fields of the output, or nil if they may differ from row to row.
func (j *plan) knownFields() []string {
	leftFields, rightFields := j.inputs[left].Fields, j.inputs[right].Fields
	if leftFields == nil || rightFields == nil || j.outer[right] && len(j.absentLeft(nil)) > len(leftFields) {
		return nil
	}
	return j.newLayout(leftFields, rightFields).fields
}

// identityFields returns the output's fields that tell pairs apart, or nil unless both sides are tables that have a
// key.
func (j *plan) identityFields() []string {
	for _, input := range j.inputs {
		if len(input.By) == 0 || !input.Named || input.Windowed || input.Fields == nil {
			return nil
		}
	}
	fields := slices.Clone(j.by[left])
	for _, name := range j.inputs[left].By {
		if !slices.Contains(fields, name) {
			fields = append(fields, name)
		}
	}
	leftFields, rightFields := j.inputs[left].Fields, j.inputs[right].Fields
	joined := j.newLayout(leftFields, rightFields)
	for _, name := range j.inputs[right].By {
		if slices.Contains(j.by[right], name) {
			continue
		}
		inRight := slices.Index(rightFields, name)
		inOutput := slices.Index(joined.sources, len(leftFields)+inRight)
		if inRight < 0 || inOutput < 0 {
			return nil
		}
		fields = append(fields, joined.fields[inOutput])
	}
	return fields
}
