package files

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// adoptSchema starts on the folder's schema, if the format has one, from the files that are there.
func (w *filesWriter) adoptSchema() error {
	encoder, typed := w.Writing.NewEncoder().(spi.SchemaEncoder)
	if !typed {
		return nil
	}
	w.schema = encoder.Schema()
	w.newEncoder = w.schema.NewEncoder
	names, err := w.folder.survey(w.extension)
	if err != nil {
		return err
	}
	w.foundEmpty = len(names) == 0
	for _, name := range names {
		if err := w.folder.inspect(name, w.schema.Adopt); err != nil {
			return err
		}
	}
	w.schema.Recall(w.folder.note.Declared)
	warnings, err := w.schema.Begin(w.PartitionBy)
	if err != nil {
		return spi.Fatal(fmt.Errorf("a folder has one schema, and %s cannot keep it: %w; write to another folder",
			w.Location, err))
	}
	for _, warning := range warnings {
		w.folder.warn(warning, "folder", w.Location.String())
	}
	return nil
}

// learning reports whether rows go to the sample, since no file can be begun until they have decided the types.
func (w *filesWriter) learning() bool { return w.schema != nil && w.schema.Learning() }

// keepDeclared commits the types that the input gave. After a crash the rows come again, but the input is not opened.
func (w *filesWriter) keepDeclared(ctx context.Context) error {
	declared := w.schema.Declared()
	if maps.Equal(declared, w.folder.note.Declared) {
		return nil
	}
	w.folder.note.Declared = maps.Clone(declared)
	return w.folder.commit(ctx)
}

var errOvertaken = errors.New("another job wrote the folder's first files; starting again with their types")

// settleSchema fixes the types, and encodes the rows that decided them.
func (w *filesWriter) settleSchema() error {
	if w.foundEmpty {
		names, err := w.folder.survey(w.extension)
		if err != nil {
			return err
		}
		if len(names) > 0 {
			return errOvertaken
		}
	}
	w.schema.Settle()
	w.folder.note.Declared = nil
	return w.sample.drain(func(subfolder string, rows *record.Block) error {
		var lost error
		err := w.append(subfolder, rows, func(_ int, reason error) {
			lost = spi.Fatal(fmt.Errorf("a row does not fit the types that it decided: %w", reason))
		})
		return errors.Join(err, lost, w.settle())
	})
}
