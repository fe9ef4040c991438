package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/weir/weir/internal/parquetwriter"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// twoGroups returns the pages and the footer of a file whose row groups hold 1 and 2, and then 3.
func twoGroups(t *testing.T, columns ...schema.Type) (pages []byte, meta *format.FileMetaData) {
	encoder := parquetwriter.NewEncoder(append([]schema.Type{{Name: "n", Kind: schema.Long}}, columns...), time.UTC, time.UTC)
	var file []byte
	for _, values := range [][]record.Value{{record.Int(1), record.Int(2)}, {record.Int(3)}} {
		block := &record.Block{Len: len(values), Fields: []string{"n"}, Columns: [][]record.Value{values}}
		file, _ = encoder.Append(file, block, 0, nil)
		file = encoder.Spill(file)
	}
	file, err := encoder.Finish(file)
	must(t, err)
	end := len(file) - parquetwriter.TailBytes
	start := end - int(binary.LittleEndian.Uint32(file[end:]))
	meta = new(format.FileMetaData)
	must(t, thrift.Unmarshal(new(thrift.CompactProtocol), file[start:end], meta))
	return file[:start], meta
}

// readWith reads pages under a footer, to which more fields are added as they are encoded.
func readWith(t *testing.T, pages []byte, meta *format.FileMetaData, more string) string {
	encoded, err := thrift.Marshal(new(thrift.CompactProtocol), meta)
	must(t, err)
	encoded = append(append(encoded[:len(encoded)-1], more...), 0)
	file := append(binary.LittleEndian.AppendUint32(append(pages, encoded...), uint32(len(encoded))), parquetwriter.Magic...)
	openFile, err := PlanReading(new(spi.Planner), spi.ReadOptions{MaxRecord: 1 << 20})
	must(t, err)
	decoder, err := openFile(io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file))), spi.Projection{All: true}, nil)
	var got string
	for err == nil {
		var block *record.Block
		if block, err = decoder.Next(); err == nil {
			got += fmt.Sprint(block.Columns[0])
		}
	}
	if errors.Is(err, io.EOF) {
		return got
	}
	return got + err.Error()
}

func TestFootersAreReadForWhatTheRowsNeed(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*format.FileMetaData)
		more string
	}{
		"a total of 0":        {edit: func(m *format.FileMetaData) { m.NumRows = 0 }},
		"the last group's":    {edit: func(m *format.FileMetaData) { m.NumRows = 1 }},
		"a total too large":   {edit: func(m *format.FileMetaData) { m.NumRows = 30 }},
		"keys with no values": {more: "\x09\x0a\x2c\x18\x01a\x00\x18\x01b\x00"},
		"an unknown order":    {more: "\x09\x0e\x1c\x9c\x00\x00"},
		"a writer's own map":  {more: "\x0b\x64\x01\x85\x01k\x02"},
	} {
		pages, meta := twoGroups(t)
		if c.edit != nil {
			c.edit(meta)
		}
		if got := readWith(t, pages, meta, c.more); got != "[1 2][3]" {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestARowGroupThatMiscountsIsDamage(t *testing.T) {
	for _, c := range [][2]int64{{0, 1}, {0, 3}, {1 << 40, 3}} {
		pages, meta := twoGroups(t)
		meta.RowGroups[0].NumRows, meta.NumRows = c[0], c[1]
		if got := readWith(t, pages, meta, ""); !strings.HasPrefix(got, "its footer is damaged") {
			t.Errorf("%v: got %s", c, got)
		}
	}
}

func TestOnlyFixedLengthByteArraysHaveALength(t *testing.T) {
	var columns []schema.Type
	for _, spelling := range []string{"boolean", "int", "float", "double", "timestamp", "array<date>", "decimal(9,2)"} {
		columns = append(columns, schema.Parse(spelling, spelling))
	}
	_, meta := twoGroups(t, columns...)
	var lengths []string
	for _, element := range meta.Schema {
		if element.TypeLength.Valid {
			lengths = append(lengths, fmt.Sprint(element.Name, " ", element.TypeLength.V))
		}
	}
	if got := fmt.Sprint(lengths); got != "[decimal(9,2) 4]" {
		t.Fatal(got)
	}
}
