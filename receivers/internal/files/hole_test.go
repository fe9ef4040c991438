package files

import (
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"testing"
)

// redirect opens a log as a shell's > does, without O_APPEND.
func (j *job) redirect(name string) (write func(text string), log *os.File) {
	log, err := os.Create(j.at(name))
	must(j, err)
	j.Cleanup(func() { _ = log.Close() })
	return func(text string) {
		_, err := log.WriteString(text)
		must(j, err)
	}, log
}

func TestCopyTruncateUnderAWriterThatKeepsItsOffset(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 2))
		j := newJob(t, []string{"app.log", "app.log*"}[seed%2])
		write, log := j.redirect("app.log")
		written, read := 0, 0
		writeSome := func() {
			first := written + 1
			written += 1 + random.IntN(1<<random.IntN(11))
			write(numbers(first, written))
		}
		for generation := range 5 {
			writeSome()
			if random.IntN(2) == 0 {
				j.restart()
			}
			j.expect(numbers(read+1, written))
			read = written
			writeSome()
			name, text := "app.log-2027010"+string(rune('1'+generation)), j.text("app.log")
			if random.IntN(2) == 0 {
				name, text = name+".gz", pack(t, ".gz", text)
			}
			j.write(name, text)
			must(t, log.Truncate(0))
		}
		j.expect(numbers(read+1, written))
		if len(j.refused) > 0 {
			t.Fatalf("seed %d: refused %+v", seed, j.refused)
		}
	}
}

func TestSparseHoleIsNotRead(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux is sure to make a sparse file of this")
	}
	const terabyte = 1 << 40
	for encoding, line := range map[string]string{"utf-8": "a\n", "utf-16be": "\x00a\x00\n"} {
		j := newJob(t, "")
		j.options.Encoding = encoding
		write, log := j.redirect("app.log")
		_, err := log.Seek(terabyte, 0)
		must(t, err)
		write(line)
		_, err = j.chunk()
		must(t, err)
		j.restart()
		j.expect("a")
		j.restart()
		write(line)
		j.expect("a")
	}
}

func TestHoleTellsAnEarlierGenerationFromAShorterCopy(t *testing.T) {
	for hole, want := range map[int]string{2000: "x", 5000: ""} {
		j := newJob(t, "")
		j.write("a.log", strings.Repeat("\x00", 5000)+"x\ny\n")
		j.expect("x y")
		j.restart()
		j.write("a.log.1", strings.Repeat("\x00", hole)+"x\n")
		j.write("a.log", "")
		j.expect(want)
	}
}
