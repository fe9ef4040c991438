package record

import (
	"bytes"
	"testing"
	"time"
)

func FuzzBlockEncoding(f *testing.F) {
	nested, _ := ParseJSON(`{"a":[1,2.50,1e400,null,true],"b":"x"}`)
	f.Add(AppendBlock(nil, &Block{
		Len: 2, Fields: []string{"a", "b"}, Columns: [][]Value{{nested, Float(0.1)}, {Time(1), {}}},
		Times: []int64{5, 3}, Starts: []int64{0, 0}, IDs: []string{"x", ""},
	}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var block, again Block
		r := NewReader(data)
		if r.Block(&block); r.Err() != nil {
			return
		}
		for _, column := range block.Columns {
			for _, value := range column {
				value.AppendJSON(nil, time.UTC)
			}
		}
		encoded := AppendBlock(nil, &block)
		r = NewReader(encoded)
		if r.Block(&again); r.Err() != nil || !bytes.Equal(AppendBlock(nil, &again), encoded) {
			t.Fatalf("%q is not read back: %v", encoded, r.Err())
		}
	})
}

func FuzzParseNumber(f *testing.F) {
	for _, sample := range []string{"12", " -0.50", "+1e-7", "123456789012345678901.5"} {
		f.Add(sample)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if number, ok := ParseNumber(text); ok {
			if back, err := ParseJSON(string(number.AppendJSON(nil, time.UTC))); err != nil || Compare(back, number, time.UTC) != 0 {
				t.Fatalf("%q is %v, which is read back as %v, %v", text, number, back, err)
			}
		}
	})
}
