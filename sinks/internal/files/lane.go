package files

import (
	"iter"
	"slices"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// lane is the [spi.Lane] of a text format. It sorts a delivery's rows into partitions, encodes them and compresses them,
// which leaves the writer only to append bytes to its files.
//
// Where rows decide a file's columns, a lane has to guess them. The writer checks the guess, and encodes the delivery
// itself if that was wrong. So the files hold the same text with lanes as without.
type lane struct {
	newEncoder  func() spi.FileEncoder
	partitioner partitioner
	packer      packer
}

// planLanes returns nil for a format whose work cannot be shared.
func (o Output) planLanes() func() spi.Lane {
	if _, canShare := o.Writing.NewEncoder().(spi.LaneEncoder); !canShare {
		return nil
	}
	return func() spi.Lane {
		return &lane{
			newEncoder:  o.Writing.NewEncoder,
			partitioner: o.newPartitioner(),
			packer:      packer{compression: o.compression},
		}
	}
}

// Prepare implements [spi.Lane]. A hint has the columns that a file had when a lane last guessed wrong.
func (l *lane) Prepare(buffer []byte, blocks iter.Seq2[int, *record.Block], hint []byte) ([]byte, []spi.RefusedRow) {
	var pieces []piece
	var encoders []spi.FileEncoder
	places := map[string]int{}
	// A file that starts with removals, or with rows that have no fields, takes its columns by other rules.
	isPlain := true
	refused := l.partitioner.splitAll(blocks, func(subfolder string, rows *record.Block, refuse func(int, error)) {
		isPlain = isPlain && !rows.Removed && len(rows.Fields) > 0
		if !isPlain {
			return
		}
		i, hasBegun := places[subfolder]
		if !hasBegun {
			i = len(pieces)
			places[subfolder] = i
			encoders = append(encoders, l.encoderFor(rows.Fields, hint))
			pieces = append(pieces, piece{
				subfolder: subfolder,
				fields:    slices.Clone(rows.Fields),
				columns:   encoders[i].(spi.LaneEncoder).Columns(),
				data:      buffer[:0],
			})
			buffer = nil
		}
		pieces[i].data, _ = encoders[i].Append(pieces[i].data, rows, 0, refuse)
	})
	if !isPlain || len(pieces) == 0 {
		return nil, nil
	}
	for i := range pieces {
		l.pack(&pieces[i])
	}
	return joinPieces(pieces), refused
}

// encoderFor returns an encoder that is past its header, since the file has that from the writer.
func (l *lane) encoderFor(fields []string, hint []byte) spi.FileEncoder {
	if len(hint) > 0 {
		fields = readNames(new(record.NewReader(hint)))
	}
	encoder := l.newEncoder()
	encoder.Append(nil, noRows(fields), 0, nil)
	return encoder
}

// pack leaves a small piece as text, for the writer to gather with others.
func (l *lane) pack(p *piece) {
	p.isFinal = l.packer.compression == nil
	if p.isFinal || len(p.data) < memberBytes/8 {
		return
	}
	// After an error the writer tries, and reports it.
	if packed, err := l.packer.pack(p.data); err == nil {
		p.data = append(p.data[:0], packed...)
		p.isFinal = true
	}
}

func noRows(fields []string) *record.Block {
	return &record.Block{Fields: fields, Columns: make([][]record.Value, len(fields))}
}

// Fits implements [spi.LaneWriter]. It begins each piece's file as the piece's first row would, and compares the columns.
func (w *filesWriter) Fits(prepared []byte) (fits bool, hint []byte) {
	for _, piece := range splitPieces(prepared) {
		opening := noRows(piece.fields)
		p := w.begin(piece.subfolder, opening)
		p.pending, _ = p.encoder.Append(p.pending, opening, 0, nil)
		if columns := p.encoder.(spi.LaneEncoder).Columns(); !slices.Equal(columns, piece.columns) {
			return false, appendNames(nil, columns)
		}
	}
	return true, nil
}

// take adds a lane's pieces to their files, which have begun.
func (w *filesWriter) take(prepared []byte) error {
	for _, piece := range splitPieces(prepared) {
		p := w.parts[piece.subfolder]
		if !piece.isFinal {
			p.pending = append(p.pending, piece.data...)
			continue
		}
		if err := w.store(p); err != nil {
			return err
		}
		if err := w.write(p, piece.data); err != nil {
			return err
		}
	}
	return w.settle()
}
