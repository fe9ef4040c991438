package avro

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/twmb/avro/ocf"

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

// firstRow reads a file's first row as JSON.
func firstRow(t *testing.T, file []byte) string {
	t.Helper()
	openFile, err := PlanReading(new(spi.Planner), spi.ReadOptions{MaxRecord: 1 << 20})
	must(t, err)
	section := io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file)))
	decoder, err := openFile(section, spi.Projection{All: true}, nil)
	must(t, err)
	block, err := decoder.Next()
	must(t, err)
	return string(block.Record(0).AppendJSON(nil, time.UTC))
}

// The library's parser refuses each of these schemas.
func TestSchemasThatBreakAvrosRulesAreRead(t *testing.T) {
	const fixed = `{"type":"fixed","name":"F","size":1}`
	for name, c := range map[string]struct{ field, datum, want string }{
		"a default of another type": {`"type":"int","default":null`, "\x02", `1`},
		"a type within a type":      {`"type":{"type":["null","int"]}`, "\x02\x04", `2`},
		"a name defined twice":      {`"type":[` + fixed + `,` + fixed + `]`, "\x02x", `"x"`},
		"two longs in a union": {
			`"type":["long",{"type":"long","logicalType":"timestamp-millis"}]`, "\x02\x00", `"1970-01-01T00:00:00Z"`,
		},
		"two arrays in a union": {
			`"type":[{"type":"array","items":"int"},{"type":"array","items":"string"}]`, "\x02\x02\x02x\x00", `["x"]`,
		},
		"a decimal with no precision": {`"type":{"type":"bytes","logicalType":"decimal","scale":2}`, "\x02\x07", `0.07`},
	} {
		var file bytes.Buffer
		text := `{"type":"record","name":"R","fields":[{"name":"v",` + c.field + `}]}`
		container, err := ocf.NewWriter(&file, unusedSchema, ocf.WithSchema(text))
		must(t, err)
		_, err = container.Write([]byte(c.datum))
		must(t, errors.Join(err, container.Close()))
		if got := firstRow(t, file.Bytes()); got != `{"v":`+c.want+`}` {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestTheLibraryReadsAFileOfSeveralGroups(t *testing.T) {
	columns := []schema.Type{schema.Parse("n", "bigint"), schema.Parse("user-id", "array<string>")}
	ids := record.List([]record.Value{record.Text("x"), record.Null()})
	for name, newCodec := range codecs {
		w := newWriter(columns, time.UTC, newCodec())
		var file []byte
		for n := range int64(2) {
			file = w.Flush(w.Append(file, [][]record.Value{{record.Int(n)}, {ids}}, 1))
		}
		file, err := w.Close(file)
		must(t, err)

		reader, err := ocf.NewReader(bytes.NewReader(file))
		must(t, err)
		var got strings.Builder
		for err == nil {
			var row any
			if err = reader.Decode(&row); err == nil {
				fmt.Fprint(&got, row)
			}
		}
		must(t, reader.Close())
		const want = "map[n:0 user_id:[x <nil>]]map[n:1 user_id:[x <nil>]]"
		if got.String() != want || !errors.Is(err, io.EOF) {
			t.Errorf("%s: got %s, then %v", name, &got, err)
		}
	}
}

func TestAMapKeepsTheOrderOfItsEntries(t *testing.T) {
	var entries []record.Value
	for i, key := range strings.Fields("z a m") {
		entries = append(entries, record.Text(key), record.Int(int64(i)))
	}
	w := newWriter([]schema.Type{schema.Parse("v", "map<string,bigint>")}, time.UTC, nil)
	file, err := w.Close(w.Flush(w.Append(nil, [][]record.Value{{record.List(entries)}}, 1)))
	must(t, err)
	if got := firstRow(t, file); got != `{"v":{"z":0,"a":1,"m":2}}` {
		t.Fatal(got)
	}
}
