package files

import (
	"encoding/binary"
	"strings"

	"github.com/weir/weir/record"
)

// piece is what a lane has made of one delivery for one partition's file.
type piece struct {
	subfolder string
	// fields are those of the first row, and columns those for which the rows are encoded.
	fields, columns []string
	data            []byte
	// isFinal says that data is as it goes into the file, and so compressed if the file is.
	isFinal bool
}

// joinPieces returns the data of all pieces, then their descriptions, and then where those start. In that order the
// first piece's data, which is mostly all, need not be copied. The form is never stored.
func joinPieces(pieces []piece) []byte {
	joined := pieces[0].data
	for _, p := range pieces[1:] {
		joined = append(joined, p.data...)
	}
	dataBytes := len(joined)
	for _, p := range pieces {
		joined = record.AppendBytes(joined, p.subfolder)
		joined = appendNames(joined, p.fields)
		joined = appendNames(joined, p.columns)
		joined = binary.AppendUvarint(joined, uint64(len(p.data)))
		joined = append(joined, 0)
		if p.isFinal {
			joined[len(joined)-1] = 1
		}
	}
	return binary.LittleEndian.AppendUint64(joined, uint64(dataBytes))
}

// splitPieces reads what [joinPieces] wrote. The pieces share its memory, but for their sub-folders.
func splitPieces(joined []byte) (pieces []piece) {
	end := len(joined) - 8
	dataBytes := binary.LittleEndian.Uint64(joined[end:])
	data := record.NewReader(joined[:dataBytes])
	for r := record.NewReader(joined[dataBytes:end]); r.Len() > 0; {
		pieces = append(pieces, piece{
			subfolder: strings.Clone(r.Text()),
			fields:    readNames(&r),
			columns:   readNames(&r),
			data:      data.Next(int(r.Uvarint())),
			isFinal:   r.Byte() == 1,
		})
	}
	return pieces
}

func appendNames(dst []byte, names []string) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(names)))
	for _, name := range names {
		dst = record.AppendBytes(dst, name)
	}
	return dst
}

func readNames(r *record.Reader) []string {
	names := make([]string, r.Count())
	for i := range names {
		names[i] = r.Text()
	}
	return names
}
