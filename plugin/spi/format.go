package spi

// Format turns bytes into records, records into bytes, or both. It sees only UTF-8, unless it is a format
// of whole files, which has PlanFileReading and PlanFileWriting in place of PlanReading and PlanWriting.
type Format struct {
	Name string
	// Extension ends the names of files that are written in the format, without the dot.
	Extension string
	// Columnless says that each row is written by itself, and that any row can be marked as removed.
	Columnless bool
	// PlanReading checks the options. It is nil for a format that cannot be read.
	PlanReading func(p *Planner, options ReadOptions) (Decoding, error)
	// PlanWriting checks the options against p.Input. It is nil for a format that cannot be written.
	PlanWriting func(p *Planner, options WriteOptions) (newEncoder func() Encoder, err error)

	// PlanFileReading is PlanReading for a format that only whole files can have.
	PlanFileReading func(p *Planner, options ReadOptions) (OpenFile, error)
	// PlanFileWriting is PlanWriting for a format that only whole files can have.
	PlanFileWriting func(p *Planner, options WriteOptions) (newEncoder func() FileEncoder, err error)
}

// Projection names the fields that a job looks at.
type Projection struct {
	// All asks for every field of each record, in its own order.
	All bool
	// Fields are the top-level fields that the job names. Unless All is set, a decoder may leave out any other field,
	// and may give a column of missing values for a field that a record lacks.
	Fields []string
	// Text names the Fields that the job uses only as text, such as a field that it splits. A decoder that respells
	// numbers leaves these as they are written.
	Text []string
}

// Decoding is a format with its options for reading.
type Decoding struct {
	// Fields lists the fields of every record, or is nil where the input decides.
	Fields []string
	// Headed says that a header in the input fixes the fields, so that a field which the header lacks will not turn up
	// later.
	Headed bool
	// Typed says that the input tells numbers from text, as JSON does and CSV does not.
	Typed bool
	// Framed, if set, reports whether a text of one line needs a framer even so, for example because the line holds
	// many records.
	Framed func(line []byte) bool
	// Warning, if set, returns what the framers have noticed since it was last called, or "". Any goroutine may call
	// it.
	Warning func() string
	// NewFramer makes a framer that goes on from a saved state, which is nil at the start of a split.
	NewFramer func(projection Projection, saved []byte) Framer
	// OpenFile is set, in place of NewFramer, for a format of whole files. See framing.NewFileCutter.
	OpenFile OpenFile
	// NewDecoder makes a decoder. Each mapper has its own decoder.
	NewDecoder func(projection Projection) Decoder
}
