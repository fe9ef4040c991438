// Embedded is the word count as a Go program. It prints the ten most common words of a file or folder:
//
//	go run ./examples/embedded examples/wordcount/weirs.txt
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strings"
	"unicode"

	"github.com/weir/weir"
	"github.com/weir/weir/receivers"
	"github.com/weir/weir/reducers"
)

type line struct{ Line string }

type wordCount struct {
	Word  string
	Count int
}

func split(in line, emit func(wordCount)) error {
	between := func(r rune) bool { return !unicode.IsLetter(r) && r != '\'' }
	for word := range strings.FieldsFuncSeq(strings.ToLower(in.Line), between) {
		emit(wordCount{word, 1})
	}
	return nil
}

func countWords(ctx context.Context, path string, w io.Writer) error {
	job := weir.Job{Name: "wordcount", Steps: weir.Steps(
		receivers.Files{Path: path},
		weir.FlatMap(split),
		weir.Reduce("counts", weir.Grouping{By: []string{"word"}, Of: "count"}, func(a, b int) int { return a + b }),
		reducers.Top{N: 10, Order: []string{"count desc", "word"}},
		weir.ForEach(func(_ context.Context, row wordCount) error {
			fmt.Fprintln(w, row.Word, row.Count)
			return nil
		}),
	)}
	_, err := job.Run(ctx, weir.Options{Mode: weir.Once})
	return err
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("name one file or folder")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := countWords(ctx, os.Args[1], os.Stdout)
	if stop(); err != nil {
		log.Fatal(err)
	}
}
