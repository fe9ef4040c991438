package spi

import "slices"

// Reads names the input fields that a step looks at, so that no others need be decoded. The zero value means all.
type Reads struct {
	// Only says that the step looks at no fields but those below.
	Only bool
	// Required fields are reported to the user if no record has them.
	Required []string
	// Optional fields are expected to be missing at times.
	Optional []string
	// Text names the fields above that the step uses only as text. Neutral names the fields whose spelling does not
	// matter to the step, such as fields that it only passes on. Neither kind needs a table's cells respelled as
	// numbers.
	Text, Neutral []string
	// Zoned says that what the step makes of the fields depends on the job's zone.
	Zoned bool
}

// Values returns the fields that the step may use as numbers, which are the fields that are neither Text nor Neutral.
func (r Reads) Values() []string {
	return slices.DeleteFunc(slices.Concat(r.Required, r.Optional), func(field string) bool {
		return slices.Contains(r.Text, field) || slices.Contains(r.Neutral, field)
	})
}

// With returns the reads of a step that reads both r and other.
func (r Reads) With(other Reads) Reads {
	values := slices.Concat(r.Values(), other.Values())
	isValue := func(field string) bool { return slices.Contains(values, field) }
	return Reads{
		Only:     r.Only && other.Only,
		Required: slices.Concat(r.Required, other.Required),
		Optional: slices.Concat(r.Optional, other.Optional),
		Text:     slices.DeleteFunc(slices.Concat(r.Text, other.Text), isValue),
		Neutral:  slices.DeleteFunc(slices.Concat(r.Neutral, other.Neutral), isValue),
		Zoned:    r.Zoned || other.Zoned,
	}
}
