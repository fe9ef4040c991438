//go:build unix

package weir_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers"
	"github.com/weir/weir/reducers"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/transforms"
)

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkWordCount compares a job file with Go functions, one at a time and both, on the same text.
func BenchmarkWordCount(b *testing.B) {
	const words = 10_000_000
	random := rand.New(rand.NewPCG(1, 2))
	ranks, vocabulary := rand.NewZipf(random, 1.1, 2, 49_999), make([]string, 50_000)
	for i := range vocabulary {
		for range 2 + random.IntN(8) {
			vocabulary[i] += string(rune('a' + random.IntN(26)))
		}
	}
	var text bytes.Buffer
	for i := range words {
		text.WriteString(vocabulary[ranks.Uint64()])
		text.WriteByte("         \n"[i%10])
	}
	path := filepath.Join(b.TempDir(), "words.txt")
	if err := os.WriteFile(path, text.Bytes(), 0o600); err != nil {
		b.Fatal(err)
	}
	source := fmt.Appendf(nil, "steps: [files: %q, split, count: word, stdout]", path)
	spec, err := jobfile.Parse("job.yaml", source, ".", plugin.Default, os.LookupEnv)
	if err != nil {
		b.Fatal(err)
	}
	b.Run("FieldsSeq alone", func(b *testing.B) {
		all, began := text.String(), cpuTime(b)
		for b.Loop() {
			for line := range strings.Lines(all) {
				_ = splitWords(Line{line}, func(WordCount) {})
			}
		}
		b.ReportMetric(float64(cpuTime(b)-began)/float64(b.N*words), "cpu-ns/word")
	})
	type Word struct{ Word string }
	files, by := receivers.Files{Path: path}, []string{"word"}
	for _, variant := range []struct {
		name  string
		steps spi.Steps
	}{
		{"job file", spec.Steps},
		{"option structs", weir.Steps(files, transforms.Split{}, reducers.Count{By: by}, sinks.Stdout{})},
		{"FlatMap and count", weir.Steps(files, weir.FlatMap(func(in Line, emit func(Word)) error {
			for word := range strings.FieldsSeq(in.Line) {
				emit(Word{word})
			}
			return nil
		}), reducers.Count{By: by}, sinks.Stdout{})},
		{"FlatMap and Reduce", weir.Steps(files, weir.FlatMap(splitWords), weir.Reduce("counts", weir.Grouping{By: by, Of: "count"}, add), sinks.Stdout{})},
	} {
		b.Run(variant.name, func(b *testing.B) {
			began := cpuTime(b)
			for b.Loop() {
				status, err := weir.Job{Steps: variant.steps}.Run(b.Context(), weir.Options{Mode: weir.Once, Stdout: io.Discard})
				if err != nil || status.Steps[2].In != words {
					b.Fatal(status, err)
				}
			}
			b.ReportMetric(float64(cpuTime(b)-began)/float64(b.N*words), "cpu-ns/word")
		})
	}
}
