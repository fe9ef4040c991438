package rowkey

import (
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/internal/tables"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func spell(layout tables.Layout, neverEmpty bool, blocks ...*record.Block) (keys []string) {
	s := Speller{Layout: layout, Zone: time.UTC, Instance: "one", NeverEmpty: neverEmpty}
	for n, block := range blocks {
		s.Turn(&spi.Delivery{Sequence: 77, Blocks: blocks}, n)
		for row := range block.Len {
			keys = append(keys, string(s.Append(nil, row)))
		}
	}
	return keys
}

func TestDifferentNamesNeverShareAKey(t *testing.T) {
	texts := []string{""}
	for i := 0; len(texts[i]) < 3; i++ {
		for _, c := range `\|NE` {
			texts = append(texts, texts[i]+string(c))
		}
	}
	values := []record.Value{record.Null()}
	for _, text := range texts {
		values = append(values, record.Text(text))
	}
	var one, two record.Block
	one.Reset([]string{"a"})
	two.Reset([]string{"a", "b"})
	for _, a := range values {
		one.Append(a)
		for _, b := range values {
			two.Append(a, b)
		}
	}
	for _, block := range []*record.Block{&one, &two} {
		for _, neverEmpty := range []bool{false, true} {
			keys := spell(tables.Layout{Naming: tables.ByFields, Key: block.Fields}, neverEmpty, block)
			slices.Sort(keys)
			if distinct := len(slices.Compact(keys)); distinct != block.Len || neverEmpty && keys[0] == "" {
				t.Errorf("%d rows of %v have %d keys, the first %q", block.Len, block.Fields, distinct, keys[0])
			}
		}
	}
}

func TestSpellings(t *testing.T) {
	var block record.Block
	block.Reset([]string{"a", "b"})
	block.Append(record.Text(`c:\x|y`), record.Time(0))
	block.Append(record.Float(7), record.Null())
	for _, c := range []struct {
		layout tables.Layout
		want   []string
	}{
		{tables.Layout{Naming: tables.ByFields, Key: []string{"a"}}, []string{`c:\x|y`, "7", `c:\x|y`, "7"}},
		{tables.Layout{Naming: tables.ByFields, Key: block.Fields}, slices.Repeat([]string{`c:\\x\|y|1970-01-01T00:00:00Z`, `7|\N`}, 2)},
		{tables.Layout{Naming: tables.ByFields}, slices.Repeat([]string{"all"}, 4)},
		{tables.Layout{}, []string{"77-0000000-one", "77-0000001-one", "77-0000002-one", "77-0000003-one"}},
	} {
		if got := spell(c.layout, false, &block, &block); !slices.Equal(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
