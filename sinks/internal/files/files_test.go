package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	_ "github.com/weir/weir/formats"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/sinks/internal/sinktest"
)

func expect[T any](t testing.TB, got, want T) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("got\n%v\nwant\n%v", got, want)
	}
}

// engine stands in for the job's saved state.
type engine struct {
	instance string
	sequence uint64
	note     []byte
	refused  []spi.RefusedRow
	// before and after run on each side of a commit, and their error is its result.
	before, after func() error
}

func (e *engine) env() *spi.SinkEnv {
	return &spi.SinkEnv{Instance: e.instance, Note: e.note, Refuse: e.refuse, Commit: func(_ context.Context, sequence uint64, note []byte) error {
		if e.before != nil {
			if err := e.before(); err != nil {
				return err
			}
		}
		e.sequence, e.note = sequence, note
		if e.after != nil {
			return e.after()
		}
		return nil
	}}
}

func (e *engine) refuse(_ context.Context, rows []spi.RefusedRow) error {
	e.refused = append(e.refused, rows...)
	return nil
}

func filesIn(path, format string, roll time.Duration) *Options {
	return &Options{Path: path, Roll: &roll, WriteOptions: spi.WriteOptions{Format: format, Header: new(true)}}
}

func numbered(sequence uint64) spi.Delivery {
	return spi.Delivery{Sequence: sequence, EndsBatch: true, Blocks: sinktest.Blocks(fmt.Sprintf(`{"n":%d}`, sequence))}
}

// contents returns the visible files under dir, and the number of hidden ones.
func contents(t testing.TB, dir string) (visible map[string]string, hidden int) {
	t.Helper()
	visible = map[string]string{}
	expect(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if entry.Name()[0] == '.' {
			hidden++
			return nil
		}
		data, err := os.ReadFile(filepath.Join(dir, path))
		visible[path] = string(data)
		return err
	}), nil)
	return visible, hidden
}

func expectFiles(t testing.TB, dir string, want map[string]string) {
	t.Helper()
	got, _ := contents(t, dir)
	expect(t, got, want)
}

func TestFilesAreShownAfterRollEachWithAHeader(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a", "b")
	synctest.Test(t, func(t *testing.T) {
		w := sinktest.Open(t, filesIn(dir, "csv", time.Minute), new(engine).env())
		sinktest.Deliver(t, w, spi.Delivery{EndsBatch: true}, 0)
		time.Sleep(time.Hour)
		sinktest.Deliver(t, w, numbered(1), 0)
		time.Sleep(58 * time.Second)
		sinktest.Deliver(t, w, numbered(2), 0)
		expectFiles(t, dir, nil)
		time.Sleep(time.Second)
		sinktest.Deliver(t, w, spi.Delivery{Sequence: 2, EndsBatch: true}, 2)
		sinktest.Deliver(t, w, numbered(3), 2)
		sinktest.Deliver(t, w, spi.Delivery{Sequence: 3, Flush: true}, 3)
		sinktest.Deliver(t, w, spi.Delivery{Sequence: 3, Flush: true, EndsBatch: true}, 3)
	})
	expectFiles(t, dir, map[string]string{"part-0000000001.csv": "n\n1\n2\n", "part-0000000002.csv": "n\n3\n"})
}

func TestBatchesShareAFileWhileTheSinkIsBehind(t *testing.T) {
	dir := t.TempDir()
	w := sinktest.Open(t, filesIn(dir, "csv", 0), new(engine).env())
	first := numbered(1)
	first.Behind = true
	sinktest.Deliver(t, w, first, 0)
	sinktest.Deliver(t, w, numbered(2), 2)
	expectFiles(t, dir, map[string]string{"part-0000000001.csv": "n\n1\n2\n"})
}

func TestFilesEndWithTheBatchOrAtTheirSize(t *testing.T) {
	dir := t.TempDir()
	w := sinktest.Open(t, filesIn(dir, "lines", 0), new(engine).env())
	w.(*filesWriter).rollBytes = 10
	sinktest.Deliver(t, w, spi.Delivery{Sequence: 1, Blocks: sinktest.Blocks(`{"w":"a"}`)}, 0)
	sinktest.Deliver(t, w, numbered(2), 2)
	sinktest.Deliver(t, w, spi.Delivery{Sequence: 3, Blocks: sinktest.Blocks(`{"w":"0123456789"}`)}, 3)
	got, _ := contents(t, dir)
	expect(t, slices.Sorted(maps.Values(got)), []string{"0123456789\n", "a\n2\n"})
}

func TestPartNumbersOnlyGrow(t *testing.T) {
	dir, e := t.TempDir(), new(engine)
	expect(t, os.WriteFile(filepath.Join(dir, "part-00041-spark.csv"), nil, 0o600), nil)
	sinktest.Deliver(t, sinktest.Open(t, filesIn(dir, "csv", 0), e.env()), numbered(1), 1)
	expectFiles(t, dir, map[string]string{"part-00041-spark.csv": "", "part-0000000042.csv": "n\n1\n"})
	expect(t, os.RemoveAll(dir), nil)
	w := sinktest.Open(t, filesIn(dir, "csv", 0), e.env())
	sinktest.Deliver(t, w, numbered(1), 1)
	sinktest.Deliver(t, w, numbered(2), 2)
	expectFiles(t, dir, map[string]string{"part-0000000043.csv": "n\n2\n"})
}

func TestANameTakenAtTheLastMomentIsLeftAlone(t *testing.T) {
	dir, e := t.TempDir(), new(engine)
	e.after = func() error { return os.WriteFile(filepath.Join(dir, "part-0000000001.csv"), []byte("theirs"), 0o600) }
	sinktest.Deliver(t, sinktest.Open(t, filesIn(dir, "csv", 0), e.env()), numbered(1), 1)
	expectFiles(t, dir, map[string]string{"part-0000000001.csv": "theirs", "part-0000000002.csv": "n\n1\n"})
}

func TestTwoJobsShareAFolder(t *testing.T) {
	dir := t.TempDir()
	first := sinktest.Open(t, filesIn(dir, "csv", 0), (&engine{instance: "a"}).env())
	sinktest.Deliver(t, first, spi.Delivery{Sequence: 1, Blocks: sinktest.Blocks(`{"n":1}`)}, 0)
	second := sinktest.Open(t, filesIn(dir, "csv", 0), (&engine{instance: "ab"}).env())
	var both sync.WaitGroup
	for i, w := range []spi.Writer{first, second} {
		both.Go(func() {
			for n := range 30 {
				if _, err := w.Write(t.Context(), new(numbered(uint64(100*i+n+2)))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	both.Wait()
	got, hidden := contents(t, dir)
	expect(t, []int{len(slices.Compact(slices.Sorted(maps.Values(got)))), hidden}, []int{60, 0})
}

func TestRowsAreWrittenOnceWhereverItCrashes(t *testing.T) {
	const deliveries = 6
	for _, closes := range []bool{false, true} {
		for crashAt := 1; ; crashAt++ {
			dir, steps := t.TempDir(), 0
			step := func() error {
				if steps++; steps == crashAt {
					return errors.New("crash")
				}
				return nil
			}
			e := &engine{instance: "job", before: step, after: step}
			sink := filesIn(dir, "lines", 0)
			sink.PartitionBy = []string{"p"}
			var rows, want []string
			// consume takes finished files away, as a loader would.
			consume := func() {
				files, _ := contents(t, dir)
				for name, text := range files {
					rows = append(rows, strings.Split(strings.TrimSuffix(text, "\n"), "\n")...)
					expect(t, os.Remove(filepath.Join(dir, name)), nil)
				}
			}
			for finished := false; !finished; consume() {
				w := sinktest.Open(t, sink, e.env())
				var err error
				for n := e.sequence + 1; n <= deliveries && err == nil; n++ {
					blocks := sinktest.Blocks(fmt.Sprintf(`{"p":"a","q":"a","n":%d}`, n), fmt.Sprintf(`{"p":"b","q":"b","n":%d}`, n))
					if _, err = w.Write(t.Context(), &spi.Delivery{Sequence: n, EndsBatch: n%2 == 0, Blocks: blocks}); err == nil {
						err = step()
					}
				}
				if finished = err == nil; closes {
					expect(t, w.Close(), nil)
				}
			}
			for n := range 2 * deliveries {
				want = append(want, fmt.Sprintf("%c %d", 'a'+n/deliveries, n%deliveries+1))
			}
			slices.Sort(rows)
			expect(t, rows, want)
			_, hidden := contents(t, dir)
			expect(t, hidden, 0)
			if steps < crashAt {
				break
			}
		}
	}
}

func TestRecoveryFinishesTheRenamesThatAreLeft(t *testing.T) {
	dir, e := t.TempDir(), &engine{after: func() error { return errors.New("crash") }}
	sink := filesIn(dir, "json", 0)
	sink.PartitionBy = []string{"p"}
	w := sinktest.Open(t, sink, e.env())
	if _, err := w.Write(t.Context(), &spi.Delivery{Sequence: 1, Flush: true, Blocks: sinktest.Blocks(`{"p":1,"n":1}`, `{"p":2,"n":2}`)}); err == nil {
		t.Fatal("the commit's error was lost")
	}
	crashed := w.(*filesWriter).folder
	done, left := crashed.note.Moves[0], crashed.note.Moves[1]
	expect(t, crashed.system.Rename(crashed.join(done.Hidden), crashed.target(done)), nil)
	// A backup by hard links must not pass for a rename.
	expect(t, os.Link(crashed.join(left.Hidden), filepath.Join(t.TempDir(), "backup")), nil)
	sinktest.Open(t, sink, e.env())
	got, hidden := contents(t, dir)
	expect(t, slices.Sorted(maps.Values(got)), []string{"{\"n\":1}\n", "{\"n\":2}\n"})
	expect(t, hidden, 0)
}

func TestRowsInAClearedFolderAreNotCommitted(t *testing.T) {
	dir, e := t.TempDir(), new(engine)
	w := sinktest.Open(t, filesIn(dir, "json", time.Hour), e.env())
	sinktest.Deliver(t, w, numbered(1), 0)
	if err := os.RemoveAll(dir); err != nil {
		t.Skip("an open file cannot be removed here:", err)
	}
	if _, err := w.Write(t.Context(), &spi.Delivery{Sequence: 1, Flush: true}); err == nil || e.sequence != 0 {
		t.Fatalf("error %v, committed up to %d", err, e.sequence)
	}
}

func TestPartitionValuesStayNames(t *testing.T) {
	dir := t.TempDir()
	sink := filesIn(dir, "json", 0)
	sink.PartitionBy = []string{"p"}
	block := &record.Block{}
	block.Reset([]string{"p"})
	for _, value := range []string{"../a/..", "", strings.Repeat("x", 300), "a\nb"} {
		block.Append(record.Text(value))
	}
	e := new(engine)
	e.before = func() error {
		expect(t, len(e.refused), 1) // or a crash after this commit would lose the dead letter
		return nil
	}
	sinktest.Deliver(t, sinktest.Open(t, sink, e.env()), spi.Delivery{Sequence: 1, EndsBatch: true, Blocks: []*record.Block{block}}, 1)
	expect(t, e.refused[0].Row, 2)
	expect(t, PartitionValues("p=..%2Fa%2F.%2E/q=1+1"), []string{"../a/..", "1+1"})
	folders, _ := fs.Glob(os.DirFS(dir), "*")
	expect(t, folders, []string{"p=..%2Fa%2F.%2E", "p=__HIVE_DEFAULT_PARTITION__", "p=a%0Ab"})
}

func TestManyPartitionsAreWrittenSideBySide(t *testing.T) {
	dir := t.TempDir()
	sink := filesIn(dir, "csv", time.Hour)
	sink.PartitionBy = []string{"p"}
	var blocks []*record.Block
	for n := range uint64(100) {
		blocks = append(blocks, sinktest.Blocks(fmt.Sprintf(`{"p":%d,"n":%[1]d}`, n))...)
	}
	w := sinktest.Open(t, sink, new(engine).env())
	sinktest.Deliver(t, w, spi.Delivery{Sequence: 1, Blocks: blocks}, 0)
	sinktest.Deliver(t, w, spi.Delivery{Sequence: 2, Blocks: blocks, Flush: true}, 2)
	got, _ := contents(t, dir)
	expect(t, len(got), len(blocks))
	for name, text := range got {
		expect(t, text, fmt.Sprintf("n\n%[1]s\n%[1]s\n", strings.TrimPrefix(filepath.Dir(name), "p=")))
	}
}

func TestPathsThatCannotBeWritten(t *testing.T) {
	for _, path := range []string{"s3://key:secret@bucket/out", "file://out/here"} {
		if _, err := filesIn(path, "json", 0).PlanSink(sinktest.Planner()); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v", path, err)
		}
	}
	file := filepath.Join(t.TempDir(), "file")
	expect(t, os.WriteFile(file, nil, 0o600), nil)
	if _, err := sinktest.TryOpen(t, filesIn(file, "json", 0), new(engine).env()); !spi.IsFatal(err) {
		t.Errorf("a file as the folder: got %v, want a fatal error", err)
	}
}

func BenchmarkFiles(b *testing.B) {
	block := &record.Block{}
	block.Reset([]string{"key", "count"})
	for n := range record.BlockRows {
		block.Append(record.Text(fmt.Sprint("customer-", n)), record.Int(int64(n)))
	}
	d := spi.Delivery{Blocks: slices.Repeat([]*record.Block{block}, 32)}
	w := sinktest.Open(b, filesIn(b.TempDir(), "json", time.Minute), new(engine).env())
	b.ReportAllocs()
	for b.Loop() {
		d.Sequence++
		if _, err := w.Write(b.Context(), &d); err != nil {
			b.Fatal(err)
		}
		if d.Sequence == 1 {
			b.SetBytes(int64(w.(*filesWriter).stored))
		}
	}
}

// pairs is a format of whole files that have room for two rows, which it holds until their end.
type pairs struct{ held []byte }

func (p *pairs) Append(dst []byte, block *record.Block, from int, _ func(int, error)) ([]byte, int) {
	for ; from < block.Len && len(p.held) < 2; from++ {
		p.held = append(p.held, block.Columns[0][from].String()...)
	}
	return dst, from
}

func (p *pairs) Held() int               { return len(p.held) }
func (p *pairs) Spill(dst []byte) []byte { return dst }

func (p *pairs) Finish(dst []byte) ([]byte, error) {
	dst, p.held = append(dst, p.held...), nil
	return dst, nil
}

func TestRowsThatAnEncoderHoldsAreNotDurableAndThoseThatDoNotFitStartAFile(t *testing.T) {
	dir, block := t.TempDir(), &record.Block{}
	output := Output{Roll: time.Hour, Writing: &spi.FileWriting{Extension: "x", Whole: true, NewEncoder: func() spi.FileEncoder { return new(pairs) }}}
	output.Location.Path = filepath.ToSlash(dir)
	w, err := output.Open(t.Context(), new(engine).env())
	expect(t, err, nil)
	sinktest.Deliver(t, w, numbered(1), 0)
	block.Reset([]string{"n"})
	for n := range int64(4) {
		block.Append(record.Int(n + 2))
	}
	sinktest.Deliver(t, w, spi.Delivery{Sequence: 2, Blocks: []*record.Block{block}}, 0)
	expectFiles(t, dir, nil)
	sinktest.Deliver(t, w, spi.Delivery{Sequence: 2, Flush: true}, 2)
	expectFiles(t, dir, map[string]string{"part-0000000001.x": "12", "part-0000000002.x": "34", "part-0000000003.x": "5"})
}
