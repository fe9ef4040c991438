package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/plugin/spi"
)

func TestOldFileIsReadOnceThroughTouchAndRestart(t *testing.T) {
	j := newJob(t, "")
	j.expect("")
	j.write("../old", "a\nb\na\n")
	j.date("../old", 365*24*time.Hour)
	j.move("../old", "old")
	j.expect("a b a")
	j.date("old", 0)
	j.expect("")
	j.restart()
	j.expect("")
}

func TestFilesAreReadOldestFirst(t *testing.T) {
	j := newJob(t, "")
	for age, name := range []string{"a", "sub/deep/z", "m.gz", "b.zst"} {
		text := name + "\n"
		if compressed(name) {
			text = pack(t, filepath.Ext(name), text)
		}
		j.write(name, text)
		j.date(name, time.Duration(age)*time.Hour)
	}
	j.expect("b.zst m.gz sub/deep/z a")
}

func TestPathNamesFiles(t *testing.T) {
	for path, want := range map[string]string{
		"": "a.log b.txt s/c.log s/t/d.log w[1]/e.log", "*.log": "a.log", "**/*.log": "a.log s/c.log s/t/d.log w[1]/e.log",
		"s*": "s/c.log s/t/d.log", "*/t/*": "s/t/d.log", "{b.txt,s/c.log}": "b.txt s/c.log", "w[1]/*.log": "w[1]/e.log",
		"w[1]/e.log": "w[1]/e.log", ".h": ".h", "x.tmp": "x.tmp", "_t": "_t/f.log",
	} {
		t.Run(path, func(t *testing.T) {
			j := newJob(t, path)
			for _, name := range strings.Fields(".h _t/f.log a.log b.txt s/c.log s/t/d.log w[1]/e.log x.tmp _SUCCESS") {
				j.write(name, name+"\n")
			}
			j.options.Path = "file:///" + strings.TrimPrefix(filepath.ToSlash(j.options.Path), "/")
			j.expect(want)
		})
	}
}

func TestOtherSchemesAreRefused(t *testing.T) {
	for path, want := range map[string]string{"ftp://b/k": "ftp:// is not a file system", "file://host/x": "three slashes"} {
		_, err := (&Options{Path: path, ReadOptions: lineOptions}).PlanReceiver(planner())
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestTemporaryNameIsReadOnceRenamedAndVanishedFileStopsNothing(t *testing.T) {
	j := newJob(t, "")
	for n := range 3 {
		j.append("x.log._COPYING_", numbers(n, n))
		j.expect("")
	}
	j.write("gone", "g\n")
	j.move("x.log._COPYING_", "x.log")
	must(t, j.reader.scan(time.Now()))
	j.remove("gone")
	j.expect("0 1 2")
	j.expect("")
}

func TestWhatWindowsAndExcelLeaveInAFolderIsSkipped(t *testing.T) {
	j := newJob(t, "")
	for _, name := range []string{"~$sales.xlsx", "Thumbs.db", "desktop.ini", "sales"} {
		j.write(name, name+"\n")
	}
	j.expect("sales")
}

func TestLinkedFileIsReadOnce(t *testing.T) {
	j := newJob(t, "")
	j.write("real", "a\n")
	j.write("../elsewhere/f", "b\n")
	for name, target := range map[string]string{"current": "real", "loop": ".", "dangling": "none", "out": "../elsewhere"} {
		if err := os.Symlink(target, j.at(name)); err != nil {
			t.Skip("no symbolic links here:", err)
		}
	}
	j.date("real", time.Hour)
	j.expect("a b")
}

func TestUnfinishedLineWaitsForItsEnd(t *testing.T) {
	j := newJob(t, "")
	j.append("f", `{"w":"hel`)
	j.expect("")
	j.restart()
	j.expect("")
	j.append("f", "lo\"}\n")
	j.expect(`{"w":"hello"}`)
}

func TestSettledLineIsNotReadAgainWhenContinued(t *testing.T) {
	for rest, want := range map[string]string{"c\nd\n": "c d", "\nd\n": "d"} {
		for _, restart := range []bool{false, true} {
			j := newJob(t, "")
			j.write("f", "a\nb")
			j.expect("a")
			j.ahead = 2 * time.Minute
			j.expect("b")
			if restart {
				j.restart()
			}
			j.expect("")
			j.append("f", rest)
			j.expect(want)
		}
	}
}

func TestRefilledFileIsNewInput(t *testing.T) {
	j := newJob(t, "")
	start := strings.Repeat("h", 2*markBytes) + "\n"
	for _, text := range []string{"a\n", "b\n", "c\nd\n", start + "e\n", start + "f\n"} {
		j.write("f", text)
		j.expect(text)
	}
	j.write("f", "")
	j.expect("")
	j.write("f", start+"f\n")
	j.expect(start + "f")
}

func TestFileRefilledBetweenChunksIsReadFromItsStart(t *testing.T) {
	j := newJob(t, "")
	j.write("f", numbers(1, 300_000))
	_, err := j.chunk()
	must(t, err)
	j.write("f", numbers(300_001, 600_000))
	j.expect("")
	j.expect(numbers(300_001, 600_000))
}

func TestCopiesAreNewInputAndEmptyFilesAreNoNoise(t *testing.T) {
	j := newJob(t, "")
	for n := range 300 {
		j.write(fmt.Sprint("empty", n), "")
	}
	j.write("batch-1", "a\n")
	j.expect("a")
	j.write("batch-2", "a\n")
	j.expect("a")
	if len(j.positions) != 2 || j.log.Len() > 0 {
		t.Fatalf("%d positions, log %q", len(j.positions), &j.log)
	}
}

func TestLongLineIsRefusedAlone(t *testing.T) {
	j := newJob(t, "")
	long := strings.Repeat("x", 100_000)
	j.write("f", "a\n"+long+"\n"+strings.Repeat("y", 3<<20))
	j.expect("a " + long)
	j.restart()
	j.append("f", "yy\nb\n")
	j.expect("b")
	if len(j.refused) != 1 {
		t.Fatalf("%d refused", len(j.refused))
	}
}

func TestHeaderAndOriginOutlastRestart(t *testing.T) {
	j := newJob(t, "")
	j.options.Format, j.options.Meta = "csv", true
	j.write("f.csv", "k,v\na,1\n")
	j.expect("a,1")
	dialect := string(j.last.Dialect)
	j.restart()
	j.append("f.csv", "b,2\n")
	j.expect("b,2")
	file, _ := j.last.Meta[0].Value.AsText()
	if string(j.last.Dialect) != dialect || j.last.Line != 3 || file != filepath.ToSlash(j.at("f.csv")) || j.last.Source != file {
		t.Fatalf("%+v", j.last)
	}
}

func TestChangedGlobAndMovedFolderKeepPositions(t *testing.T) {
	j := newJob(t, "x/*")
	j.write("x/a.log", "a\n")
	j.write("x/b.txt", "b\n")
	j.expect("a b")
	use := func(path, want string) {
		t.Helper()
		j.restart()
		j.options.Path = j.at(path)
		j.expect(want)
	}
	use("x/*.log", "")
	j.ahead = 2 * keepAway
	j.expect("")
	use("x", "")
	j.move("x", "y")
	use("y", "")
	must(t, os.CopyFS(j.at("z"), os.DirFS(j.at("y"))))
	j.remove("y")
	j.append("z/a.log", "c\n")
	use("z", "c")
}

func TestAJobThatIsCopiedWithItsStateAndInputReadsOnlyWhatIsNew(t *testing.T) {
	j := newJob(t, "old/in")
	j.write("old/in/a.log", "a\n")
	j.write("old/.weir/token", "")
	j.expect("a")
	use := func(path, want string) {
		t.Helper()
		j.restart()
		j.options.Path, j.data = j.at(path), j.at("new/.weir/job/spool/0")
		j.expect(want)
	}
	must(t, os.CopyFS(j.at("new"), os.DirFS(j.at("old"))))
	j.append("new/in/a.log", "b\n")
	use("new/in", "b")
	// Another folder of the same job is new input, whatever it holds.
	must(t, os.CopyFS(j.at("new/more/in"), os.DirFS(j.at("new/in"))))
	use("new/more/in", "a b")
}

func TestOnlyFilesThatAreGoneForGoodAreForgotten(t *testing.T) {
	j := newJob(t, "")
	j.write("a", "a\n")
	j.write("sub/b", "b\n")
	j.expect("a b")
	wait := func(want int) {
		t.Helper()
		for range 3 {
			j.ahead += time.Hour
			_, _ = j.look()
		}
		if len(j.positions) != want {
			t.Fatalf("%d positions, want %d", len(j.positions), want)
		}
	}
	j.move("", "../away")
	wait(2)
	must(t, os.Mkdir(j.dir, 0o700)) // A mount point with nothing on it.
	wait(2)
	j.remove("")
	j.move("../away", "")
	j.expect("")
	j.system = locked{filesystem.Local(), "sub"}
	j.restart()
	wait(2)
	j.system = filesystem.Local()
	j.restart()
	j.remove("a")
	j.remove("sub")
	wait(0)
}

func TestFileDeliveredAgainAfterDeletionIsNewInput(t *testing.T) {
	j := newJob(t, "")
	j.write("f", "a\n")
	j.date("f", time.Hour)
	j.expect("a")
	j.remove("f")
	j.restart()
	j.expect("")
	j.write("f", "a\n")
	j.expect("a")
}

// locked denies access to one name, which permissions would not do for root.
type locked struct {
	filesystem.System
	name string
}

func (l locked) check(path string) error {
	if filepath.Base(path) == l.name {
		return &fs.PathError{Op: "open", Path: path, Err: fs.ErrPermission}
	}
	return nil
}

func (l locked) List(folder, prefix string, visit func(filesystem.Entry)) error {
	if err := l.check(folder); err != nil {
		return err
	}
	return l.System.List(folder, prefix, visit)
}

func (l locked) Open(path string, listed filesystem.Info) (filesystem.File, filesystem.Info, error) {
	if err := l.check(path); err != nil {
		return nil, filesystem.Info{}, err
	}
	return l.System.Open(path, listed)
}

func TestUnreadableFileShowsAfterTheOthersAreRead(t *testing.T) {
	for _, mode := range []spi.Mode{spi.Follow, spi.Drain} {
		j := newJob(t, "")
		j.mode, j.system = mode, locked{filesystem.Local(), "a"}
		j.write("a", "a\n")
		j.write("b", "b\n")
		if got, err := j.run(); got != "b" || !errors.Is(err, fs.ErrPermission) || spi.IsFatal(err) != (mode == spi.Drain) {
			t.Fatalf("read %q: %v", got, err)
		}
		j.system = filesystem.Local()
		j.expect("a")
	}
}

func TestPathThatNamesNothing(t *testing.T) {
	for _, c := range []struct {
		path  string
		mode  spi.Mode
		fatal bool
		want  string
	}{
		{"none", spi.Follow, false, "does not exist"}, {"none/*", spi.Follow, false, "no folder"},
		{"*.log", spi.Follow, false, spi.ErrCaughtUp.Error()}, {"none", spi.Once, true, "does not exist"},
		{"*.log", spi.Drain, true, "matches no file"}, {"", spi.Once, false, "EOF"}, {"[a", spi.Once, true, "bracket"},
	} {
		j := newJob(t, c.path)
		j.mode = c.mode
		if _, err := j.look(); spi.IsFatal(err) != c.fatal || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestFiniteRunTakesTheLastLine(t *testing.T) {
	for mode, settle := range map[spi.Mode]time.Duration{spi.Drain: 700 * time.Millisecond, spi.Once: time.Hour} {
		j := newJob(t, "")
		j.mode, j.options.Settle = mode, &settle
		j.write("f", "a\nb")
		j.date("f", -time.Hour)
		if got, err := j.run(); got != "a b" || !errors.Is(err, io.EOF) {
			t.Fatalf("read %q: %v", got, err)
		}
		if said := strings.Contains(j.log.String(), "settle"); said != (mode == spi.Drain) {
			t.Fatalf("log %q", &j.log)
		}
	}
}

func TestFiniteRunReadsWhatWasThereAtItsStart(t *testing.T) {
	j := newJob(t, "")
	j.mode = spi.Once
	j.write("a", "a\n")
	j.write("b", "b")
	j.write("c", "c\n")
	_, err := j.chunk()
	must(t, err)
	j.append("b", "b\nunfinished")
	j.write("c.1.gz", pack(t, ".gz", "c\n"))
	j.remove("c")
	j.write("late", "late\n")
	if got, err := j.run(); got != "bb unfinished c" || !errors.Is(err, io.EOF) {
		t.Fatalf("read %q: %v", got, err)
	}
}

func TestWaitEndsWhenAFileGrows(t *testing.T) {
	j := newJob(t, "")
	j.write("f", "a\n")
	_, err := j.chunk()
	must(t, err)
	j.append("f", "b\n")
	j.reader.Wait(t.Context())
	if lines, err := j.chunk(); err != nil || len(lines) != 1 || lines[0] != "b" {
		t.Fatalf("read %q: %v", lines, err)
	}
}

func TestUnknownPositionIsRefused(t *testing.T) {
	for _, saved := range [][]byte{{extendedPosition + 1}, {plainPosition, 0}} {
		if _, err := newCatalog(filesystem.Location{}, &spi.ReceiverEnv{Positions: map[string][]byte{"0": saved}}); err == nil {
			t.Errorf("%v was accepted", saved)
		}
	}
}

func BenchmarkFiles(b *testing.B) {
	for name, shape := range map[string]struct{ files, lines int }{"large": {1, 1 << 20}, "tiny": {2000, 1}} {
		j := newJob(b, "")
		text := strings.Repeat(strings.Repeat("x", 63)+"\n", shape.lines)
		for n := range shape.files {
			j.write(fmt.Sprint("f", n), text)
		}
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(shape.files * len(text)))
			chunk := spi.Chunk{Data: make([]byte, 0, spi.ChunkBytes)}
			for b.Loop() {
				j.restart()
				j.start()
				for chunk.Reset(); j.reader.Read(b.Context(), &chunk) == nil; {
					chunk.Reset()
				}
			}
		})
		b.Run(name+"/idle", func(b *testing.B) {
			j.start()
			for b.Loop() {
				must(b, j.reader.scan(time.Now()))
			}
		})
	}
}
