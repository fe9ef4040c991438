package spi

import "github.com/weir/weir/record"

// Encoder turns blocks into the bytes of one file or stream.
type Encoder interface {
	// Append appends a block, after whatever starts the file if this is the first block. It calls reject for each row
	// that the format cannot hold.
	Append(dst []byte, block *record.Block, reject func(row int, reason error)) []byte
}

// FileEncoder turns blocks into files that have an end, one after another.
type FileEncoder interface {
	// Append is like [Encoder.Append] for the rows of a block starting at from, and returns the first row that it did
	// not take. If that row is below block.Len, the row does not fit the file's schema: the caller finishes the file
	// and appends the rest to a new file. A file that has no rows yet takes or rejects at least one row.
	Append(dst []byte, block *record.Block, from int, reject func(row int, reason error)) (out []byte, next int)
	// Held returns about how many bytes the encoder holds of rows that it has taken and not yet appended. The encoder
	// bounds that number itself.
	Held() int
	// Spill appends the held rows. It is for a caller with so many files that together they hold too much.
	Spill(dst []byte) []byte
	// Finish appends the held rows and whatever ends the file; nothing at all if the file has no rows. The encoder then
	// begins another file, whose schema still fits the earlier rows if any schema can, so that mixed rows make few
	// files.
	Finish(dst []byte) ([]byte, error)
}
