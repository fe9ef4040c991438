package spi

// KeptOutput is a standard output that outlives a job's restarts, as the output of a run on a node does. A sink that
// writes through a KeptOutput has each delivery shown once.
type KeptOutput interface {
	// Name is the same for as long as the output is the same.
	Name() string
	// Last returns the sequence of the last delivery that a sink's instance has written, or 0.
	Last(instance string) (uint64, error)
	// WriteDelivery adds all that an instance has to show up to a sequence. Readers get the whole text or none of it.
	// They get none if they have already had that sequence.
	WriteDelivery(instance string, sequence uint64, text []byte) error
}
