// Package receivers holds any receiver to the promise that docs/guarantees.md makes for it, by running the engine in
// the test's own process.
package receivers

import (
	"cmp"
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/testserver"
)

// Target is a receiver under test.
type Target struct {
	// Row is the first cell of its row in the table of promises, without backquotes: "kafka", "nats with stream".
	Row  string
	Kind Kind
	// New makes an empty source, for one check. If it has a Start, it cannot be reached until then.
	New func(t testing.TB) Source
	// Buffers is how many bytes the receiver may hold while the job takes nothing; 24 MiB by default. Twice that is sent.
	Buffers int
	// Sheds says that the source drops what a slow reader does not take, as a broadcast does.
	Sheds bool
	// BenchBytes is how much text [Benchmark] sends, unless WEIR_BENCH_BYTES says; 256 MiB by default.
	BenchBytes int

	// The suite's own tests set these.
	promise  Promise
	patience time.Duration
}

// Kind says when a source can be given records, and where a finite run ends.
type Kind uint8

// The kinds.
const (
	// Stored keeps records while no job runs, and a drain reads all that is there: a folder, a topic, a queue.
	Stored Kind = iota
	// Connection needs a running job, and a drain reads until [Source.End].
	Connection
	// Listener needs a running job, and a drain reads only the spool.
	Listener
	// Query is read once, so all is sent before the job starts. It has no format: each message is a row's `line`.
	Query
)

// Source is what a receiver reads from. Its methods are called one at a time, except that Bare runs beside Send.
type Source struct {
	// Step is the receiver's name, and Options is the inside of its YAML mapping: `listen: "127.0.0.1:4000"`. The suite
	// adds format and max_record.
	Step, Options string
	// Stdin, if set, gives each run its standard input.
	Stdin func() io.Reader

	// Start makes the source reachable, and Stop cuts it off without losing what it stores. A source that is always
	// there has neither. A listener has only Start, from [Occupy].
	Start, Stop func()
	// Send sends messages, each a line without its end, and returns how many from the first were acknowledged or, where
	// nothing is, written. Trouble is no failure: it returns fewer, and connects anew next time. It never sends a message
	// twice, may block while the job takes nothing, and returns when ctx ends or the job is killed.
	Send func(ctx context.Context, messages [][]byte) int
	// End closes a [Connection] cleanly.
	End func()

	// Bare, if set, is what [Benchmark] compares with in place of `files`. It reads n messages with the client library
	// alone, and calls ready once nothing that is sent can pass it by.
	Bare func(ctx context.Context, n int, ready func()) error
}

// Occupy returns a loopback address that nobody can listen on until free is called.
func Occupy(t testing.TB) (address string, free func()) {
	listener, err := net.Listen("tcp", testserver.FreeAddress(t))
	must(t, err)
	free = func() { _ = listener.Close() }
	t.Cleanup(free)
	return listener.Addr().String(), free
}

// AppendLines appends each message and a line end.
func AppendLines(dst []byte, messages [][]byte) []byte {
	for _, message := range messages {
		dst = append(append(dst, message...), '\n')
	}
	return dst
}

// stores reports whether records can be sent while no job runs.
func (target Target) stores() bool { return target.Kind == Stored || target.Kind == Query }

func (target Target) buffers() int { return cmp.Or(target.Buffers, 24<<20) }

// Promise is what holds after a crash, in the words of the manual.
type Promise string

// The promises.
const (
	ExactlyOnce  Promise = "Exactly once"
	Acknowledged Promise = "Nothing acknowledged is lost"
	FromTheSpool Promise = "Exactly once from the spool"
)

// Documented finds a receiver's promise in the manual.
func Documented(t testing.TB, row string) Promise {
	root, err := os.Getwd()
	must(t, err)
	for !exists(filepath.Join(root, "go.mod")) && root != filepath.Dir(root) {
		root = filepath.Dir(root)
	}
	page, err := os.ReadFile(filepath.Join(root, "docs", "guarantees.md"))
	must(t, err)
	_, table, _ := strings.Cut(strings.ReplaceAll(string(page), "\r", ""), "\n| Receiver | Promise |")
	table, _, _ = strings.Cut(table, "\n\n")
	for line := range strings.Lines(strings.ReplaceAll(table, "`", "")) {
		cells := strings.Split(strings.Trim(line, "| \n"), " | ")
		if len(cells) < 2 || !slices.Contains(strings.Split(cells[0], ", "), row) {
			continue
		}
		found := Promise(cells[1])
		if !slices.Contains([]Promise{ExactlyOnce, Acknowledged, FromTheSpool}, found) {
			t.Fatalf("docs/guarantees.md promises %q for %s, which the suite cannot prove", found, row)
		}
		return found
	}
	t.Fatalf("the table of receivers in docs/guarantees.md has no row %q", row)
	return ""
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
