package redis

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
	st "github.com/weir/weir/sinks/internal/sinktest"
)

// verdict says what the engine would make of an error.
func verdict(err error) string {
	switch {
	case err == nil:
		return "whole"
	case spi.LossOf(err) == spi.Reverted:
		return "reverted"
	case spi.LossOf(err) != spi.NoLoss:
		return "lost"
	}
	return fmt.Sprintf("fatal=%t: %v", spi.IsFatal(err), err)
}

// idler opens another writer, and returns what has it look.
func idler(t *testing.T, j *st.Job) func() string {
	plan, err := j.Sink.PlanSink(&j.Planner)
	st.Same(t, err, nil)
	env := j.Env
	w, err := plan.Open(t.Context(), &env)
	st.Same(t, err, nil)
	t.Cleanup(func() { _ = w.Close() })
	return func() string { return verdict(w.(spi.Looker).Look(t.Context())) }
}

func TestARestartOrAFlushIsNoticed(t *testing.T) {
	for name, sink := range map[string]Sink{"hash": {}, "prefix": {Prefix: "w:"}} {
		t.Run(name, func(t *testing.T) {
			p := startPrivate(t)
			sink.URL = p.url
			j := counting(t, sink, "one")
			j.Write(totals(1, "a"))
			look := idler(t, j)
			p.run("save")
			p.kill()
			st.Holds(t, look(), "fatal=false", p.host)
			j.Fails(false, totals(2, "a"), p.host)
			p.start()
			st.Same(t, idler(t, j)(), "whole")
			j.Write(totals(2, "a"))

			look = idler(t, j)
			p.kill()
			p.start()
			st.Same(t, look(), "reverted")
			st.Same(t, verdict(j.Try(totals(1, "b"))), "reverted")

			j = counting(t, sink, "two")
			j.Write(totals(2, "a"))
			look = idler(t, j)
			p.run("flushall")
			st.Same(t, look(), "lost")
			st.Same(t, verdict(j.Try(totals(1, "b"))), "lost")
			st.Same(t, p.run("dbsize"), 0)
		})
	}
}

func TestARevertedHashIsLostOnceItIsDeleted(t *testing.T) {
	c, name := shared(t)
	j := counting(t, Sink{URL: c.url, Hash: name}, "one")
	j.Write(totals(1, "a"))
	c.run("hincrby", "weir:hash:{"+name+"}", "at:one", "-1")
	st.Same(t, verdict(j.Try(totals(1, "b"))), "reverted")
	c.run("del", name)
	st.Same(t, verdict(j.Try(totals(1, "b"))), "lost")
}

func TestALaggingReplicaIsAnOutage(t *testing.T) {
	p := startPrivate(t)
	j := counting(t, Sink{URL: p.url}, "one")
	j.Write(totals(1, "a"))
	p.run("flushall")
	p.run("replicaof", "127.0.0.1", strings.TrimPrefix(downProxy(t, p.host), "127.0.0.1:"))
	j.Restart()
	j.Fails(false, totals(2, "a"), "READONLY")
}

// downProxy returns an address at which a server cannot be reached.
func downProxy(t *testing.T, server string) string {
	proxy := testserver.NewProxy(t, server)
	proxy.Down()
	return proxy.Address()
}

func TestAHashThatIsDeletedDuringADeliveryIsLost(t *testing.T) {
	c, name := shared(t)
	j := counting(t, Sink{URL: c.url, Hash: name}, "one")
	j.Write(totals(1, "a"))
	j.Restart()
	j.Env.Refuse = func(context.Context, []spi.RefusedRow) error {
		c.run("del", name)
		return nil
	}
	for range 2 {
		st.Same(t, verdict(j.Try(totals(1, "b"))), "lost")
	}
}

func TestAJobThatFillsASharedHashAgainDoesNotHideTheLoss(t *testing.T) {
	c, name := shared(t)
	sink := Sink{URL: c.url, Hash: name}
	other := counting(t, sink, "other")
	other.Planner.Job = "another"
	other.Write(totals(1, "b"))
	c.run("del", name)
	counting(t, sink, "one").Write(totals(1, "a"))
	st.Same(t, verdict(other.Try(totals(1, "c"))), "lost")
}

func TestADeliveryWithNoReceiptIsWrittenAgainAfterALoss(t *testing.T) {
	c, name := shared(t)
	counting(t, Sink{URL: c.url, Hash: name}, "one").Write(totals(1, "a"))
	c.run("del", name)
	counting(t, Sink{URL: c.url, Hash: name}, "one").Write(totals(1, "a"))
	st.Same(t, c.hash(name), map[string]int{"a": 1})
}

func TestExpirySingleRowsAndAQueueAreNoLoss(t *testing.T) {
	c, name := shared(t)
	j := counting(t, Sink{URL: c.url, Hash: name}, "one")
	j.Write(totals(1, "a", "b"))
	look := idler(t, j)
	c.run("hdel", name, "a")
	c.run("expire", name, "3600")
	st.Same(t, look(), "whole")
	c.run("pexpireat", name, "1")
	st.Same(t, look(), "whole")
	j.Write(totals(1, "c"))

	c.run("del", name)
	st.Same(t, look(), "lost")
	j.Sink.(*Sink).MayEmpty = true
	j.Restart()
	j.Write(totals(1, "d"))
	st.Same(t, c.hash(name), map[string]int{"d": 1})
}
