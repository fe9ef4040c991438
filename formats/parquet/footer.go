package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/weir/weir/formats/groups"
	"github.com/weir/weir/plugin"
)

// tailBytes is the footer's length and the magic after it.
const tailBytes = 8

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
	head, err := groups.ReadAt(file, 0, min(size, int64(len(magic))))
	switch {
	case err != nil:
		return err
	case string(head) == "PARE":
		return errors.New("it is encrypted")
	case string(head) != magic[:len(head)]:
		return errors.New("it does not start as a Parquet file does")
	}
	tail, err := groups.ReadAt(file, max(size-tailBytes, 0), min(size, tailBytes))
	if err != nil {
		return err
	}
	if size < int64(len(magic)+tailBytes) || string(tail[4:]) != magic {
		return fmt.Errorf("%w, and has no footer", plugin.ErrCutShort)
	}
	length := int64(binary.LittleEndian.Uint32(tail))
	if length > int64(mostBytes) {
		return fmt.Errorf("its footer claims %d bytes", length)
	}
	encoded, err := groups.ReadAt(file, size-tailBytes-length, length)
	if err == nil {
		_, err = unmarshal(encoded, into)
	}
	if err != nil {
		return fmt.Errorf("its footer is damaged: %w", err)
	}
	return nil
}

// mendFooter rewrites the footer at the end of a file's last bytes. The library gives every type of fixed width a
// type_length, and Hive then takes the column for a byte array.
func mendFooter(file []byte) ([]byte, error) {
	end := len(file) - tailBytes
	start := end - int(binary.LittleEndian.Uint32(file[end:]))
	var meta format.FileMetaData
	if err := thrift.Unmarshal(new(thrift.CompactProtocol), file[start:end], &meta); err != nil {
		return file, err
	}
	for i := range meta.Schema {
		if element := &meta.Schema[i]; element.Type.V != format.FixedLenByteArray {
			element.TypeLength = thrift.Null[int32]{}
		}
	}
	mended, err := thrift.Marshal(new(thrift.CompactProtocol), &meta)
	file = binary.LittleEndian.AppendUint32(append(file[:start], mended...), uint32(len(mended)))
	return append(file, magic...), err
}
