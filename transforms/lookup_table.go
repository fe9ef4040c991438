package transforms

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/suggest"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// lookupTable holds a table's fields but for its key. It never changes once it is read.
type lookupTable struct {
	lookupIndex
	fields  []string
	columns [][]record.Value
}

// tableSource is the receiver that gives a table.
type tableSource struct {
	plan spi.ReceiverPlan
	keys []string
	zone *time.Location
}

func (s *tableSource) isKey(name string) bool { return slices.Contains(s.keys, name) }

func (s *tableSource) checkKeys(fields []string) error {
	for _, key := range s.keys {
		if !slices.ContainsFunc(fields, func(name string) bool { return record.Within(key, name) }) {
			return fmt.Errorf("the table has no field %q%s", key, suggest.Suggest(key, fields))
		}
	}
	return nil
}

// read reads the whole table. trouble is told of the outages that the receiver rides out by itself.
func (s *tableSource) read(ctx context.Context, env *spi.TransformEnv, trouble func(error)) (*lookupTable, error) {
	// Naming the fields lets a header in another letter case take the job's spelling.
	projection := spi.Projection{All: true, Fields: slices.Concat(s.keys, env.Wanted.Fields)}
	projection.Text = slices.DeleteFunc(slices.Clone(env.Wanted.Text), s.isKey)
	b := &tableBuilder{
		lookupTable: lookupTable{lookupIndex: newLookupIndex()},
		source:      s, decoder: s.plan.Reading.NewDecoder(projection), keys: newKeyMaker(s.keys, s.zone),
		places: map[string]int{}, named: projection.Fields,
	}
	err := b.addAll(ctx, &spi.ReceiverEnv{
		Mode: spi.Once, Log: env.Log, Positions: map[string][]byte{}, Projection: projection, Trouble: trouble,
	})
	if len(b.seen) > 0 && err == nil {
		if missing := s.checkKeys(b.seen); missing != nil {
			err = spi.Fatal(missing)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the lookup table %s: %w", s.plan.Source, err)
	}
	if len(b.rows) == 0 {
		env.Log.Warn("the lookup table is empty, so no record finds a match", "table", s.plan.Source)
	}
	return &lookupTable{b.lookupIndex, b.fields, b.columns}, nil
}

var errRepeatedKey = errors.New("comes again with other values; a table has one row for each key, so add a field to `by` or use `join`")

type tableBuilder struct {
	lookupTable
	source  *tableSource
	decoder spi.Decoder
	keys    *keyMaker
	// seen has every field so far, and places has its column, or -1 for a field of the key.
	seen   []string
	places map[string]int
	// named has the fields that the job names, and header the columns of the first file.
	named, header []string
}

func (b *tableBuilder) addAll(ctx context.Context, env *spi.ReceiverEnv) error {
	reader, err := b.source.plan.Open(ctx, env)
	if err != nil {
		return err
	}
	defer reader.Close()
	chunk := spi.Chunk{Data: make([]byte, 0, spi.ChunkBytes)}
	for err == nil && ctx.Err() == nil {
		chunk.Reset()
		switch err = reader.Read(ctx, &chunk); {
		case err == nil:
			if err := b.addChunk(&chunk); err != nil {
				return spi.Fatal(err)
			}
		case errors.Is(err, spi.ErrCaughtUp):
			reader.Wait(ctx)
			err = nil
		case errors.Is(err, io.EOF):
			return nil
		}
	}
	return errors.Join(err, ctx.Err())
}

func (b *tableBuilder) addChunk(chunk *spi.Chunk) error {
	if len(chunk.Refused) > 0 {
		return fmt.Errorf("%s: %s", spi.Origin(chunk.Source, chunk.Refused[0].Line), chunk.Refused[0].Reason)
	}
	if len(chunk.Data) == 0 {
		return nil
	}
	var first error
	reject := func(line int, _ []byte, reason error) {
		if first == nil {
			first = fmt.Errorf("%s:%d: %w", chunk.Source, chunk.Line+int64(line), reason)
		}
	}
	meta := framing.MetaAdder{Zone: b.source.zone}
	b.decoder.Start(chunk.Data, chunk.Dialect)
	for decoded := b.decoder.Next(reject); decoded != nil && first == nil; decoded = b.decoder.Next(reject) {
		block := meta.ToBlock(decoded, chunk.Meta)
		if err := b.checkHeader(block.Fields); err != nil {
			return fmt.Errorf("%s: %w", chunk.Source, err)
		}
		if row, err := b.addBlock(block); err != nil {
			_, line := b.decoder.Record(row)
			reject(line, nil, err)
		}
	}
	return first
}

// checkHeader keeps a file that lacks a column of another from passing for one with empty cells.
func (b *tableBuilder) checkHeader(columns []string) error {
	if !b.source.plan.Reading.Headed {
		return nil
	}
	if b.header == nil {
		b.header = slices.Clone(columns)
	}
	for _, name := range b.named {
		if slices.Contains(columns, name) != slices.Contains(b.header, name) {
			return fmt.Errorf("of this file and the first, only one has a column %q; give every file that column", name)
		}
	}
	return nil
}

func (b *tableBuilder) addBlock(block *record.Block) (badRow int, err error) {
	places := make([]int, len(block.Fields))
	for i, name := range block.Fields {
		places[i] = b.place(name)
	}
	values := make([]record.Value, len(b.columns))
	b.keys.start(block)
	for row := range block.Len {
		if !b.keys.take(row) {
			continue
		}
		for i := range values {
			values[i] = record.Null()
		}
		for i, place := range places {
			if v := block.Columns[i][row]; place >= 0 && !v.IsNull() {
				values[place] = v
			}
		}
		if !b.addRow(values) {
			return row, fmt.Errorf("the key %s %w", record.List(b.keys.values), errRepeatedKey)
		}
	}
	return 0, nil
}

// addRow reports false if the key in hand already has other values.
func (b *tableBuilder) addRow(values []record.Value) bool {
	earlier, repeated := b.add(b.keys)
	for i, v := range values {
		if !repeated {
			b.columns[i] = append(b.columns[i], v.Clone())
		} else if !record.SameKey(b.columns[i][earlier], v, b.source.zone) {
			return false
		}
	}
	return true
}

// place returns a field's column, which starts with nulls for the rows that came before the field did.
func (b *tableBuilder) place(name string) int {
	place, known := b.places[name]
	if known {
		return place
	}
	name, place = strings.Clone(name), -1
	if !b.source.isKey(name) {
		place, b.fields = len(b.fields), append(b.fields, name)
		b.columns = append(b.columns, slices.Repeat([]record.Value{record.Null()}, len(b.rows)+1))
	}
	b.places[name], b.seen = place, append(b.seen, name)
	return place
}
