package filesystem_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers"
	"github.com/weir/weir/record"
)

var waitFor = testserver.Wait

func planner() *spi.Planner {
	return &spi.Planner{Job: "job", Zone: time.UTC, Batch: time.Second, Registry: spi.Default}
}

func numbers(from, to int) string {
	var text strings.Builder
	for n := from; n <= to; n++ {
		fmt.Fprintln(&text, n)
	}
	return text.String()
}

func gzipped(t testing.TB, text string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := io.WriteString(writer, text)
	must(t, errors.Join(err, writer.Close()))
	return packed.String()
}

// reading stands in for the engine: it keeps the positions from one run to the next.
type reading struct {
	*place
	step      receivers.Files
	positions map[string][]byte
	chunks    []spi.Chunk
	trouble   func(error)
}

func (p *place) reading(below string) *reading {
	return &reading{place: p, positions: map[string][]byte{}, trouble: func(error) {}, step: receivers.Files{
		Path: strings.TrimSuffix(p.url, "/") + "/" + below, Settle: new(time.Duration), AWS: p.account,
	}}
}

func (r *reading) start(mode spi.Mode) (spi.Reader, error) {
	plan, err := r.step.PlanReceiver(planner())
	must(r, err)
	return plan.Open(r.Context(), &spi.ReceiverEnv{
		Mode: mode, Log: slog.New(slog.DiscardHandler), Positions: maps.Clone(r.positions), Projection: spi.Projection{All: true},
		Trouble: r.trouble,
	})
}

// take reads until the reader gives an error.
func (r *reading) take(reader spi.Reader) (string, error) {
	var text strings.Builder
	for {
		var chunk spi.Chunk
		if err := reader.Read(r.Context(), &chunk); err != nil {
			return text.String(), err
		}
		for _, p := range chunk.Positions {
			if r.positions[p.Split] = p.Value; p.Value == nil {
				delete(r.positions, p.Split)
			}
		}
		text.Write(chunk.Data)
		r.chunks = append(r.chunks, chunk)
	}
}

func (r *reading) tryDrain() (string, error) {
	reader, err := r.start(spi.Drain)
	if err != nil {
		return "", err
	}
	defer reader.Close()
	return r.take(reader)
}

func (r *reading) drain() string {
	r.Helper()
	text, err := r.tryDrain()
	expect(r, err, io.EOF)
	return text
}

func sortedWords(text string) []string { return slices.Sorted(slices.Values(strings.Fields(text))) }

func TestAPathNamesTheSameFilesOnEverySystem(t *testing.T) {
	eachPlace(t, allPlaces, func(t *testing.T, p *place) {
		for _, name := range []string{"a.log", "ab.txt", "d1/b.log", "d1/e/c+%.log", "d2/d.txt", "_SUCCESS", "d1/.x", "_tmp/e.log", "f.log.tmp"} {
			p.put(name, name+"\n")
		}
		for below, want := range map[string]string{
			"": "a.log ab.txt d1/b.log d1/e/c+%.log d2/d.txt", "a.log": "a.log", "d1": "d1/b.log d1/e/c+%.log", "a*": "a.log ab.txt",
			"**/*.log": "a.log d1/b.log d1/e/c+%.log", "d?/*.{txt,log}": "d1/b.log d2/d.txt", "**/e": "d1/e/c+%.log",
			"d[12]": "d1/b.log d1/e/c+%.log d2/d.txt", "_tmp": "_tmp/e.log", "*/e/c*": "d1/e/c+%.log", "{d1/e,d2}/*": "d1/e/c+%.log d2/d.txt",
		} {
			expect(t, []any{below, sortedWords(p.reading(below).drain())}, []any{below, strings.Fields(want)})
		}
		if _, err := p.reading("typo").tryDrain(); !spi.IsFatal(err) || !strings.Contains(err.Error(), "typo") {
			t.Errorf("a path that names nothing: got %v", err)
		}
	})
}

func TestPartitionsAreTheSameOnEverySystem(t *testing.T) {
	eachPlace(t, allPlaces, func(t *testing.T, p *place) {
		p.put("_day=3/to=a%2Fb/part", "{}\n")
		for _, below := range []string{"", "_day=3", "_day=*/to=*", "**/part", "_day=3/to=a%2Fb/part"} {
			r := p.reading(below)
			r.step.Format = "json"
			r.drain()
			fields := record.Object(r.chunks[0].Meta).AppendJSON(nil, time.UTC)
			expect(t, below+string(fields), below+`{"_day":3,"to":"a/b"}`)
		}
	})
}

func TestAFileThatIsPutAgainIsReadAsFarAsItIsNew(t *testing.T) {
	eachPlace(t, servers, func(t *testing.T, p *place) {
		r := p.reading("")
		for _, step := range [][2]string{
			{numbers(1, 900), numbers(1, 900)}, {numbers(1, 900), ""}, {numbers(1, 905), numbers(901, 905)},
			{"a\nb\n", "a\nb\n"}, {"c\nd\n", "c\nd\n"},
		} {
			p.put("file", step[0])
			expect(t, r.drain(), step[1])
		}
		must(t, p.remove("file"))
		p.put("other", "")
		expect(t, r.drain(), "")
		time.Sleep(time.Second) // A store's times are whole seconds.
		p.put("file", "c\nd\n")
		expect(t, r.drain(), "c\nd\n")
	})
}

func TestRotationOnAServerLosesAndRepeatsNothing(t *testing.T) {
	eachPlace(t, servers, func(t *testing.T, p *place) {
		r := p.reading("app.log")
		p.put("app.log", numbers(1, 5))
		expect(t, r.drain(), numbers(1, 5))
		p.put("app.log.1", numbers(1, 10))
		p.put("app.log", numbers(11, 15))
		expect(t, r.drain(), numbers(6, 15))
		p.put("app.log.1.gz", gzipped(t, numbers(1, 10)))
		must(t, p.remove("app.log.1"))
		expect(t, r.drain(), "")
	})
}

func TestChunksSayWhereTheyAreFromAndHowMuchIsLeft(t *testing.T) {
	eachPlace(t, allPlaces, func(t *testing.T, p *place) {
		text := numbers(1, 400_000)
		p.put("a", text)
		p.put("b.gz", gzipped(t, text))
		r := p.reading("")
		expect(t, r.drain() == text+text, true)
		first := r.chunks[0]
		expect(t, first.Source, strings.ReplaceAll(r.step.Path, `\`, "/")+"a")
		// A part of a line may have been read beyond the chunk.
		expect(t, (len(text)+len(gzipped(t, text))-len(first.Data)-int(first.Unread))/10, 0)
		expect(t, slices.IsSortedFunc(r.chunks, func(a, b spi.Chunk) int { return int(b.Unread - a.Unread) }), true)
		expect(t, r.chunks[len(r.chunks)-1].Unread, int64(0))
	})
}

func TestAnOutageIsNeitherFatalNorTheEndOfAFile(t *testing.T) {
	eachPlace(t, servers, func(t *testing.T, p *place) {
		for n := range 3 {
			p.put(fmt.Sprint(n), numbers(n*300_000, n*300_000+299_999))
		}
		r := p.reading("")
		reader, err := r.start(spi.Once)
		must(t, err)
		must(t, reader.Read(t.Context(), new(spi.Chunk)))
		p.proxy.Down()
		if _, err = r.take(reader); spi.IsFatal(err) || errors.Is(err, io.EOF) || errors.Is(err, spi.ErrCaughtUp) {
			t.Fatalf("got %v", err)
		}
		must(t, reader.Close())
	})
}

// countRequests puts a counter in front of the S3 server.
func (p *place) countRequests() (counts func() map[string]int) {
	var mutex sync.Mutex
	seen, relay := map[string]int{}, httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: p.direct})
	counter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		kind := request.Method
		if request.URL.Query().Has("list-type") {
			kind = "LIST"
		}
		mutex.Lock()
		seen[kind]++
		mutex.Unlock()
		relay.ServeHTTP(w, request)
	}))
	p.Cleanup(counter.Close)
	p.account.Endpoint = counter.URL
	return func() map[string]int {
		mutex.Lock()
		defer mutex.Unlock()
		defer clear(seen)
		return maps.Clone(seen)
	}
}

func TestAStoreIsAskedOnceForEachPageAndEachNewObject(t *testing.T) {
	t.Parallel()
	p := onS3(t)
	var puts errgroup.Group
	puts.SetLimit(8)
	for n := range 1005 {
		puts.Go(func() error { return p.store(fmt.Sprintf("day=%d/%d", n%7, n), []byte(numbers(n, n))) })
	}
	must(t, puts.Wait())
	counts, r := p.countRequests(), p.reading("")
	expect(t, sortedWords(r.drain()), sortedWords(numbers(0, 1004)))
	expect(t, counts(), map[string]int{"HEAD": 1, "LIST": 2, "GET": 1005})
	expect(t, r.drain(), "")
	expect(t, counts(), map[string]int{"HEAD": 1, "LIST": 2})
}

func TestAnObjectThatIsOverwrittenAfterTheListingIsNotMixedWithTheOld(t *testing.T) {
	t.Parallel()
	p := onS3(t)
	p.put("a", "first\n")
	p.put("b", numbers(1, 300_000))
	r := p.reading("")
	r.step.Poll = time.Millisecond
	reader, err := r.start(spi.Follow)
	must(t, err)
	defer reader.Close()
	must(t, reader.Read(t.Context(), new(spi.Chunk)))
	p.put("b", numbers(2, 400_000))
	var text string
	for text == "" {
		reader.Wait(t.Context())
		text, err = r.take(reader)
		expect(t, err, spi.ErrCaughtUp)
	}
	expect(t, text, numbers(2, 400_000))
}

func TestWrongKeysAndBucketsAreNamed(t *testing.T) {
	t.Parallel()
	p := onS3(t)
	r := p.reading("")
	r.step.SecretKey = "wrong"
	if _, err := r.tryDrain(); !spi.IsFatal(err) || !strings.Contains(err.Error(), "SignatureDoesNotMatch") {
		t.Errorf("got %v", err)
	}
	r = p.reading("")
	r.step.Path = "s3://weir-missing/in"
	if _, err := r.tryDrain(); !spi.IsFatal(err) || !strings.Contains(err.Error(), "no such bucket") {
		t.Errorf("got %v", err)
	}
}
