package spi

import (
	"io"

	"github.com/weir/weir/record"
)

// SchemaEncoder is the encoder of a format whose files have a schema. A sink that fills a folder asks the encoder for
// the schema, and takes all further encoders from the schema.
type SchemaEncoder interface {
	FileEncoder
	// Schema returns a schema for a folder of the encoder's files.
	Schema() FolderSchema
}

// FolderSchema is the one schema of a folder's files. It is used by one goroutine at a time, in this order: Adopt for
// the existing files, Begin, Learn for the rows of the first files while Learning is true, and Settle.
type FolderSchema interface {
	// Adopt takes the types of a file that is in the folder. Older files come first.
	Adopt(file *io.SectionReader) error
	// Begin adds what the job says of the columns, and leaves out the columns that the sub-folders' names hold. It
	// returns warnings for the log, and an error if the job cannot write files like the existing files.
	Begin(inPaths []string) (warnings []string, err error)
	// Learning reports whether rows have yet to decide some type.
	Learning() bool
	// Learn rejects the rows that no schema can take, and returns the others, which are valid until the next call.
	Learn(block *record.Block, reject func(row int, reason error)) *record.Block
	// Declared returns the types that the job's input gave the rows that were learnt from, by field. A sink may keep
	// the types for a restart, after which the input may not be read again, and give them to Recall before Begin.
	Declared() map[string]string
	// Recall restores what Declared returned.
	Recall(declared map[string]string)
	// Settle fixes the types. The encoders then take every row that Learn returned.
	Settle()
	// NewEncoder makes the encoder for one series of files.
	NewEncoder() FileEncoder
}
