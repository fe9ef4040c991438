package framing_test

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	_ "github.com/weir/weir/formats"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
)

func newCutter(t *testing.T, options spi.ReadOptions, offset int64, saved []byte) *framing.Cutter {
	t.Helper()
	reading, err := options.Plan(&spi.Planner{Registry: spi.Default})
	if err != nil {
		t.Fatal(err)
	}
	cutter, err := framing.NewCutter(reading, spi.Projection{All: true}, offset, saved)
	if err != nil {
		t.Fatal(err)
	}
	return cutter
}

// cutAll cuts until r has no more for now.
func cutAll(t *testing.T, cutter *framing.Cutter, r io.Reader) (data string, refused []spi.Refused) {
	t.Helper()
	for chunk := new(spi.Chunk); ; chunk.Reset() {
		if err := cutter.Cut(r, chunk); errors.Is(err, io.EOF) {
			return data, refused
		} else if err != nil {
			t.Fatal(err)
		}
		data, refused = data+string(chunk.Data), append(refused, chunk.Refused...)
	}
}

func TestHalfWrittenRecordWaitsForItsRest(t *testing.T) {
	cutter := newCutter(t, spi.ReadOptions{Format: "json"}, 0, nil)
	file := bytes.NewBufferString(`{"w":"hel`)
	if data, _ := cutAll(t, cutter, file); data != "" || !cutter.Pending() {
		t.Fatalf("got %q", data)
	}
	file.WriteString("lo\"}\n")
	if data, _ := cutAll(t, cutter, file); data != "{\"w\":\"hello\"}\n" || cutter.Pending() {
		t.Fatalf("got %q", data)
	}
}

func TestLateLineEndMakesNoRecord(t *testing.T) {
	cutter := newCutter(t, spi.ReadOptions{}, 0, nil)
	cutAll(t, cutter, strings.NewReader("a"))
	var chunk spi.Chunk
	if err := cutter.Finish(&chunk); err != nil || string(chunk.Data) != "a" || !errors.Is(cutter.Finish(&chunk), io.EOF) {
		t.Fatalf("got %q, %v", chunk.Data, err)
	}
	offset, saved := cutter.Position()
	if data, _ := cutAll(t, newCutter(t, spi.ReadOptions{}, offset, saved), strings.NewReader("\r\nb\n")); data != "b\n" {
		t.Fatalf("got %q", data)
	}
}

func TestAbandonedBytesAreRefused(t *testing.T) {
	cutter := newCutter(t, spi.ReadOptions{}, 0, nil)
	cutAll(t, cutter, strings.NewReader("a\ncut of"))
	var chunk spi.Chunk
	cutter.Abandon(&chunk, "reset")
	if offset, _ := cutter.Position(); offset != 8 || len(chunk.Refused) != 1 || chunk.Refused[0].Line != 2 || string(chunk.Refused[0].Bytes) != "cut of" {
		t.Fatalf("got %+v at %d", chunk.Refused, offset)
	}
	if data, _ := cutAll(t, cutter, strings.NewReader("b\n")); data != "b\n" {
		t.Fatalf("got %q", data)
	}
}

func TestLongLineIsRefusedInBoundedMemoryAcrossARestart(t *testing.T) {
	options, fits := spi.ReadOptions{MaxRecord: 200 << 10}, "a\n"+strings.Repeat("x", 100_000)+"\n"
	input := fits + strings.Repeat("y", 32<<20) + "\nb\n"
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	cutter := newCutter(t, options, 0, nil)
	data, refused := cutAll(t, cutter, strings.NewReader(input[:16<<20]))
	offset, saved := cutter.Position()
	rest, refusedAgain := cutAll(t, newCutter(t, options, offset, saved), strings.NewReader(input[offset:]))
	runtime.ReadMemStats(&after)
	if data+rest != fits+"b\n" || len(refused) != 1 || refused[0].Line != 3 || refused[0].Bytes[0] != 'y' || refusedAgain != nil {
		t.Errorf("got %d bytes, then %q; %d and %d refusals", len(data), rest, len(refused), len(refusedAgain))
	}
	if used := after.TotalAlloc - before.TotalAlloc; used > 12<<20 {
		t.Errorf("%d bytes were allocated", used)
	}
}

// Work that grew with the square of the length would run into the test's timeout.
func TestLongRecordArrivesByteByByte(t *testing.T) {
	long := strings.Repeat("x", 1<<20)
	for format, input := range map[string]string{"lines": long + "\n", "json": `{"a":"` + long + "\"}\n", "csv": "a,b\n1,\"" + long + "\"\n"} {
		cutter := newCutter(t, spi.ReadOptions{Format: format}, 0, nil)
		if data, _ := cutAll(t, cutter, iotest.OneByteReader(strings.NewReader(input))); !strings.Contains(data, long) {
			t.Errorf("%s gives %d bytes", format, len(data))
		}
	}
}

func TestQuietConnectionTakesLittleMemory(t *testing.T) {
	cutter := newCutter(t, spi.ReadOptions{}, 0, nil)
	var chunk spi.Chunk
	for range 100 {
		if err := cutter.Cut(strings.NewReader("a line\n"), &chunk); err != nil || cap(chunk.Data) > 8<<10 {
			t.Fatalf("%d bytes, %v", cap(chunk.Data), err)
		}
		chunk.Reset()
	}
}

func TestSmallLimitStillGivesLargeChunks(t *testing.T) {
	input := strings.Repeat("word\n", 10_000)
	chunk := spi.Chunk{Data: make([]byte, 0, spi.ChunkBytes)}
	if err := newCutter(t, spi.ReadOptions{MaxRecord: 16}, 0, nil).Cut(strings.NewReader(input), &chunk); err != nil || string(chunk.Data) != input {
		t.Fatalf("got %d bytes, %v", len(chunk.Data), err)
	}
}

func TestDamagedPositionIsRefused(t *testing.T) {
	reading, _ := spi.ReadOptions{}.Plan(&spi.Planner{})
	_, saved := newCutter(t, spi.ReadOptions{}, 0, nil).Position()
	for _, damaged := range [][]byte{saved[:len(saved)-1], slices.Concat([]byte{99}, saved[1:])} {
		if _, err := framing.NewCutter(reading, spi.Projection{}, 0, damaged); !spi.IsFatal(err) {
			t.Errorf("%q gives %v", damaged, err)
		}
	}
}
