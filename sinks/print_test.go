package sinks

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	_ "github.com/weir/weir/formats"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/sinks/internal/sinktest"
)

func expect[T any](t testing.TB, got, want T) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("got\n%v\nwant\n%v", got, want)
	}
}

func heading(millis int) string {
	rule := strings.Repeat("-", 43)
	return fmt.Sprintf("%s\nTime: %d ms\n%s\n", rule, millis, rule)
}

func TestPrintShowsABatchOnceItEnds(t *testing.T) {
	var out strings.Builder
	w := sinktest.Open(t, &Print{Limit: new(2)}, &spi.SinkEnv{Stdout: &out})
	sinktest.Deliver(t, w, spi.Delivery{Sequence: 1, Time: 1e9, Blocks: sinktest.Blocks(`{"w":"a","n":1}`)}, 0)
	expect(t, out.String(), "")
	sinktest.Deliver(t, w, spi.Delivery{Sequence: 2, Time: 1e9, EndsBatch: true, Blocks: sinktest.Blocks(`{"w":null,"n":2.50}`, `{}`, `{}`)}, 2)
	sinktest.Deliver(t, w, spi.Delivery{Sequence: 2, Time: 2e9, EndsBatch: true}, 2)
	sinktest.Deliver(t, w, spi.Delivery{Sequence: 3, Time: 3e9, Flush: true, Blocks: sinktest.Blocks(`{"w":"x"}`, `{"w":"y"}`)}, 3)
	sinktest.Deliver(t, w, spi.Delivery{Sequence: 3, Time: 3e9, EndsBatch: true}, 3)
	sinktest.Deliver(t, w, spi.Delivery{Sequence: 3, Time: 4e9, Flush: true}, 3)
	expect(t, out.String(), heading(1000)+"(a,1)\n(null,2.50)\n...\n\n"+heading(2000)+"\n"+heading(3000)+"x\ny\n\n")
}

func TestPrintShowsWindowsInOrderOfTheirEnd(t *testing.T) {
	blocks := sinktest.Blocks(`{"w":"a","n":1,"window_start":0,"window_end":0}`, `{"n":2,"window_end":0}`, `{"w":"b","n":3}`)
	for i, end := range []int64{20e9, 10e9, 20e9} {
		blocks[i].Starts, blocks[i].Times = []int64{end - 10e9}, []int64{end - 1}
	}
	blocks[0].Removed = true
	var out strings.Builder
	w := sinktest.Open(t, &Print{Limit: new(10)}, &spi.SinkEnv{Stdout: &out})
	sinktest.Deliver(t, w, spi.Delivery{Sequence: 1, Time: 99e9, EndsBatch: true, Blocks: blocks}, 1)
	expect(t, out.String(), heading(10000)+"2\n\n"+heading(20000)+"-(a,1)\n(b,3)\n\n")
}

func TestPrintEscapesWhatATerminalWouldObey(t *testing.T) {
	var out strings.Builder
	w := sinktest.Open(t, &Print{Limit: new(10)}, &spi.SinkEnv{Stdout: &out})
	sinktest.Deliver(t, w, spi.Delivery{Sequence: 1, EndsBatch: true, Blocks: sinktest.Blocks(`{"w":"中\u001b[2J\n\u009b\u202e😭"}`)}, 1)
	expect(t, out.String(), heading(0)+`中\x1b[2J\n\u009b\u202e😭`+"\n\n")
}

type writes []string

func (w *writes) Write(p []byte) (int, error) {
	*w = append(*w, string(p))
	return len(p), nil
}

func TestStdoutWritesWholeRowsUnderOneHeader(t *testing.T) {
	var out writes
	w := sinktest.Open(t, &Stdout{Format: "csv", WriteOptions: spi.WriteOptions{Header: new(true)}}, &spi.SinkEnv{Stdout: &out})
	sinktest.Deliver(t, w, spi.Delivery{Sequence: 1, Blocks: sinktest.Blocks(`{"n":9007199254740992}`, `{"n":9007199254740993}`)}, 1)
	sinktest.Deliver(t, w, spi.Delivery{Sequence: 1, EndsBatch: true}, 1)
	sinktest.Deliver(t, w, spi.Delivery{Sequence: 2, Blocks: sinktest.Blocks(`{"n":3}`)}, 2)
	expect(t, out, writes{"n\n9007199254740992\n9007199254740993\n", "3\n"})
}

func TestStdoutHasOneFormatOption(t *testing.T) {
	var main []bool
	for _, option := range spi.OptionsOf(&Stdout{}) {
		if option.Name == "format" {
			main = append(main, option.Main)
		}
	}
	expect(t, main, []bool{true})
}

func TestAClosedPipeIsFatal(t *testing.T) {
	for _, sink := range []spi.Sink{&Print{Limit: new(1)}, &Stdout{Format: "json"}} {
		reader, writer, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		defer writer.Close()
		expect(t, reader.Close(), nil)
		w := sinktest.Open(t, sink, &spi.SinkEnv{Stdout: writer})
		_, err = w.Write(t.Context(), &spi.Delivery{Sequence: 1, EndsBatch: true, Blocks: sinktest.Blocks(`{"n":1}`)})
		if !spi.IsFatal(err) || !errors.Is(err, syscall.EPIPE) {
			t.Errorf("%T: got %v, want a fatal broken pipe", sink, err)
		}
	}
}
