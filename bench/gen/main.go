// Command gen writes the input of one benchmark workload and its right answer.
//
//	gen WORKLOAD -seed N -scale F -out DIR
//
// The input goes to DIR/input/part-00 .. part-31, the answer to DIR/expected.tsv.
package main

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const inputFiles = 32

// A workload produces input lines one by one and keeps the answer as it goes.
type workload struct {
	line   func(buf []byte, i int) []byte // appends line i, without the newline
	answer func() []string                // rows of expected.tsv, in any order
}

var workloads = map[string]struct {
	lines int // at scale 1
	build func(rng *rand.Rand, lines int) workload
}{
	"words":   {16_000_000, words},
	"calls":   {20_000_000, calls},
	"sliding": {20_000_000, sliding},
	"keys":    {20_000_000, keys},
}

func main() {
	log.SetFlags(0)
	const usage = "usage: gen words|calls|sliding|keys [-seed N] [-scale F] -out DIR"
	if len(os.Args) < 2 {
		log.Fatal(usage)
	}
	flags := flag.NewFlagSet("gen", flag.ExitOnError)
	seed := flags.Int64("seed", 1, "random seed")
	scale := flags.Float64("scale", 1, "multiplies the number of input lines")
	out := flags.String("out", "", "output directory")
	_ = flags.Parse(os.Args[2:]) // it exits on an error
	spec, ok := workloads[os.Args[1]]
	lines := int(float64(spec.lines) * *scale)
	if !ok || *out == "" || lines < 1 || flags.NArg() > 0 {
		log.Fatal(usage)
	}

	w := spec.build(rand.New(rand.NewSource(*seed)), lines)
	if err := writeInput(filepath.Join(*out, "input"), w, lines); err != nil {
		log.Fatal(err)
	}
	rows := w.answer()
	slices.Sort(rows)
	row := func(buf []byte, i int) []byte { return append(buf, rows[i]...) }
	if err := writeLines(filepath.Join(*out, "expected.tsv"), 0, len(rows), row); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s: %d input lines, %d expected rows\n", os.Args[1], lines, len(rows))
}

func writeInput(dir string, w workload, lines int) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for f := range inputFiles {
		path := filepath.Join(dir, fmt.Sprintf("part-%02d", f))
		if err := writeLines(path, lines*f/inputFiles, lines*(f+1)/inputFiles, w.line); err != nil {
			return err
		}
		// Some engines order files by modification time, so it must agree with the names.
		t := time.UnixMilli(epochMs).Add(time.Duration(f) * time.Minute)
		if err := os.Chtimes(path, t, t); err != nil {
			return err
		}
	}
	return nil
}

func writeLines(path string, from, to int, line func([]byte, int) []byte) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(f, 1<<20)
	var buf []byte
	for i := from; i < to; i++ {
		buf = append(line(buf[:0], i), '\n')
		_, _ = w.Write(buf) // Flush reports any error
	}
	return errors.Join(w.Flush(), f.Close())
}
