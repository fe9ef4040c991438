package filesystem_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/plugin/spi"
)

func TestLocationsAreReadAsHadoopWritesThem(t *testing.T) {
	for written, want := range map[string]string{
		"file:///tmp/a%20b/": "/tmp/a b", "file:/tmp/a": "/tmp/a", "S3A://bucket/a%20b/*.l?g": "s3a://bucket/a%20b/*.l?g",
		"s3://bucket": "s3://bucket/", "hdfs:/a/": "hdfs:///a", "hdfs://one:8020,two/a": "hdfs://one:8020,two/a",
	} {
		location, err := filesystem.Locate(written, clients.AWS{})
		if err != nil || !strings.HasSuffix(location.String(), want) {
			t.Errorf("%s: got %s, %v; want %s", written, location, err, want)
		}
	}
	for written, want := range map[string]spi.Reach{"/a": spi.OneNode, "hdfs://localhost/a": spi.OneNode, "s3://b/a": spi.EveryNode} {
		location, _ := filesystem.Locate(written, clients.AWS{})
		expect(t, location.Reach(), want)
	}
	for _, written := range []string{"s3://key:hush/more@bucket/a", "hdfs://me:hush@host/a", "ftp://me:hush@host/a", "file://hush/a", "s3:///a"} {
		if _, err := filesystem.Locate(written, clients.AWS{}); err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v", written, err)
		}
	}
	if _, err := filesystem.LocateOption("bucket/a", clients.AWS{Region: "eu-west-1"}); err == nil {
		t.Error("a region was taken for a local path")
	}
}

func finished(t testing.TB, system filesystem.System, name, text string) {
	draft, err := system.Create(name)
	must(t, err)
	_, err = io.WriteString(draft, text)
	must(t, errors.Join(err, draft.Finish()))
}

func TestDraftsAreWrittenSideBySide(t *testing.T) {
	eachPlace(t, allPlaces, func(t *testing.T, p *place) {
		system, folder := p.connect()
		var drafts []filesystem.Draft
		for n := range 4 {
			draft, err := system.Create(fmt.Sprint(folder, "/", n))
			must(t, err)
			drafts = append(drafts, draft)
		}
		want := map[string]string{}
		for round, n := range []int{0, 1, 1, 2, 0, 3, 1, 0} {
			text := strings.Repeat(fmt.Sprint(round), 40_000)
			_, err := io.WriteString(drafts[n], text)
			must(t, err)
			want[fmt.Sprint(n)] += text
		}
		must(t, errors.Join(drafts[0].Finish(), drafts[2].Discard(), drafts[3].Finish(), drafts[3].Discard(), drafts[1].Finish()))
		expect(t, p.contents(), map[string]string{"0": want["0"], "1": want["1"]})
	})
}

func TestOfWritersThatRaceForANameNoneOverwritesAnother(t *testing.T) {
	eachPlace(t, allPlaces, func(t *testing.T, p *place) {
		var writers sync.WaitGroup
		var want []string
		start := make(chan struct{})
		for n := range 6 {
			system, folder := p.connect()
			hidden := fmt.Sprint(folder, "/.draft", n)
			finished(t, system, hidden, fmt.Sprint(n))
			want = append(want, fmt.Sprint(n))
			writers.Go(func() {
				<-start
				err := fs.ErrExist
				for number := 0; errors.Is(err, fs.ErrExist); number++ {
					err = system.Rename(hidden, fmt.Sprint(folder, "/a=1 +%2Fé/part-", number))
				}
				if again := system.Rename(hidden, folder+"/again"); err != nil || !errors.Is(again, fs.ErrNotExist) {
					t.Errorf("got %v, and then %v", err, again)
				}
			})
		}
		close(start)
		writers.Wait()
		expect(t, slices.Sorted(maps.Values(p.contents())), want)
	})
}

func TestARenameWhoseReplyWasLostIsCompletedByTheNext(t *testing.T) {
	eachPlace(t, servers, func(t *testing.T, p *place) {
		system, folder := p.connect()
		finished(t, system, folder+"/.draft", "rows")
		p.proxy.LoseReply(p.renaming...)
		renamed := make(chan error)
		go func() { renamed <- system.Rename(folder+"/.draft", folder+"/part") }()
		waitFor(t, "the rename", func() bool { return p.proxy.Lost() > 0 })
		must(t, system.Close())
		t.Log("the first rename gave:", <-renamed)
		system, _ = p.connect()
		if err := system.Rename(folder+"/.draft", folder+"/part"); !errors.Is(err, fs.ErrNotExist) {
			must(t, err)
		}
		expect(t, p.contents(), map[string]string{"part": "rows"})
	})
}

func TestReplaceLeavesTheOldOrAllOfTheNew(t *testing.T) {
	eachPlace(t, allPlaces, func(t *testing.T, p *place) {
		system, folder := p.connect()
		p.put("backup", "old")
		for _, c := range []struct {
			err  error
			want string
		}{{io.ErrClosedPipe, "old"}, {nil, "new"}} {
			err := system.Replace(folder+"/backup", func(w io.Writer) error {
				_, err := io.WriteString(w, "new")
				return errors.Join(err, c.err)
			})
			expect(t, errors.Is(err, c.err), true)
			expect(t, p.contents(), map[string]string{"backup": c.want})
		}
	})
}

func TestReadsMayComeInAnyOrder(t *testing.T) {
	eachPlace(t, allPlaces, func(t *testing.T, p *place) {
		text := numbers(1, 50_000)
		p.put("file", text)
		system, folder := p.connect()
		file, _, err := system.Open(folder+"/file", filesystem.Info{})
		must(t, err)
		defer file.Close()
		for _, c := range [][2]int{{0, 4}, {4, 9000}, {200_000, 1024}, {201_024, 10}, {77, 100_000}, {len(text) - 5, 10}, {len(text), 1}} {
			if p.account.Endpoint != "" {
				p.proxy.Cut()
			}
			got, want := make([]byte, c[1]), text[c[0]:min(len(text), c[0]+c[1])]
			n, err := file.ReadAt(got, int64(c[0]))
			expect(t, []any{string(got[:n]), errors.Is(err, io.EOF)}, []any{want, len(want) < c[1]})
		}
	})
}
