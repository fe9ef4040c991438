package receivers

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/dustin/go-humanize"

	_ "github.com/weir/weir/reducers"   // for count
	_ "github.com/weir/weir/transforms" // for split
)

const (
	wordCount = "  - split\n  - count: {by: word, over: all}\n"
	// linesPerSend makes about half a megabyte.
	linesPerSend = 8000
)

// Benchmark runs a running word count through the target, a line to a message. Beside its rate it reports "of-bare", the
// share that this is of the rate of [Source.Bare]; or without one, "of-files", for which the test must import the
// package that has `files`. A source that stores is filled before the clock starts; any other sender shares the cores.
func Benchmark(b *testing.B, target Target) {
	size := uint64(cmp.Or(target.BenchBytes, 256<<20))
	if written := os.Getenv("WEIR_BENCH_BYTES"); written != "" {
		var err error
		size, err = humanize.ParseBytes(written)
		must(b, err)
	}
	lines := text(int(size))
	var ours, theirs time.Duration
	unit := "of-files"
	for b.Loop() {
		source := target.New(b)
		source.start()
		ours += timeJob(b, source, target.stores(), lines)
		if source.Bare == nil {
			theirs += timeJob(b, oneFile(b, lines), true, lines)
			continue
		}
		source, unit = target.New(b), "of-bare"
		source.start()
		theirs += timeBare(b, source, target.stores(), lines)
	}
	b.ReportMetric(float64(ours.Nanoseconds())/float64(b.N), "ns/op")
	b.ReportMetric(float64(size)*float64(b.N)/1e6/ours.Seconds(), "MB/s")
	b.ReportMetric(theirs.Seconds()/ours.Seconds(), unit)
}

// text makes lines of ten words, of which some are far more common than others.
func text(size int) (lines [][]byte) {
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 2, 9999)
	words := make([]string, 10000)
	for i := range words {
		words[i] = fmt.Sprintf("w%x ", i*2654435761%0xfffff)
	}
	lines = make([][]byte, 0, size/50)
	for all := make([]byte, 0, size+100); len(all) < size; {
		start := len(all)
		for range 10 {
			all = append(all, words[zipf.Uint64()]...)
		}
		lines = append(lines, all[start:len(all)-1:len(all)-1])
	}
	return lines
}

func oneFile(b *testing.B, lines [][]byte) Source {
	path := filepath.Join(b.TempDir(), "text")
	must(b, os.WriteFile(path, AppendLines(nil, lines), 0o600))
	return Source{Step: "files", Options: fmt.Sprintf("path: %q", path)}
}

func sendAll(b *testing.B, source Source, lines [][]byte) {
	if source.Send == nil {
		return
	}
	for some := range slices.Chunk(lines, linesPerSend) {
		if taken := source.Send(b.Context(), some); taken < len(some) {
			b.Fatalf("the source took %d of %d messages", taken, len(some))
		}
	}
}

func timeJob(b *testing.B, source Source, stores bool, lines [][]byte) time.Duration {
	if stores {
		sendAll(b, source, lines)
	}
	text, config := source.job("50ms", "", wordCount+"  - filter: count < 0\n")
	r := Start(b, b.TempDir(), text, config)
	defer r.Kill()
	r.patience = 10 * patience
	want := int64(len(lines))
	if !stores {
		r.Await(func() string {
			source.Send(b.Context(), lines[:1])
			time.Sleep(moment)
			return Unless(r.Status().Run.Read > 0, "nothing that is sent arrives")
		})
		want += r.Status().Run.Read
	}
	began := time.Now()
	if !stores {
		sendAll(b, source, lines)
	}
	r.Await(func() string { return Unless(r.Status().Run.Read >= want, "not all that was sent arrives") })
	return time.Since(began)
}

func timeBare(b *testing.B, source Source, stores bool, lines [][]byte) time.Duration {
	if stores {
		sendAll(b, source, lines)
	}
	ctx, cancel := context.WithTimeout(b.Context(), 10*patience)
	defer cancel()
	began := time.Now()
	waiting, ready := context.WithCancel(ctx)
	done := make(chan error, 1)
	go func() {
		defer ready()
		done <- source.Bare(ctx, len(lines), ready)
	}()
	if !stores {
		<-waiting.Done()
		began = time.Now()
		sendAll(b, source, lines)
	}
	must(b, <-done)
	return time.Since(began)
}
