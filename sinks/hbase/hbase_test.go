package hbase

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/conformance/fakehbase"
	"github.com/weir/weir/internal/testing/conformance/realhbase"
	"github.com/weir/weir/plugin/spi"
	st "github.com/weir/weir/sinks/internal/sinktest"
)

func TestEveryKeyCanBeDeletedAndComeBack(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		j := s.totals("one")
		var rows []string
		for _, word := range []string{
			"plain", "a*", "*", "a/b", "a,b", "a+b", "a b", "50%", "a;b", "a?b#c", ".", "..", "schema", "scanner", "exists", "regions", "multigetter",
			"", "\x00", `\`, "中文", "a:b|c", strings.Repeat("k", longestKey),
		} {
			rows = append(rows, total(word, 1))
		}
		j.Write(st.Rows(append(rows, total("a", 1))...))
		all := s.shown()
		st.Same(t, len(all), 2*len(rows)+2)
		j.Write(st.Removed(rows...))
		st.Same(t, s.shown(), []string{"a cf:count=1", "a cf:word=a"})
		j.Write(st.Rows(rows...))
		j.Write(st.Removed(rows...), st.Rows(rows...))
		st.Same(t, s.shown(), all)
	})
}

func TestARowLosesTheCellsThatItNoLongerHas(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		s.Create(s.table, "ours", "theirs")
		s.Put(s.table, fakehbase.Cell{Row: "1", Column: "theirs:x", Value: "kept", Timestamp: 5})
		j := s.job(Sink{Family: "ours", Key: []string{"id"}}, spi.Stream{}, "one")
		j.Write(st.Rows(`{"id":1,"a":"x","b":[1],"c":true}`))
		j.Restart()
		j.Write(st.Rows(`{"id":1,"a":"","b":2}`))
		st.Same(t, s.shown(), []string{"1 ours:a=", "1 ours:b=2", "1 ours:id=1", "1 theirs:x=kept"})
		j.Write(st.Rows(`{"id":1,"a":"y","b":3,"c":4}`, `{"id":1,"a":null,"b":null,"c":5}`, `{"id":null,"a":null,"b":null,"c":null}`))
		st.Same(t, s.shown(), []string{"1 ours:c=5", "1 ours:id=1", "1 theirs:x=kept", `\N ours:=`})
	})
}

func TestTimestampsAreMillisecondsThatFollowTheClock(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		j := s.totals("one")
		j.Time = j.Time.Add(time.Hour)
		for count := range 50 {
			j.Time = j.Time.Add(time.Second)
			j.Write(st.Rows(total("a", count)))
			if c := s.Cells(s.table)[0]; c.Value != fmt.Sprint(count) || j.Time.Sub(time.UnixMilli(c.Timestamp)).Abs() > time.Second {
				t.Fatalf("at %v the cell is %+v", j.Time, c)
			}
		}
	})
}

func TestANewInstanceOvertakesAClockThatWasAhead(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		old := s.totals("old")
		old.Time = old.Time.Add(24 * time.Hour)
		var rows []string
		for i := range scanCells {
			rows = append(rows, total(fmt.Sprint("w", i), 1))
		}
		old.Write(st.Rows(rows...))
		old.Time = old.Time.Add(time.Hour)
		old.Write(st.Rows(total("y", 9), total("z", 9)))
		old.Write(st.Removed(total("z", 9)))
		s.totals("new").Write(st.Rows(total("y", 1), total("z", 1)))
		st.Same(t, s.shown()[2*scanCells:], []string{"y cf:count=1", "y cf:word=y", "z cf:count=1", "z cf:word=z"})
	})
}

func TestRowsThatAreTooLargeAreRefusedAlone(t *testing.T) {
	for reason, c := range map[string]struct {
		limits  fakehbase.Limits
		maxCell spi.Size
	}{
		"KeyValue size too large": {limits: fakehbase.Limits{Cell: 500}},
		"status 413":              {limits: fakehbase.Limits{Request: 500}},
		"max_cell":                {maxCell: 500},
	} {
		g := fakehbase.Start(t, c.limits)
		j := st.New(t, &Sink{URL: g.URL, Key: []string{"k"}, MaxCell: c.maxCell}, spi.Stream{}, "one")
		j.Write(st.Rows(`{"k":"`+strings.Repeat("x", longestKey+1)+`","v":0}`, `{"k":"a","v":1}`, `{"k":"a","v":"`+strings.Repeat("x", 600)+`"}`, `{"k":"b","v":2}`))
		st.Same(t, siteOf(t, g).shown(), []string{"a cf:k=a", "a cf:v=1", "b cf:k=b", "b cf:v=2"})
		st.Same(t, len(j.Refused), 2)
		st.Holds(t, fmt.Sprint(j.Refused), "32767", reason)
	}
}

func TestARowThatIsTooLargeForOneLaneIsRefusedAlone(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		j := s.job(Sink{Key: []string{"k"}}, spi.Stream{}, "one")
		rows := make([]string, 2*requestRows+1)
		for n := range rows {
			rows[n] = fmt.Sprintf(`{"k":%d,"v":1}`, n)
		}
		rows[requestRows+1] = `{"k":"unfit","v":"` + strings.Repeat("x", realhbase.GatewayCell) + `"}`
		j.Write(st.Rows(rows...))
		st.Same(t, []int{len(s.shown()), len(j.Refused)}, []int{2 * (len(rows) - 1), 1})
	})
}

func TestAWrongPasswordStopsTheJob(t *testing.T) {
	g := fakehbase.Start(t, fakehbase.Limits{Login: "ada:hunter2"})
	row := st.Rows(total("a", 1))
	job := func(s Sink) *st.Job {
		s.URL = "ada:hunter2@" + g.Address
		return st.New(t, &s, st.Totals("word"), "one")
	}
	job(Sink{Password: "hunter22"}).Fails(true, row, "401", "check user")
	job(Sink{}).Write(row)
}

func TestWhatNoRetryCanMendStopsTheJob(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		row := st.Rows(total("a", 1))
		s.Create(s.table, "a", "b")
		s.totals("one").Fails(true, row, `["a" "b"]`, "`family`")
		s.job(Sink{Family: "c"}, st.Totals("word"), "one").Fails(true, row, `["a" "b"]`)
		s.table = "nowhere:t"
		s.totals("one").Fails(true, row, "create the namespace")
	})
}

func TestNamesOfNamespacesAndFamiliesStayText(t *testing.T) {
	t.Parallel()
	s := realSite(t)
	s.table += ":word.counts-1"
	realhbase.Open(t).CreateNamespace(s.table)
	families := []string{"a b", "a+b", "a,b", "50%", "a?b#c", "é"}
	s.Create(s.table, families...)
	var want []string
	for _, family := range families {
		j := s.job(Sink{Family: family}, st.Totals("word"), "one")
		j.Write(st.Rows(total("a", 1), total("b", 1)))
		j.Write(st.Removed(total("b", 1)))
		want = append(want, "a "+family+":count=1", "a "+family+":word=a")
	}
	st.Same(t, slices.Sorted(slices.Values(s.shown())), slices.Sorted(slices.Values(want)))
}

func TestAScanThatEndsEarlyHidesNoRowAndLeavesNone(t *testing.T) {
	g := fakehbase.Start(t, fakehbase.Limits{})
	old := st.New(t, &Sink{URL: g.URL}, st.Totals("word"), "old")
	old.Time = old.Time.Add(time.Hour)
	old.Write(st.Rows(total("a", 9)))
	g.FailScans(1)
	st.New(t, &Sink{URL: g.URL}, st.Totals("word"), "new").Write(st.Rows(total("a", 1)))
	st.Same(t, siteOf(t, g).shown(), []string{"a cf:count=1", "a cf:word=a"})

	g.Create("job", "cf")
	windows := spi.Stream{Identified: true, Named: true, Windowed: true, Every: time.Second, By: []string{"word"}}
	st.New(t, &Sink{URL: g.URL, Key: []string{"word"}}, windows, "old").Write(st.Rows(total("a", 9)))
	// With no scan to go by, the new instance has only its clock, which a real restart would have moved on.
	time.Sleep(time.Until(time.UnixMilli(g.Cells("job")[0].Timestamp + 1)))
	g.FailScans(3) // both scans for timestamps, and the first for leftovers
	st.New(t, &Sink{URL: g.URL, Key: []string{"word"}}, windows, "new").Write()
	st.Same(t, siteOf(t, g).shown(), []string{})
}

func TestARowThatWasDeletedByHandComesBackInTheNextBatch(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		j := s.totals("one")
		j.Time = j.Time.Add(time.Hour)
		j.Write(st.Rows(total("a", 1)))
		s.Delete(s.table, "a", "cf", j.Time.UnixMilli()+900)
		j.Time = j.Time.Add(time.Second)
		j.Write(st.Rows(total("a", 2)))
		st.Same(t, s.shown(), []string{"a cf:count=2", "a cf:word=a"})
	})
}

func TestTheCellOfARowOfNullsGoesWhenValuesCome(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		j := s.job(Sink{}, st.Totals(), "one")
		j.Write(st.Rows(`{"count":null}`))
		j.Restart()
		j.Write(st.Rows(`{"count":1}`))
		st.Same(t, s.shown(), []string{"all cf:count=1"})
	})
}

func TestARegionServersRefusalIsKnownBehindALongKey(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		j := s.job(Sink{Key: []string{"k"}}, spi.Stream{}, "one")
		key, value := strings.Repeat("k", 30_000), strings.Repeat("v", realhbase.ServerCell-20_000)
		j.Write(st.Rows(`{"k":"`+key+`","v":"`+value+`"}`, `{"k":"a","v":1}`))
		st.Same(t, s.shown(), []string{"a cf:k=a", "a cf:v=1"})
		st.Same(t, len(j.Refused), 1)
	})
}

func TestAProxyThatFindsNoGatewayIsAnOutage(t *testing.T) {
	proxy := httptest.NewServer(http.NotFoundHandler())
	defer proxy.Close()
	sink, row := &Sink{URL: fakehbase.Start(t, fakehbase.Limits{}).URL}, st.Rows(total("a", 1))
	j := st.New(t, sink, st.Totals("word"), "one")
	j.Write(row)
	j.Restart()
	sink.URL = proxy.URL
	j.Fails(false, row, "404")
}

func TestBadOptions(t *testing.T) {
	for want, s := range map[string]Sink{
		"ZooKeeper": {URL: "localhost:2181"}, "punctuation": {URL: "http://ada:hunter2/x@localhost"}, "needs a user": {URL: "localhost", Password: "hunter2"},
		"no table": {URL: "localhost", Table: "../x"}, "no family": {URL: "localhost", Family: "a:b"},
	} {
		_, err := s.PlanSink(&spi.Planner{Job: "job"})
		st.Holds(t, fmt.Sprint(err), want)
	}
}
