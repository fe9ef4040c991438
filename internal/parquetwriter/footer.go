package parquetwriter

import (
	"encoding/binary"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

const (
	// Magic starts and ends a Parquet file.
	Magic = "PAR1"
	// TailBytes is the size of the footer's length and the magic after it.
	TailBytes = 8
)

// mendFooter rewrites the footer at the end of a file's last bytes. The library gives every type of fixed width a
// type_length, and Hive then takes the column for a byte array.
func mendFooter(file []byte) ([]byte, error) {
	end := len(file) - TailBytes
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
	return append(file, Magic...), err
}
