package files

import (
	"errors"
	"fmt"
	"iter"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

const longestName = 255

var errOnlyPartition = errors.New("the row's only fields go into the folders' names, which leaves none for the file; " +
	"partition by a copy that `set` makes, or write json")

// partitioner sorts rows into sub-folders by the values of some fields.
type partitioner struct {
	fields []string
	zone   *time.Location
	asHive bool

	path, text  []byte
	rest, taken record.Block
}

// writeRows takes rows of one sub-folder, less the fields that its name holds, and a way to refuse one of those rows.
type writeRows func(subfolder string, rows *record.Block, refuse func(row int, reason error))

// splitAll splits the blocks of a delivery, and returns the rows that were refused.
func (p *partitioner) splitAll(blocks iter.Seq2[int, *record.Block], write writeRows) (refused []spi.RefusedRow) {
	for i, block := range blocks {
		refuse := func(row int, reason error) {
			refused = append(refused, spi.RefusedRow{Block: i, Row: row, Reason: reason})
		}
		p.split(block, refuse, write)
	}
	return refused
}

// split calls write with each sub-folder's rows.
func (p *partitioner) split(block *record.Block, refuse func(row int, reason error), write writeRows) {
	if len(p.fields) == 0 {
		write("", block, refuse)
		return
	}
	columns := make([][]record.Value, len(p.fields))
	for i, field := range p.fields {
		columns[i] = block.Column(field, new([]record.Value))
	}
	var order []string
	groups := map[string]*[]int32{}
	for row := range block.Len {
		if err := p.spell(columns, row); err != nil {
			refuse(row, err)
			continue
		}
		rows := groups[string(p.path)]
		if rows == nil {
			rows = new([]int32)
			order = append(order, string(p.path))
			groups[order[len(order)-1]] = rows
		}
		*rows = append(*rows, int32(row))
	}
	rest := p.withoutFields(block)
	for _, subfolder := range order {
		rows := groups[subfolder]
		p.taken.Take(rest, *rows)
		write(subfolder, &p.taken, func(row int, reason error) {
			if len(rest.Fields) == 0 {
				reason = errOnlyPartition
			}
			refuse(int((*rows)[row]), reason)
		})
	}
}

// withoutFields returns a view of a block that lacks the fields of the sub-folders. A member of an object stays in it.
func (p *partitioner) withoutFields(block *record.Block) *record.Block {
	fields, columns := p.rest.Fields[:0], p.rest.Columns[:0]
	for i, name := range block.Fields {
		if !slices.Contains(p.fields, name) {
			fields, columns = append(fields, name), append(columns, block.Columns[i])
		}
	}
	p.rest = *block
	p.rest.Fields, p.rest.Columns = fields, columns
	return &p.rest
}

// spell sets p.path to the sub-folder of a row.
func (p *partitioner) spell(columns [][]record.Value, row int) error {
	p.path = p.path[:0]
	for i, field := range p.fields {
		if i > 0 {
			p.path = append(p.path, '/')
		}
		start := len(p.path)
		p.text = columns[i][row].AppendKeyText(p.text[:0], p.zone)
		if string(p.text) == filesystem.NullPartition {
			return fmt.Errorf("%s is %s, which as a folder's name would be read as null", field, filesystem.NullPartition)
		}
		if len(p.text) == 0 {
			p.text = append(p.text, filesystem.NullPartition...)
		}
		p.path = p.appendEscaped(append(p.appendEscaped(p.path, field), '='), record.View(p.text))
		if size := len(p.path) - start; size > longestName {
			return fmt.Errorf("%s is %s, which makes a folder name of %d bytes; the most is %d", field, columns[i][row], size, longestName)
		}
	}
	return nil
}

// appendEscaped writes as %XX each byte that a file system or a reader of partitions gives a meaning to.
func (p *partitioner) appendEscaped(dst []byte, text string) []byte {
	const hex = "0123456789ABCDEF"
	for i := range len(text) {
		c := text[i]
		forWindows := i == len(text)-1 && (c == '.' || c == ' ') || strings.IndexByte("<>|}", c) >= 0
		if c < ' ' || forWindows && !p.asHive || strings.IndexByte("\"#%'*/:=?[\\]^{\x7f", c) >= 0 {
			dst = append(dst, '%', hex[c>>4], hex[c&15])
		} else {
			dst = append(dst, c)
		}
	}
	return dst
}

// PartitionValues returns the values that an [Output] has spelled in a sub-folder, in the order of its fields. A null or
// empty one is [filesystem.NullPartition].
func PartitionValues(subfolder string) (values []string) {
	for name := range strings.FieldsFuncSeq(subfolder, func(r rune) bool { return r == '/' }) {
		_, escaped, _ := strings.Cut(name, "=")
		value, _ := url.PathUnescape(escaped) // Every % that appendEscaped writes starts an escape.
		values = append(values, value)
	}
	return values
}
