package files

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/clients/filesystem"
)

func TestRotationWhileStoppedLosesAndRepeatsNothing(t *testing.T) {
	for _, path := range []string{"", "app.log*", "app.log"} {
		j := newJob(t, path)
		j.write("app.log", numbers(1, 5))
		j.expect(numbers(1, 5))
		j.restart()
		j.append("app.log", numbers(6, 10))
		j.move("app.log", "app.log.1")
		j.write("app.log", numbers(11, 15))
		j.expect(numbers(6, 15))
		packed := pack(t, ".gz", j.text("app.log.1"))
		for _, size := range []int{0, 5, len(packed) / 2, len(packed)} {
			j.write("app.log.1.gz", packed[:size])
			j.expect("")
		}
		j.remove("app.log.1")
		j.expect("")
		j.restart()
		j.expect("")
	}
}

func TestRotatedNamesContinueAFile(t *testing.T) {
	for name, want := range map[string]string{
		"a.log.1": "b", "a.log-20270101.gz": "b", "a.log.2027-01-01_10.zst": "b", "a-2027-01-01T10-00-00.000.log.gz": "b",
		"a.log.1.GZ": "b", "a.log.1.xz": "b", "a.log-20270101.lz4": "b", "a.2027-01-01.log.zip": "b", "a.log.1.tgz": "b",
		"a.1.log": "b", "a.log.gz": "b", "a-2.log": "a b", "b.log": "a b", "a.log.copy": "a b",
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t, "")
			j.write("a.log", "a\n")
			j.expect("a")
			text := "a\nb\n"
			if compressed(name) {
				text = pack(t, name[len(uncompressed(name)):], text)
			}
			j.write(name, text)
			j.remove("a.log")
			j.expect(want)
		})
	}
}

func TestGenerationsThatAreAlikeAreEachRead(t *testing.T) {
	j := newJob(t, "")
	j.write("a.log", "a\n")
	j.expect("a")
	j.move("a.log", "a.log.2")
	j.write("a.log.1", "a\n")
	j.write("a.log", "a\n")
	j.expect("a a")
}

func TestCopyThatWasOvertakenIsNotReadAgain(t *testing.T) {
	for lines, seen := range map[int]bool{3: true, 1000: false} {
		j := newJob(t, "")
		j.write("a.log", numbers(1, lines))
		j.expect(numbers(1, lines))
		j.append("a.log", "late\n")
		if seen {
			j.write("a.log.1", numbers(1, lines))
		}
		j.expect("late")
		j.write("a.log.1", numbers(1, lines))
		j.write("a.log", "new\n")
		j.expect("new")
		j.ahead = time.Hour
		j.expect("")
		j.restart()
		j.expect("")
	}
}

func TestFileThatIsThereBothPlainAndCompressedIsReadOnce(t *testing.T) {
	j := newJob(t, "")
	j.write("a.log.1", "a\n")
	j.write("a.log.1.gz", pack(t, ".gz", "a\n"))
	j.date("a.log.1.gz", time.Second)
	j.expect("a")
}

func TestCompressedFileThatBreaksOffLosesAndRepeatsNothing(t *testing.T) {
	for _, extension := range []string{".gz", ".zst"} {
		j := newJob(t, "")
		text := numbers(1, 200_000)
		packed := pack(t, extension, text)
		var read []string
		look := func(size, refused int) {
			t.Helper()
			j.append("f"+extension, packed[:size])
			packed = packed[size:]
			j.restart()
			lines, _ := j.look()
			if read = append(read, lines...); len(j.refused) != refused {
				t.Fatalf("%s: %d refused, want %d", extension, len(j.refused), refused)
			}
		}
		look(3, 0)
		look(len(packed)/3, 0)
		j.ahead = time.Hour
		look(len(packed)/2, 1)
		look(0, 1)
		j.write("other", "x\n")
		j.expect("x")
		look(len(packed), 1)
		if !slices.Equal(read, strings.Fields(text)) {
			t.Fatalf("%s: read %d lines", extension, len(read))
		}
	}
}

func TestFileThatIsNotCompressedAtAllIsOneDeadLetter(t *testing.T) {
	j := newJob(t, "")
	j.write("f.gz", "this is plain text\n")
	j.date("f.gz", time.Hour)
	j.expect("")
	j.restart()
	j.expect("")
	if len(j.refused) != 1 {
		t.Fatalf("%d refused", len(j.refused))
	}
	j.write("f.gz", pack(t, ".gz", "a\n"))
	j.expect("a")
}

// logs does to two logs what writers and rotators do, and knows every line that it wrote.
type logs struct {
	*job
	random  *rand.Rand
	written []string
	read    []string
	// rotations has the extensions of each log's rotations, newest first.
	rotations map[string][]string
}

func (l *logs) catchUp() {
	for range 3 {
		lines, _ := l.look()
		l.read = append(l.read, lines...)
	}
}

// maybe lets the reader come between two steps of a writer.
func (l *logs) maybe() {
	switch l.random.IntN(8) {
	case 0:
		l.restart()
	case 1:
		lines, _ := l.look()
		l.read = append(l.read, lines...)
	case 2:
		l.start()
		l.reader.stale = true
		lines, _ := l.chunk()
		l.read = append(l.read, lines...)
	}
}

// inTwoSteps appends text, which may be seen cut off anywhere.
func (l *logs) inTwoSteps(name, text string) {
	cut := l.random.IntN(len(text) + 1)
	l.append(name, text[:cut])
	l.maybe()
	l.append(name, text[cut:])
	l.maybe()
}

func (l *logs) addLines(name string) {
	var text string
	for range 1 + l.random.IntN(4) {
		line := fmt.Sprintf("%05d", len(l.written)) + strings.Repeat("x", l.random.IntN(2)*l.random.IntN(900))
		l.written, text = append(l.written, line), text+line+"\n"
	}
	l.inTwoSteps(name, text)
}

// letAge sees to it that a copy can be told from the original, as it can when a rotator comes by now and then.
func (l *logs) letAge(name string) {
	info, err := filesystem.Local().Stat(l.at(name))
	must(l, err)
	if hasBirth := info.ID.Origin != int64(info.Device); hasBirth {
		time.Sleep(time.Until(time.Unix(0, info.ID.Origin).Add(25 * time.Millisecond)))
	} else {
		l.catchUp()
	}
}

func (l *logs) shift(name string) {
	for n, extension := range slices.Backward(l.rotations[name]) {
		l.move(fmt.Sprint(name, ".", n+1, extension), fmt.Sprint(name, ".", n+2, extension))
		l.maybe()
	}
	l.rotations[name] = slices.Insert(l.rotations[name], 0, "")
}

func (l *logs) step(name string) {
	switch l.random.IntN(8) {
	case 0:
		l.shift(name)
		l.move(name, name+".1")
		l.maybe()
	case 1:
		l.letAge(name)
		l.shift(name)
		l.inTwoSteps(name+".1", l.text(name))
		l.write(name, "")
	case 2:
		if n := slices.Index(l.rotations[name], ""); n >= 0 {
			plain := fmt.Sprint(name, ".", n+1)
			l.inTwoSteps(plain+".gz", pack(l, ".gz", l.text(plain)))
			l.remove(plain)
			l.rotations[name][n] = ".gz"
		}
	case 3:
		l.catchUp()
		l.write(name, "")
	}
	l.maybe()
	l.addLines(name)
}

func TestEveryLineIsReadOnceUnderRandomRotation(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			l := &logs{job: newJob(t, ""), random: rand.New(rand.NewPCG(seed, 0)), rotations: map[string][]string{}}
			names := []string{"a.log", "b.log"}
			for _, name := range names {
				l.addLines(name)
			}
			for range 25 {
				l.step(names[l.random.IntN(len(names))])
			}
			l.catchUp()
			if slices.Sort(l.read); !slices.Equal(l.read, l.written) || len(l.refused) > 0 {
				t.Fatalf("wrote %d lines, refused %d, read %.5s", len(l.written), len(l.refused), l.read)
			}
		})
	}
}
