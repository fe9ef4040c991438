package spi

import (
	"io"
	"sync"

	"github.com/weir/weir/record"
)

// SchemaEncoder is the encoder of a format whose files have a schema. A sink that fills a folder asks it for that
// schema, and takes all its encoders from there.
type SchemaEncoder interface {
	FileEncoder
	Schema() FolderSchema
}

// FolderSchema is the one schema of a folder's files. It is used by one goroutine at a time, in this order: Adopt for
// files that are there, Begin, Learn for the rows of the first files while Learning is true, and Settle.
type FolderSchema interface {
	// Adopt takes the types of a file that is in the folder. Older files come first.
	Adopt(file *io.SectionReader) error
	// Begin adds what the job says of the columns, and leaves out those that the sub-folders' names hold. It returns
	// warnings for the log, and an error if the job cannot write files like those that are there.
	Begin(inPaths []string) (warnings []string, err error)
	// Learning reports whether rows have yet to decide some type.
	Learning() bool
	// Learn rejects the rows that no schema can take, and returns the others, which are valid until the next call.
	Learn(block *record.Block, reject func(row int, reason error)) *record.Block
	// Declared returns the types that the job's input gave the rows that were learnt from, by field. A sink may keep
	// them for a restart, after which the input may not be read again, and give them to Recall before Begin.
	Declared() map[string]string
	Recall(declared map[string]string)
	// Settle fixes the types. The encoders then take every row that Learn returned.
	Settle()
	// NewEncoder makes the encoder for one series of files.
	NewEncoder() FileEncoder
}

// TypedDecoder is a [FileDecoder] whose file says what type each field has.
type TypedDecoder interface {
	// Types spells the fields' types as `columns` does.
	Types() map[string]string
}

// mostInputTypes bounds what is remembered of files that all have other columns.
const mostInputTypes = 10_000

// InputTypes gathers the types that a receiver's input gives its fields, as the input is opened.
// Any goroutine may use it.
type InputTypes struct {
	mutex sync.Mutex
	types map[string]string
	// guessed has the fields whose types come from values, and not from a schema.
	guessed map[string]bool
}

// Declare notes a field's type, spelled as `columns` spells it. A field that is given two types has none.
func (t *InputTypes) Declare(field, spelling string) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	earlier, known := t.types[field]
	switch {
	case t.types == nil:
		t.types = map[string]string{field: spelling}
	case known && earlier != spelling:
		t.types[field] = ""
	case len(t.types) < mostInputTypes:
		t.types[field] = spelling
	}
}

// Guess is [InputTypes.Declare] for a type that only a value suggests, so that later values may not fit it.
func (t *InputTypes) Guess(field, spelling string) {
	t.mutex.Lock()
	if t.guessed == nil {
		t.guessed = map[string]bool{}
	}
	if len(t.types) < mostInputTypes {
		t.guessed[field] = true
	}
	t.mutex.Unlock()
	t.Declare(field, spelling)
}

// Proved is [InputTypes.Of], but returns "" for a guess.
func (t *InputTypes) Proved(field string) string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.guessed[field] {
		return ""
	}
	return t.types[field]
}

// Of returns a field's type, or "".
func (t *InputTypes) Of(field string) string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.types[field]
}
