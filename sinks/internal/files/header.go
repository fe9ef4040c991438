package files

import (
	"cmp"
	"encoding/csv"
	"io"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// mostHeaderBytes bounds what is read of a file for its first line, and mostOrdered the names that a folder keeps.
const (
	mostHeaderBytes = 1 << 20
	mostOrdered     = 1000
)

// columnOrder keeps the columns of a folder's csv or tsv files in one order, where the rows decide them. Spark and Hive
// read all such files by the places of the first one's columns, whatever their own headers say.
type columnOrder struct {
	options spi.WriteOptions
	names   []string
}

// planOrder returns nil where every file has the same columns anyway, or has none.
func planOrder(options spi.WriteOptions, input spi.Stream) *columnOrder {
	if options.Format != "csv" && options.Format != "tsv" || len(options.Columns) > 0 || input.Fields != nil {
		return nil
	}
	return &columnOrder{options: options}
}

// adoptOrder starts the order from the header of the newest part that is there.
func (w *filesWriter) adoptOrder() error {
	if w.order == nil {
		return nil
	}
	w.order = &columnOrder{options: w.order.options}
	if header := w.order.options.Header; header != nil && !*header {
		return nil
	}
	names, err := w.folder.survey(w.extension)
	if len(names) == 0 || !strings.HasPrefix(path.Base(names[len(names)-1]), partPrefix) {
		return err
	}
	return w.folder.inspect(names[len(names)-1], func(file *io.SectionReader) error {
		var text io.Reader = file
		if w.compression != nil {
			unpacked, err := w.compression.open(file)
			if err != nil {
				return err
			}
			defer unpacked.Close()
			text = unpacked
		}
		header, err := w.order.readHeader(text)
		w.order.names = slices.DeleteFunc(header, func(name string) bool {
			return name == schema.Deleted || slices.Contains(w.PartitionBy, name)
		})
		return err
	})
}

// readHeader returns no names for a file whose cells are spelled in a way that Spark and Hive must be told of.
func (o *columnOrder) readHeader(text io.Reader) ([]string, error) {
	encoding, err := htmlindex.Get(cmp.Or(o.options.Encoding, "utf-8"))
	if err != nil || o.options.Quote != "" || o.options.Escape != "" {
		return nil, err
	}
	decoded := transform.NewReader(io.LimitReader(text, mostHeaderBytes), unicode.BOMOverride(encoding.NewDecoder()))
	cells := csv.NewReader(decoded)
	switch separator := o.options.Separator; {
	case len(separator) == 1:
		cells.Comma = rune(separator[0])
	case separator != "" || o.options.Format == "tsv": // the one separator with a longer name
		cells.Comma = '\t'
	}
	header, err := cells.Read()
	if len(slices.Compact(slices.Sorted(slices.Values(header)))) < len(header) || len(header) > mostOrdered {
		return nil, err
	}
	return header, err
}

// opening returns a block with no rows, from which a new file's encoder takes its columns. They are those of the
// earlier files, and then any others that its first rows have.
func (o *columnOrder) opening(first *record.Block) *record.Block {
	if len(o.names)+len(first.Fields) > mostOrdered {
		o.names = nil // the names are data, and no reader could make a table of them
		return &record.Block{}
	}
	shared := func(name string) bool { return slices.Contains(o.names, name) }
	if len(first.Fields) > 0 && !slices.ContainsFunc(first.Fields, shared) {
		o.names = nil // the earlier files are of another table, or had no header
	}
	for _, name := range first.Fields {
		if !shared(name) {
			o.names = append(o.names, strings.Clone(name))
		}
	}
	opening := noRows(o.names)
	opening.Removed = first.Removed
	return opening
}
