package files

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/ulikunitz/xz"
	"github.com/ulikunitz/xz/lzma"

	_ "github.com/weir/weir/formats"
	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
)

var lineOptions = spi.ReadOptions{Format: "lines", MaxRecord: 1 << 20}

func planner() *spi.Planner { return &spi.Planner{Zone: time.UTC, Registry: spi.Default} }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// job stands in for the engine: it keeps the positions, and opens readers from them.
type job struct {
	testing.TB
	dir, data  string
	options    Options
	mode       spi.Mode
	projection spi.Projection
	system     filesystem.System
	positions  map[string][]byte
	reader     *reader
	// ranges is nil for a job on one core.
	ranges *rangeReaders
	// ahead is added to the reader's clock.
	ahead       time.Duration
	refused     []spi.Refused
	refusedFrom string
	// records has what was decoded and not yet expected, as JSON.
	records []string
	decodes bool
	last    spi.Chunk
	log     bytes.Buffer
}

func newJob(t testing.TB, path string) *job {
	j := &job{TB: t, dir: filepath.Join(t.TempDir(), "in"), system: filesystem.Local(), positions: map[string][]byte{}}
	must(t, os.Mkdir(j.dir, 0o700))
	j.options = Options{Path: j.at(path), Settle: new(time.Minute), ReadOptions: lineOptions}
	j.projection = spi.Projection{All: true}
	j.ranges = &rangeReaders{}
	t.Cleanup(j.restart)
	return j
}

func (j *job) at(name string) string { return filepath.Join(j.dir, name) }

func (j *job) restart() {
	if j.reader != nil {
		must(j, j.reader.Close())
		j.reader = nil
	}
	if j.ranges != nil && j.ranges.open != 0 {
		j.Errorf("%d ranges were neither taken nor discarded", j.ranges.open)
	}
}

func (j *job) start() {
	if j.reader != nil {
		return
	}
	plan, err := j.options.PlanReceiver(planner())
	must(j, err)
	env := &spi.ReceiverEnv{
		Mode: j.mode, Log: slog.New(slog.NewTextHandler(&j.log, nil)), Positions: maps.Clone(j.positions),
		Projection: j.projection, Dir: j.data,
	}
	if j.ranges != nil && plan.ReadRange != nil {
		j.ranges.read = plan.ReadRange
		env.Ranges = j.ranges
	}
	opened, err := plan.Open(context.Background(), env)
	must(j, err)
	j.reader = opened.(*reader)
	if j.system != nil {
		j.reader.system = j.system
	}
}

// chunk reads one chunk and returns its lines.
func (j *job) chunk() ([]string, error) {
	j.start()
	var chunk spi.Chunk
	if err := j.reader.Read(context.Background(), &chunk); err != nil {
		return nil, err
	}
	for _, p := range chunk.Positions {
		if j.positions[p.Split] = p.Value; p.Value == nil {
			delete(j.positions, p.Split)
		}
	}
	j.refused = append(j.refused, chunk.Refused...)
	if len(chunk.Refused) > 0 {
		j.refusedFrom = chunk.Source
	}
	if j.decodes {
		j.decode(&chunk)
	}
	var lines []string
	for line := range strings.Lines(string(chunk.Data)) {
		lines, j.last = append(lines, strings.TrimSuffix(line, "\n")), chunk
	}
	return lines, nil
}

func (j *job) decode(chunk *spi.Chunk) {
	if len(chunk.Data) == 0 {
		return
	}
	decoder, meta := j.reader.reading.NewDecoder(j.projection), framing.MetaAdder{Zone: time.UTC}
	reject := func(line int, raw []byte, reason error) {
		j.refused = append(j.refused, spi.Refused{Line: chunk.Line + int64(line), Bytes: raw, Reason: reason.Error()})
	}
	decoder.Start(chunk.Data, chunk.Dialect)
	for block := decoder.Next(reject); block != nil; block = decoder.Next(reject) {
		block = meta.ToBlock(block, chunk.Meta)
		for row := range block.Len {
			j.records = append(j.records, string(block.Record(row).AppendJSON(nil, time.UTC)))
		}
	}
}

// expectRecords looks, and wants these records.
func (j *job) expectRecords(want ...string) {
	j.Helper()
	j.decodes = true
	if _, err := j.look(); !errors.Is(err, spi.ErrCaughtUp) && !errors.Is(err, io.EOF) {
		j.Fatal(err)
	}
	if !slices.Equal(j.records, want) {
		j.Fatalf("read %.200q, want %q; refused %.200v", j.records[:min(len(j.records), 30)], want, j.refused)
	}
	j.records = nil
}

// look lists the path at once, and reads all that there is.
func (j *job) look() (lines []string, err error) {
	j.start()
	if j.reader.current == nil && len(j.reader.queue) == 0 {
		err = j.reader.scan(time.Now().Add(j.ahead))
	}
	for err == nil {
		var more []string
		j.reader.pace.last = time.Now().Add(time.Hour)
		more, err = j.chunk()
		lines = append(lines, more...)
	}
	return lines, err
}

// expect looks, and wants these lines, which are given with spaces between them.
func (j *job) expect(want string) {
	j.Helper()
	lines, err := j.look()
	if !errors.Is(err, spi.ErrCaughtUp) && !errors.Is(err, io.EOF) {
		j.Fatal(err)
	}
	if !slices.Equal(lines, strings.Fields(want)) {
		j.Fatalf("read %.30q, want %.300q", lines[:min(len(lines), 30)], want)
	}
}

// run reads as the engine does, until the reader ends or fails.
func (j *job) run() (string, error) {
	defer j.restart()
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	var lines []string
	for ctx.Err() == nil {
		more, err := j.chunk()
		lines = append(lines, more...)
		if errors.Is(err, spi.ErrCaughtUp) {
			j.reader.Wait(ctx)
		} else if err != nil {
			return strings.Join(lines, " "), err
		}
	}
	return "", ctx.Err()
}

func (j *job) write(name, text string) {
	must(j, os.MkdirAll(filepath.Dir(j.at(name)), 0o700))
	must(j, os.WriteFile(j.at(name), []byte(text), 0o600))
}

func (j *job) append(name, text string) {
	file, err := os.OpenFile(j.at(name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	must(j, err)
	_, err = file.WriteString(text)
	must(j, errors.Join(err, file.Close()))
}

func (j *job) text(name string) string {
	data, err := os.ReadFile(j.at(name))
	must(j, err)
	return string(data)
}

func (j *job) move(from, to string) { must(j, os.Rename(j.at(from), j.at(to))) }
func (j *job) remove(name string)   { must(j, os.RemoveAll(j.at(name))) }

func (j *job) date(name string, age time.Duration) {
	must(j, os.Chtimes(j.at(name), time.Time{}, time.Now().Add(-age)))
}

// pack compresses text as a name's ending says. An archive gets it as its one member.
func pack(t testing.TB, extension, text string) string {
	var packed bytes.Buffer
	var writer io.WriteCloser
	var err error
	switch strings.ToLower(extension) {
	case ".zip", ".tar":
		return bundle(t, extension, "member", text)
	case ".tgz":
		return pack(t, ".gz", pack(t, ".tar", text))
	case ".zst":
		writer, err = zstd.NewWriter(&packed)
	case ".xz":
		writer, err = xz.NewWriter(&packed)
	case ".lzma":
		writer, err = lzma.NewWriter(&packed)
	case ".lz4":
		writer = lz4.NewWriter(&packed)
	case ".sz":
		writer = s2.NewWriter(&packed, s2.WriterSnappyCompat())
	case ".deflate":
		writer = zlib.NewWriter(&packed)
	default:
		writer = gzip.NewWriter(&packed)
	}
	must(t, err)
	_, err = io.WriteString(writer, text)
	must(t, errors.Join(err, writer.Close()))
	return packed.String()
}

// bundle makes a zip or tar archive of names and their contents.
func bundle(t testing.TB, extension string, members ...string) string {
	folder := fstest.MapFS{}
	for pair := range slices.Chunk(members, 2) {
		folder[pair[0]] = &fstest.MapFile{Data: []byte(pair[1])}
	}
	var packed bytes.Buffer
	var writer interface {
		io.Closer
		AddFS(fs.FS) error
	} = tar.NewWriter(&packed)
	if strings.EqualFold(extension, ".zip") {
		writer = zip.NewWriter(&packed)
	}
	must(t, errors.Join(writer.AddFS(folder), writer.Close()))
	return packed.String()
}

// numbers returns the lines from..to.
func numbers(from, to int) string {
	var text strings.Builder
	for n := from; n <= to; n++ {
		fmt.Fprintln(&text, n)
	}
	return text.String()
}
