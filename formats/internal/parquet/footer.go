package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go/format"

	"github.com/weir/weir/formats/internal/groups"
	"github.com/weir/weir/internal/parquetwriter"
	"github.com/weir/weir/plugin/framing"
)

// footer has the parts of a file's metadata that reading needs. The library's own structs insist on fields that the
// format leaves optional or that writers leave out, and fail on statistics and sort orders that are of no use here.
type footer struct {
	Schema           []format.SchemaElement `thrift:"2,required"`
	NumRows          int64                  `thrift:"3,optional"`
	RowGroups        []rowGroup             `thrift:"4,required"`
	KeyValueMetadata []keyValue             `thrift:"5,optional"`
}

type keyValue struct {
	Key   string `thrift:"1,optional"`
	Value string `thrift:"2,optional"`
}

type rowGroup struct {
	Columns []columnChunk `thrift:"1,required"`
	NumRows int64         `thrift:"3,required"`
}

type columnChunk struct {
	FilePath string        `thrift:"1,optional"`
	MetaData chunkMetaData `thrift:"3,optional"`
}

type chunkMetaData struct {
	Codec                format.CompressionCodec `thrift:"4,required"`
	NumValues            int64                   `thrift:"5,required"`
	TotalCompressedSize  int64                   `thrift:"7,optional"`
	DataPageOffset       int64                   `thrift:"9,required"`
	DictionaryPageOffset int64                   `thrift:"11,optional"`
}

func readFooter(file *io.SectionReader, mostBytes int, into *footer) error {
	size := file.Size()
	head, err := groups.ReadAt(file, 0, min(size, int64(len(parquetwriter.Magic))))
	switch {
	case err != nil:
		return err
	case string(head) == "PARE":
		return errors.New("it is encrypted")
	case string(head) != parquetwriter.Magic[:len(head)]:
		return errors.New("it does not start as a Parquet file does")
	}
	tail, err := groups.ReadAt(file, max(size-parquetwriter.TailBytes, 0), min(size, parquetwriter.TailBytes))
	if err != nil {
		return err
	}
	if size < int64(len(parquetwriter.Magic)+parquetwriter.TailBytes) || string(tail[4:]) != parquetwriter.Magic {
		return fmt.Errorf("%w, and has no footer", framing.ErrCutShort)
	}
	length := int64(binary.LittleEndian.Uint32(tail))
	if length > int64(mostBytes) {
		return fmt.Errorf("its footer claims %d bytes", length)
	}
	encoded, err := groups.ReadAt(file, size-parquetwriter.TailBytes-length, length)
	if err == nil {
		_, err = unmarshal(encoded, into)
	}
	if err != nil {
		return fmt.Errorf("its footer is damaged: %w", err)
	}
	return nil
}
