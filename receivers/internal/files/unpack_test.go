package files

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	_ "github.com/weir/weir/formats/parquet"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/internal/sniff"
)

// bzipped is the lines one and two. The standard library cannot write bzip2.
const bzipped = "\x42\x5a\x68\x39\x31\x41\x59\x26\x53\x59\xa7\x14\x2b\x77\x00\x00\x02\xc1\x80\x00\x10\x02\x01\x84" +
	"\x80\x20\x00\x21\x80\x0c\x02\x38\xf5\x1b\x8b\xb9\x22\x9c\x28\x48\x53\x8a\x15\xbb\x80"

func packedSamples(t *testing.T) map[string]string {
	samples := map[string]string{".bz2": bzipped, ".BZ2": bzipped}
	for _, ending := range []string{".gz", ".Gz", ".zst", ".xz", ".lz4", ".sz", ".deflate", ".lzma", ".ZIP", ".tar", ".tgz"} {
		samples[ending] = pack(t, ending, "one\ntwo\n")
	}
	samples[".TAR.xz"] = pack(t, ".xz", samples[".tar"])
	return samples
}

func TestCommonEndingsAreUnpacked(t *testing.T) {
	for ending, packed := range packedSamples(t) {
		t.Run(ending, func(t *testing.T) {
			j := newJob(t, "")
			j.write("a.log"+ending, packed)
			j.expect("one two")
			if slices.Contains([]string{".gz", ".bz2", ".zst", ".xz", ".lz4", ".sz"}, ending) {
				j.write("joined"+ending, packed+packed)
				j.expect("one two one two")
			}
			if len(j.refused) > 0 {
				t.Errorf("refused %+v", j.refused)
			}
		})
	}
}

func TestPackedFileThatIsCutShortNeverPassesForWhole(t *testing.T) {
	samples := packedSamples(t)
	delete(samples, ".sz") // Snappy's framing does not mark its end.
	for ending, packed := range samples {
		t.Run(ending, func(t *testing.T) {
			j := newJob(t, "")
			j.mode = spi.Once
			for size := 1; size < len(packed); size += 1 + len(packed)/40 {
				j.positions, j.refused = map[string][]byte{}, nil
				j.write("a"+ending, packed[:size])
				if lines, _ := j.run(); lines != "one two" && len(j.refused) != 1 {
					t.Errorf("%d of %d bytes give %q and %d letters", size, len(packed), lines, len(j.refused))
				}
			}
		})
	}
}

func TestEachMemberOfAnArchiveIsAFile(t *testing.T) {
	for _, ending := range []string{".zip", ".tar"} {
		j := newJob(t, "")
		j.options.Format, j.options.Meta = "csv", true
		j.write("all"+ending, bundle(t, ending, "1.csv", "a,b\nx,1", "2/._3.csv", "\x00\x05\x16\x07", "2/3.csv", "\uFEFFb;a\n2;y\n",
			"2/4.csv", "", "2/5.gz", pack(t, ".gz", "a\n"), "6.csv", "\xff\xfea\x00\n\x00z\x00"))
		file := func(member string) string { return fmt.Sprintf(`,"_file":%q}`, j.reader.root+"/all"+ending+"/"+member) }
		j.decodes = true
		for err := error(nil); !errors.Is(err, spi.ErrCaughtUp); {
			j.restart()
			if _, err = j.chunk(); err != nil && !errors.Is(err, spi.ErrCaughtUp) {
				t.Fatal(err)
			}
		}
		j.expectRecords(`{"a":"x","b":"1"`+file("1.csv"), `{"b":"2","a":"y"`+file("2/3.csv"), `{"a":"z"`+file("6.csv"))
		if len(j.refused) != 1 || !strings.Contains(j.refused[0].Reason, "gzip") || !strings.HasSuffix(j.refusedFrom, "/2/5.gz") {
			t.Errorf("%s: refused %+v from %s", ending, j.refused, j.refusedFrom)
		}
	}
}

func TestLongMembersAreReadOnceAcrossRestarts(t *testing.T) {
	j := newJob(t, "")
	j.options.Encoding = "latin1"
	j.write("a.tgz", pack(t, ".gz", bundle(t, ".tar", "a", numbers(1, 3000), "b", numbers(3001, 3002), "c", numbers(3003, 9000))))
	var read []string
	for err := error(nil); err == nil; j.restart() {
		var lines []string
		lines, err = j.chunk()
		read = append(read, lines...)
	}
	if !slices.Equal(read, strings.Fields(numbers(1, 9000))) {
		t.Errorf("read %d lines", len(read))
	}
}

func noise(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return string(data)
}

func TestFileThatIsNotTextCostsOneLetterThatNamesIt(t *testing.T) {
	packed := packedSamples(t)
	workbook := bundle(t, ".zip", "[Content_Types].xml", "<Types/>", "xl/workbook.xml", "<workbook/>")
	for _, c := range [][3]string{
		{"delivery", packed[".gz"], "gzip"}, {"a.csv", packed[".bz2"], "bzip2"}, {"a.1", packed[".xz"], ".xz"},
		{"a", packed[".zst"], "zstd"}, {"a", packed[".lz4"], "LZ4"}, {"a", packed[".ZIP"], "zip archive"},
		{"a.gz", packed[".tgz"], "tar archive"}, {"a.gz", pack(t, ".gz", packed[".gz"]), "gzip"},
		{"a.snappy", "\x00\x00\x00\x04\x00\x00\x00\x06\x04\x0cone\n", "Snappy"}, {"a.xlsx", workbook, "spreadsheet"},
		{"a", "PAR1\x15\x00\x15\x1c" + noise(1, 90) + "PAR1", "format: parquet"},
		{"a", "Obj\x01\x02\x16avro.schema\x0a\"int\"\x00" + noise(2, 16), "format: avro"},
		{"a.png", "\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR" + noise(3, 500), "image/png"},
		{"a.db", "SQLite format 3\x00" + strings.Repeat("\x00", 4000), "sqlite"},
		{"wtmp", strings.Repeat("\x07\x00\x00\x00\x11\x04\x00\x00tty1"+strings.Repeat("\x00", 372), 20), "binary"},
		{"a.bin", noise(4, 100_000), "binary"},
	} {
		for _, format := range []string{"lines", "csv", "json"} {
			t.Run(c[2]+" as "+format, func(t *testing.T) {
				j := newJob(t, "")
				j.options.Format = format
				j.write(c[0], c[1])
				j.expect("")
				j.restart()
				j.expect("")
				if !compressed(c[0]) {
					j.append(c[0], noise(5, 100))
					j.expect("")
				}
				j.write("good", "{}\n{}\n")
				if lines, _ := j.look(); len(lines) == 0 {
					t.Error("the next file was not read")
				}
				if len(j.refused) != 1 || !strings.Contains(j.refused[0].Reason, c[2]) || strings.Contains(j.refused[0].Reason, "encoding") {
					t.Errorf("refused %+v", j.refused)
				}
			})
		}
	}
}

func TestStandardInputThatIsCompressedIsNamed(t *testing.T) {
	_, err := io.ReadAll(sniff.TextOnly(strings.NewReader(pack(t, ".gz", "a\n"))))
	if err == nil || !strings.Contains(err.Error(), "gzip, not text; unpack it first") {
		t.Errorf("got %v", err)
	}
	const junk = "\x05\x10\xff\n"
	if text, err := io.ReadAll(sniff.TextOnly(strings.NewReader(junk))); string(text) != junk || err != nil {
		t.Errorf("one bad line gives %q, %v", text, err)
	}
}

func TestRandomBytesAreABinaryFile(t *testing.T) {
	for seed := range byte(250) {
		for _, size := range []int{400, 5000} {
			if sniff.CheckText("a", []byte(noise(seed, size))) == nil {
				t.Errorf("seed %d: %d bytes pass for text", seed, size)
			}
		}
	}
}

func TestAFewBinaryBytesCostACSVJobOnlyThatFile(t *testing.T) {
	j := newJob(t, "")
	j.options.Format, j.mode = "csv", spi.Once
	j.write("a", "\x9c\x07\xe1q\n\xf3\x88")
	j.write("b", "\xd1\xf0Z\x91")
	j.write("c", "n\n1\n")
	j.expect("1")
	if len(j.refused) != 2 || !strings.Contains(j.refused[0].Reason, "binary") {
		t.Errorf("refused %+v", j.refused)
	}
	if sniff.MayBeBinary([]byte("r\xe9gion\r\nNord\r\n\x1a")) {
		t.Error("Latin-1 is blamed on binary data, and not on `encoding`")
	}
}

func TestAHeaderUnlikeThatOfAnEarlierRunGivesAWarning(t *testing.T) {
	j := newJob(t, "")
	j.options.Format = "csv"
	j.write("a", "town,side\nOslo,north\n")
	j.expect("Oslo,north")
	j.restart()
	j.write("b", "Rome,south\nLima,west\n")
	j.expect("Lima,west")
	if warning := j.reader.reading.Warning(); !strings.Contains(warning, "Rome,south") {
		t.Errorf("the warning is %q", warning)
	}
}

func TestWrongEndingIsPointedOut(t *testing.T) {
	for text, want := range map[string]string{pack(t, ".zst", "a\n"): "compressed with zstd", "some plain lines\n": "plain text"} {
		j := newJob(t, "")
		j.mode = spi.Once
		j.write("a.gz", text)
		j.expect("")
		if len(j.refused) != 1 || !strings.Contains(j.refused[0].Reason, want) {
			t.Errorf("refused %+v", j.refused)
		}
	}
}

func TestTextIsNotTakenForABinaryFile(t *testing.T) {
	for _, text := range []string{
		"MZ\x01Mo\xe7ambique\x01\\N\n", "BM,Bermudes,\xe9t\xe9\n", "ORCA,1\n", "\xd6\xd0\xce\xc4\n", "\x1b[1mbold\x1b[m\x0f\n",
		"a\x00b\x00\n\x00", "\x00a\x4e\x10\x00\n", "\xff\xfe\x10\x4e\x11\x4e", "a\x00\nb\x00\nc\x00\nd\x00\ne\x00\n",
		"good\n" + noise(6, 20) + "\nalso good\n", "cut of" + strings.Repeat("\x00", 3000) + "next\n", "<?xml version=\"1.0\"?>\xe9\n",
		"MZ,Maputo\r\n\x1a", strings.Repeat("þaþ\x14þbþ\n", 9), strings.Repeat("ab\x00\x00 c\x00\n", 9),
		strings.Repeat("\x00", 5000), "\x00\x00a\n\x00\x00b\n\x00\x00c\n\x00\x00d\n",
	} {
		if err := sniff.CheckText("a.log", []byte(text)); err != nil {
			t.Errorf("%.60q: %v", text, err)
		}
	}
}

func TestRefusedFileIsReadOnceItsNameOrTheFormatSuitsIt(t *testing.T) {
	j := newJob(t, "")
	j.write("delivery", pack(t, ".gz", "a\n"))
	j.expect("")
	j.move("delivery", "delivery.gz")
	j.expect("a")

	j.write("table", "PAR1\x15\x00\x15\x1c"+noise(1, 90))
	j.expect("")
	j.restart()
	j.options.Format, j.ahead, j.refused = "parquet", time.Hour, nil
	j.expect("")
	if len(j.refused) != 1 || strings.Contains(j.refused[0].Reason, "not text") {
		t.Errorf("Parquet's own reader says %+v", j.refused)
	}
}

func TestCompressedParquetFileCostsOnlyItself(t *testing.T) {
	j := newJob(t, "")
	j.options.Format, j.mode = "parquet", spi.Once
	j.write("a.parquet.gz", pack(t, ".gz", "PAR1"))
	j.expect("")
	if len(j.refused) != 1 || !strings.Contains(j.refused[0].Reason, "gzip, not parquet; unpack it first") {
		t.Errorf("refused %+v", j.refused)
	}
}
