package hbase

import (
	"encoding/json"
	"fmt"
	"math"
	"sync"
	"testing"

	"github.com/weir/weir/internal/testing/conformance/fakehbase"
	"github.com/weir/weir/internal/testing/conformance/realhbase"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	st "github.com/weir/weir/sinks/internal/sinktest"
)

// words returns the totals of the words from w<first> up to, but not, w<end>.
func words(first, end, count int) *record.Block {
	var rows []string
	for n := first; n < end; n++ {
		rows = append(rows, total(fmt.Sprintf("w%03d", n), count))
	}
	return st.Rows(rows...)
}

func wantLost(t *testing.T, err error, text string) {
	t.Helper()
	if spi.LossOf(err) == spi.NoLoss {
		t.Fatalf("got error %v, want a loss", err)
	}
	st.Holds(t, err.Error(), text)
}

// wantNoLoss looks often enough to get through all witnesses, while the writer runs and as it opens.
func wantNoLoss(j *st.Job) {
	j.T.Helper()
	for n := range mostWitnesses + 1 {
		if n == mostWitnesses/2 {
			j.Restart()
		}
		if err := j.Look(); err != nil {
			j.T.Fatal(err)
		}
	}
}

func witnessesOf(j *st.Job) []witness {
	var saved note
	if err := json.Unmarshal(j.Env.Note, &saved); err != nil {
		j.T.Fatal(err)
	}
	return saved.Witnesses
}

func TestALossIsNoticedWhileIdleAndIsNeverCoveredUp(t *testing.T) {
	for way, text := range map[string]string{"dropped": "is gone", "made anew": "made anew", "truncated": "truncated"} {
		t.Run(way, func(t *testing.T) {
			onBoth(t, func(t *testing.T, s site) {
				j := s.totals("one")
				j.Write(words(0, 1, 1))
				s.lose(way)
				wantLost(t, j.Look(), text)
				wantLost(t, j.Try(words(0, 2, 2)), text)
				st.Same(t, s.shown(), []string{})
			})
		})
	}
}

func TestAFamilyWithNoRowLeftIsALoss(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		j := s.totals("one")
		j.Write(words(0, 3, 1))
		for _, c := range s.Cells(s.table) {
			s.Delete(s.table, c.Row, "cf", c.Timestamp)
		}
		wantLost(t, j.Try(words(3, 4, 1)), "has been emptied")
	})
}

func TestAPutThatOutlastsATruncationDoesNotHideIt(t *testing.T) {
	g := fakehbase.Start(t, fakehbase.Limits{})
	j := siteOf(t, g).totals("one")
	j.Write(words(0, 100, 1))
	g.TruncateBeforeNextPut()
	j.Write(words(0, 30, 2))
	wantLost(t, j.Look(), "truncated")
}

func TestATruncationAmidWritesIsNoticed(t *testing.T) {
	t.Parallel()
	s := realSite(t)
	j := s.totals("one")
	j.Write(words(0, 100, 1))
	lost := make(chan error, 1)
	var writing sync.WaitGroup
	writing.Go(func() {
		for count := 2; t.Context().Err() == nil; count++ {
			if err := j.Try(words(100, 110, count)); spi.IsFatal(err) {
				lost <- err
				return
			}
		}
	})
	t.Cleanup(writing.Wait)
	s.Truncate(s.table)
	testserver.Wait(t, "the loss to be noticed", func() bool { return len(lost) > 0 })
	wantLost(t, <-lost, s.table)
}

func TestRowsThatOthersDeleteAreNoLoss(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		j := s.totals("one")
		j.Write(words(0, 1, 1))
		s.Delete(s.table, "w000", "cf", s.Cells(s.table)[0].Timestamp)
		wantNoLoss(j)

		// Here the regions are new as well, as those of a truncated table are.
		j.Write(words(0, 20, 2))
		s.Split(s.table, "w010")
		for _, row := range witnessesOf(j) {
			s.Delete(s.table, string(row.Key), "cf", row.Stamp)
		}
		wantNoLoss(j)
		s.Truncate(s.table)
		wantLost(t, j.Look(), "truncated")
	})
}

func TestRowsThatExpireAreNoLoss(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		j := s.totals("one")
		j.Write(words(0, 20, 1))
		s.Split(s.table, "w010")
		s.Expire(s.table, "cf", 1)
		testserver.Wait(t, "the rows to expire", func() bool { return len(s.shown()) == 0 })
		wantNoLoss(j)
	})
}

func TestALossIsNoticedAfterTheJobHasRemovedItsWitnesses(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		j := s.totals("one")
		j.Write(words(0, 20, 1))
		var removed []string
		for _, row := range witnessesOf(j) {
			removed = append(removed, total(string(row.Key), 1))
		}
		j.Write(st.Removed(removed...))
		wantNoLoss(j)
		s.Truncate(s.table)
		wantLost(t, j.Look(), "truncated")
	})
}

func TestAStateWithoutWitnessesOpensAndGainsThem(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		const stamp = 1_700_000_000_000
		s.Create(s.table, "cf")
		s.Put(s.table, fakehbase.Cell{Row: "a", Column: "cf:count", Value: "1", Timestamp: stamp})
		j := s.totals("one")
		j.Env.Durable = j.Next - 1
		j.Env.Note = fmt.Appendf(nil, `{"version":1,"family":"cf","sequence":%d,"stamp":%d,"sweep":false,"fields":["count"]}`,
			j.Env.Durable, stamp)
		wantNoLoss(j)
		s.Truncate(s.table)
		wantLost(t, j.Look(), "truncated")
	})
}

func TestATableThatNeverGotARowIsMadeAgain(t *testing.T) {
	s := fakeSite(t)
	j := s.totals("one")
	wantNoLoss(j)
	s.Drop(s.table)
	j.Restart()
	j.Write(st.Rows(total("a", 1)))
	st.Same(t, s.shown(), []string{"a cf:count=1", "a cf:word=a"})
}

func TestAnEditOfTheDestinationIsNoLoss(t *testing.T) {
	for name, edit := range map[string]func(s site, sink *Sink){
		"a missing table": func(_ site, sink *Sink) { sink.Table = "other" },
		"an empty table": func(s site, sink *Sink) {
			s.Create("other", "cf")
			sink.Table = "other"
		},
		"an empty family": func(_ site, sink *Sink) { sink.Family = "more" },
	} {
		t.Run(name, func(t *testing.T) {
			s := fakeSite(t)
			s.Create(s.table, "cf", "more")
			j := s.job(Sink{Family: "cf"}, st.Totals("word"), "one")
			j.Write(words(0, 20, 1))
			j.Restart()
			sink := j.Sink.(*Sink)
			edit(s, sink)
			wantNoLoss(j)
			j.Write(words(0, 20, 2))
			j.Restart()
			s.Truncate(sink.Table)
			wantLost(t, j.Look(), "truncated")
		})
	}
}

func TestAStateWithOnlyExpiredWitnessesAndNothingDurableOpens(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		s.Create(s.table, "cf")
		s.Expire(s.table, "cf", 3600)
		j := s.totals("one")
		j.Next = 1_700_000_000_000_000
		j.Env.Note = fmt.Appendf(nil, `{"version":1,"family":"cf","sequence":%d,"stamp":1000,`+
			`"witnesses":[{"key":"YQ==","stamp":1000}]}`, j.Next)
		j.Write(st.Rows(total("a", 1))) // it comes again, with a timestamp that has expired
		j.Write(st.Rows(total("a", 2)))
		st.Same(t, s.shown(), []string{"a cf:count=2", "a cf:word=a"})
	})
}

func TestADisabledTableIsAnOutage(t *testing.T) {
	t.Parallel()
	s, cluster := realSite(t), realhbase.Open(t)
	j := s.totals("one")
	j.Write(words(0, 20, 1))
	cluster.Disable(s.table)
	for range 2 { // while the writer runs, and as it opens
		j.Fails(false, words(0, 1, 2), "disabled")
	}
	cluster.Enable(s.table)
	j.Write(words(0, 1, 2))
	wantNoLoss(j)
	st.Same(t, s.shown()[0], "w000 cf:count=2")
}

func TestScansThatFailOrAreDeniedAreNoLoss(t *testing.T) {
	g := fakehbase.Start(t, fakehbase.Limits{})
	j := siteOf(t, g).totals("one")
	j.Write(words(0, 20, 1))
	g.FailScans(math.MaxInt)
	wantNoLoss(j)

	g = fakehbase.Start(t, fakehbase.Limits{WriteOnly: true})
	j = siteOf(t, g).totals("one")
	j.Write(words(0, 20, 1))
	g.Split("job", "w010")
	wantNoLoss(j)
	st.Holds(t, j.Log.String(), "cannot be read")
}
