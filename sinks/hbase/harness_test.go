package hbase

import (
	"fmt"
	"testing"

	"github.com/weir/weir/internal/testing/conformance/fakehbase"
	"github.com/weir/weir/internal/testing/conformance/realhbase"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	st "github.com/weir/weir/sinks/internal/sinktest"
)

// admin is what another client can do to the fake and to the real HBase alike.
type admin interface {
	Create(table string, families ...string)
	Drop(table string)
	Truncate(table string)
	Split(table, row string)
	Expire(table, family string, seconds int)
	Put(table string, c fakehbase.Cell)
	Delete(table, row, family string, upTo int64)
	Cells(table string) []fakehbase.Cell
}

// site is a gateway, and the name of a table that it does not have yet.
type site struct {
	admin
	t              testing.TB
	address, table string
}

func fakeSite(t testing.TB) site {
	g := fakehbase.Start(t, fakehbase.Limits{Cell: realhbase.GatewayCell, ServerCell: realhbase.ServerCell})
	return siteOf(t, g)
}

func siteOf(t testing.TB, g *fakehbase.Gateway) site { return site{g, t, g.Address, "job"} }

func realSite(t testing.TB) site {
	cluster := realhbase.Open(t)
	return site{cluster, t, cluster.Address, testserver.Name()}
}

// onBoth runs a test against the fake and against HBase, which holds the fake to the truth.
func onBoth(t *testing.T, test func(t *testing.T, s site)) {
	t.Parallel()
	t.Run("fake", func(t *testing.T) { test(t, fakeSite(t)) })
	t.Run("real", func(t *testing.T) { test(t, realSite(t)) })
}

// job returns an instance of a job that writes to the table.
func (s site) job(sink Sink, input spi.Stream, instance string) *st.Job {
	sink.URL, sink.Table = s.address, s.table
	return st.New(s.t, &sink, input, instance)
}

// totals is job for running totals by word.
func (s site) totals(instance string) *st.Job { return s.job(Sink{}, st.Totals("word"), instance) }

func (s site) shown() (cells []string) {
	for _, c := range s.Cells(s.table) {
		cells = append(cells, c.Row+" "+c.Column+"="+c.Value)
	}
	return cells
}

// losses are the ways in which a table loses its rows.
var losses = []string{"dropped", "made anew", "truncated"}

func (s site) lose(way string) {
	if way == "truncated" {
		s.Truncate(s.table)
		return
	}
	s.Drop(s.table)
	if way == "made anew" {
		s.Create(s.table, "cf")
	}
}

func total(word string, count int) string {
	return fmt.Sprintf(`{"word":%s,"count":%d}`, record.AppendQuoted(nil, word), count)
}
