package hive

import (
	"context"
	"errors"
	"strings"

	"github.com/beltran/gohive/hiveserver"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// A fetch starts small, and then aims at fetchBytes.
const (
	firstFetchRows = 64
	mostFetchRows  = 10_000
	fetchBytes     = 4 << 20
)

// ZonedTimestamp is the type of Hive's TIMESTAMP WITH LOCAL TIME ZONE, whose text ends in the name of a zone.
const ZonedTimestamp = "TIMESTAMPLOCALTZ"

// zonedTimestampID is its number in the protocol, which is newer than the stubs.
const zonedTimestampID hiveserver.TTypeId = 22

// Column is a column of a result. Type is the server's name for it, such as DECIMAL, without sizes or parts.
type Column struct{ Name, Type string }

// Query runs a statement, and gives its columns and then each row, which is valid during the call. Values are booleans
// and numbers where the protocol has them, and otherwise text that is not checked to be UTF-8.
func (s *Session) Query(ctx context.Context, statement string, columns func([]Column) error, each func([]record.Value) error) error {
	return s.run(ctx, statement, func(operation *hiveserver.TOperationHandle) error {
		if !operation.HasResultSet {
			return spi.Fatal(errors.New("the statement returns no rows"))
		}
		meta, err := call(ctx, s, s.client.GetResultSetMetadata, &hiveserver.TGetResultSetMetadataReq{OperationHandle: operation})
		if err != nil {
			return err
		}
		var described []Column
		for _, column := range meta.GetSchema().GetColumns() {
			name := "STRING"
			if types := column.TypeDesc.Types; len(types) > 0 && types[0].PrimitiveEntry != nil {
				name = strings.TrimSuffix(types[0].PrimitiveEntry.Type.String(), "_TYPE")
				if types[0].PrimitiveEntry.Type == zonedTimestampID {
					name = ZonedTimestamp
				}
			}
			described = append(described, Column{column.ColumnName, name})
		}
		if err := columns(described); err != nil {
			return err
		}
		return s.fetch(ctx, operation, len(described), each)
	})
}

func (s *Session) fetch(ctx context.Context, operation *hiveserver.TOperationHandle, width int, each func([]record.Value) error) error {
	columns, row := make([][]record.Value, width), make([]record.Value, width)
	for wanted := firstFetchRows; width > 0; {
		reply, err := call(ctx, s, s.client.FetchResults, &hiveserver.TFetchResultsReq{OperationHandle: operation, MaxRows: int64(wanted)})
		if err != nil {
			return err
		}
		if reply.Results == nil || len(reply.Results.Columns) != width {
			return spi.Fatal(errors.New("the server does not send results by column, as Hive has done since 0.13"))
		}
		for i, column := range reply.Results.Columns {
			if columns[i] = appendColumn(columns[i][:0], column); len(columns[i]) != len(columns[0]) {
				return errors.New("the server sent columns of different lengths")
			}
		}
		// Servers do not set the reply's flag for more rows.
		if len(columns[0]) == 0 {
			break
		}
		size := 0
		for at := range columns[0] {
			for i := range row {
				row[i] = columns[i][at]
				text, _ := row[i].AsText()
				size += len(text) + 8
			}
			if err := each(row); err != nil {
				return err
			}
		}
		wanted = min(1+fetchBytes/(size/len(columns[0])), mostFetchRows)
	}
	return nil
}

func appendColumn(dst []record.Value, c *hiveserver.TColumn) []record.Value {
	switch {
	case c.BoolVal != nil:
		return appendValues(dst, c.BoolVal.Values, c.BoolVal.Nulls, record.Bool)
	case c.ByteVal != nil:
		return appendValues(dst, c.ByteVal.Values, c.ByteVal.Nulls, integer)
	case c.I16Val != nil:
		return appendValues(dst, c.I16Val.Values, c.I16Val.Nulls, integer)
	case c.I32Val != nil:
		return appendValues(dst, c.I32Val.Values, c.I32Val.Nulls, integer)
	case c.I64Val != nil:
		return appendValues(dst, c.I64Val.Values, c.I64Val.Nulls, record.Int)
	case c.DoubleVal != nil:
		return appendValues(dst, c.DoubleVal.Values, c.DoubleVal.Nulls, record.Float)
	case c.StringVal != nil:
		return appendValues(dst, c.StringVal.Values, c.StringVal.Nulls, record.Text)
	case c.BinaryVal != nil:
		return appendValues(dst, c.BinaryVal.Values, c.BinaryVal.Nulls, func(b []byte) record.Value { return record.Text(record.View(b)) })
	}
	return dst
}

func integer[T int8 | int16 | int32](n T) record.Value { return record.Int(int64(n)) }

// appendValues takes a bit for each null, of which the last zeros may be left off.
func appendValues[T any](dst []record.Value, values []T, nulls []byte, convert func(T) record.Value) []record.Value {
	for i, value := range values {
		if i/8 < len(nulls) && nulls[i/8]>>(i%8)&1 == 1 {
			dst = append(dst, record.Null())
		} else {
			dst = append(dst, convert(value))
		}
	}
	return dst
}

// Texts returns a small result as text, in which null is empty.
func (s *Session) Texts(ctx context.Context, statement string) (rows [][]string, err error) {
	err = s.Query(ctx, statement, func([]Column) error { return nil }, func(row []record.Value) error {
		texts := make([]string, len(row))
		for i, v := range row {
			if !v.IsNull() {
				texts[i] = string(v.AppendText(nil, nil))
			}
		}
		rows = append(rows, texts)
		return nil
	})
	return rows, err
}
