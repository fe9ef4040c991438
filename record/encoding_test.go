package record

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"
)

func randomValue(random *rand.Rand, depth int) Value {
	switch random.IntN(7 + 2*min(depth, 1)) {
	case 0:
		return []Value{{}, Null()}[random.IntN(2)]
	case 1:
		return Bool(random.IntN(2) == 0)
	case 2:
		return Int(random.Int64N(3))
	case 3:
		return Float(random.NormFloat64() * []float64{1, 1e-9, 1e300}[random.IntN(3)])
	case 4:
		v, _ := ParseNumber(randomNumber(random, 12))
		return v
	case 5:
		return Time(int64(random.Uint64()))
	case 6:
		return Text([]string{"", "1", "01", "true", "null", "a\x00\"", "中文", "[]"}[random.IntN(8)])
	case 7:
		return List(randomValues(random, random.IntN(3), depth-1))
	default:
		var fields []Field
		for i, v := range randomValues(random, random.IntN(3), depth-1) {
			fields = append(fields, Field{strconv.Itoa(9 - i), v})
		}
		return Object(fields)
	}
}

func randomValues(random *rand.Rand, n, depth int) []Value {
	values := make([]Value, n)
	for i := range values {
		values[i] = randomValue(random, depth)
	}
	return values
}

func randomBlock(random *rand.Rand) *Block {
	b := &Block{Len: 1 + random.IntN(5), Removed: random.IntN(2) == 0}
	for i := range random.IntN(4) {
		b.Fields, b.Columns = append(b.Fields, strconv.Itoa(i)), append(b.Columns, randomValues(random, b.Len, 3))
	}
	for range b.Len {
		b.Times, b.Starts = append(b.Times, int64(random.Uint64())), append(b.Starts, random.Int64())
		b.IDs = append(b.IDs, randomDigits(random, random.IntN(3)))
	}
	switch random.IntN(3) {
	case 0:
		b.Times, b.Starts = nil, nil
	case 1:
		b.Starts, b.IDs = nil, nil
	}
	return b
}

func rowsAsJSON(b *Block) (text []byte) {
	for row := range b.Len {
		text = b.Record(row).AppendJSON(text, time.UTC)
	}
	return text
}

func TestBlocksSurviveEncoding(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	var got Block
	for range 3000 {
		want := randomBlock(random)
		encoded := AppendBlock(nil, want)
		r := NewReader(encoded)
		r.Block(&got)
		if r.Err() != nil || r.Len() != 0 || !bytes.Equal(rowsAsJSON(&got), rowsAsJSON(want)) || got.Removed != want.Removed ||
			!slices.Equal(got.Times, want.Times) || !slices.Equal(got.Starts, want.Starts) || !slices.Equal(got.IDs, want.IDs) ||
			!bytes.Equal(AppendBlock(nil, &got), encoded) {
			t.Fatalf("%+v came back as %+v, %v", want, got, r.Err())
		}
	}
}

func TestBlockCutShortIsReported(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	for range 200 {
		encoded := AppendBlock(nil, randomBlock(random))
		for size := range encoded {
			r := NewReader(encoded[:size])
			if r.Block(&Block{}); r.Err() == nil {
				t.Fatalf("%d bytes of %x were accepted", size, encoded)
			}
		}
	}
}

func TestDamagedBlockIsReportedOrUsable(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 5))
	for range 20_000 {
		encoded := AppendBlock(nil, randomBlock(random))
		encoded[random.IntN(len(encoded))] = byte(random.Uint32())
		var b Block
		r := NewReader(encoded)
		if r.Block(&b); r.Err() != nil {
			continue
		}
		for _, column := range b.Columns {
			if len(column) != b.Len {
				t.Fatalf("%x gives a column of %d values in %d rows", encoded, len(column), b.Len)
			}
			for _, v := range column {
				Compare(v.Clone(), Int(1), time.UTC)
				AppendKey(v.AppendJSON(nil, time.UTC), time.UTC, v)
			}
		}
	}
}

func TestCloneSharesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 6))
	for range 2000 {
		want := randomValue(random, 3)
		encoded := AppendValue(nil, want)
		r := NewReader(encoded)
		clone := r.Value().Clone()
		if clear(encoded); !bytes.Equal(AppendValue(nil, clone), AppendValue(nil, want)) {
			t.Fatalf("%s became %s", want, clone)
		}
	}
}
