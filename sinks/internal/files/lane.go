package files

import (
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
	// columns, if set, are those that a file had when the lane last guessed wrong.
	columns []string

	// pieces has the partitions in the order of their first rows. It is empty if the delivery is left to the writer.
	pieces  []*piece
	places  map[string]*piece
	refused []spi.RefusedRow
	// spare is the memory of the last delivery's first piece.
	spare []byte
}

// piece is what one delivery adds to one partition's file.
type piece struct {
	subfolder string
	// fields are those of the first row.
	fields  []string
	encoder spi.FileEncoder
	data    []byte
	// isFinal says that data is as it goes into the file, and so compressed if the file is.
	isFinal bool
}

// NewLane implements [spi.LaneWriter].
func (w *filesWriter) NewLane() spi.Lane {
	if _, canShare := w.Writing.NewEncoder().(spi.LaneEncoder); !canShare {
		return nil
	}
	return &lane{
		newEncoder:  w.Writing.NewEncoder,
		partitioner: w.newPartitioner(),
		packer:      packer{compression: w.compression},
		places:      map[string]*piece{},
	}
}

// Prepare implements [spi.Lane].
func (l *lane) Prepare(blocks []*record.Block) {
	if len(l.pieces) > 0 {
		l.spare = l.pieces[0].data
	}
	l.pieces = nil
	clear(l.places)
	// A file that starts with removals, or with rows that have no fields, takes its columns by other rules.
	isPlain := true
	l.refused = l.partitioner.splitAll(blocks, func(subfolder string, rows *record.Block, refuse func(int, error)) {
		isPlain = isPlain && !rows.Removed && len(rows.Fields) > 0
		if isPlain {
			p := l.pieceOf(subfolder, rows)
			p.data, _ = p.encoder.Append(p.data, rows, 0, refuse)
		}
	})
	if !isPlain {
		l.pieces = nil
	}
	for _, p := range l.pieces {
		l.pack(p)
	}
}

func (l *lane) pieceOf(subfolder string, rows *record.Block) *piece {
	if p := l.places[subfolder]; p != nil {
		return p
	}
	p := &piece{subfolder: subfolder, fields: slices.Clone(rows.Fields), encoder: l.newEncoder()}
	columns := l.columns
	if columns == nil {
		columns = p.fields
	}
	// The file has its header from the writer.
	header, _ := p.encoder.Append(l.spare[:0], noRows(columns), 0, nil)
	p.data = header[:0]
	l.spare = nil
	l.pieces = append(l.pieces, p)
	l.places[subfolder] = p
	return p
}

// pack leaves a small piece as text, for the writer to gather with others.
func (l *lane) pack(p *piece) {
	p.isFinal = l.packer.compression == nil
	if p.isFinal || len(p.data) < memberBytes/4 {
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

// begin starts the files for a lane's pieces, as the first rows of those would. It reports whether all have the
// columns that the lane has guessed.
func (w *filesWriter) begin(l *lane) (fits bool, err error) {
	for _, piece := range l.pieces {
		if err := w.append(piece.subfolder, noRows(piece.fields), nil); err != nil {
			return false, err
		}
		columns := w.parts[piece.subfolder].encoder.(spi.LaneEncoder).Columns()
		if !slices.Equal(columns, piece.encoder.(spi.LaneEncoder).Columns()) {
			l.columns = columns
			return false, nil
		}
	}
	return len(l.pieces) > 0, nil
}

// take adds a lane's pieces to their files, which have begun.
func (w *filesWriter) take(l *lane) error {
	for _, piece := range l.pieces {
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
