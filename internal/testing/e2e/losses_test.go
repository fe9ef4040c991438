//go:build unix

package e2e

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/testserver/sqltest"
)

// ownRedis is a server that one test has to itself, and so may flush.
type ownRedis struct {
	t    *testing.T
	port string
}

func startRedis(t *testing.T) ownRedis {
	testserver.Address(t, "WEIR_TEST_REDIS") // Its script has installed the programs.
	r := ownRedis{t, freePort(t)}
	server := exec.CommandContext(t.Context(), "redis-server", "--bind", "127.0.0.1", "--port", r.port, "--dir", t.TempDir(), "--save", "")
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	return r
}

func (r ownRedis) address() string { return "127.0.0.1:" + r.port }

func (r ownRedis) try(arguments ...string) ([]string, error) {
	out, err := exec.Command("redis-cli", append([]string{"-e", "-p", r.port}, arguments...)...).Output()
	return strings.Fields(string(out)), err
}

func (r ownRedis) run(arguments ...string) {
	r.t.Helper()
	_, err := r.try(arguments...)
	must(r.t, err)
}

// holds returns nil if a hash has just these entries, each spelled field=value, in order.
func (r ownRedis) holds(hash string, want ...string) error {
	words, err := r.try("hgetall", hash)
	var got []string
	for pair := range slices.Chunk(words, 2) {
		got = append(got, strings.Join(pair, "="))
	}
	if slices.Sort(got); err == nil && !slices.Equal(got, want) {
		err = fmt.Errorf("hash %s has %q, want %q", hash, got, want)
	}
	return err
}

func TestAClusterRefillsAFlushedRedis(t *testing.T) {
	t.Parallel()
	redis := startRedis(t)
	// Whichever node coordinates, one of the sinks has to report its loss from the other.
	f := newFleet(t, strings.ReplaceAll(`
batch: 100ms
steps:
  - files: in
  - count: {by: line, over: all}
  - redis: {id: one, node: n1, url: URL, hash: one}
  - redis: {id: two, node: n2, url: URL, hash: two}
`, "URL", "'redis://"+redis.address()+"'"))
	awaitTotals := func(want ...string) {
		t.Helper()
		for _, hash := range []string{"one", "two"} {
			f.await(func(context.Context) error { return redis.holds(hash, want...) })
		}
	}
	f.write("in/1", "a\nb\na\nc\nd\n")
	first := f.startOne()
	f.addGuest().start()
	f.awaitMembers()
	first.weir("submit", "job.yaml").exits(0)
	f.awaitSpread()
	awaitTotals("a=2", "b=1", "c=1", "d=1")
	f.awaitJob("demo", "sure of its writes", func(info control.JobInfo) bool {
		return !slices.ContainsFunc(info.Steps, func(step status.StepStatus) bool { return step.Waiting > 0 })
	})

	redis.run("flushall")
	f.append("in/1", "b\ne\n")
	awaitTotals("a=2", "b=2", "c=1", "d=1", "e=1")
	f.awaitJob("demo", "warning of both refills", func(info control.JobInfo) bool {
		return strings.Count(strings.Join(info.Warnings, "\n"), "filled again") == 2
	})
	f.append("in/1", "a\n")
	awaitTotals("a=3", "b=2", "c=1", "d=1", "e=1")
}

func TestARemovalReachesTheRowsThatOutliveTheirMarkers(t *testing.T) {
	t.Parallel()
	redis := startRedis(t)
	link := testserver.NewProxy(t, redis.address())
	j := newJob(t, `
batch: 50ms
steps:
  - files: in
  - count: {by: line, over: all}
  - filter: count != 2
  - redis: {url: $URL, hash: totals}
`, "URL=redis://"+link.Address())
	j.write("in/1", "a\nb\n")
	p := j.run()
	p.await(func() error { return redis.holds("totals", "a=1", "b=1") })
	j.awaitStatus(p, "the receipt", func(s status.Status) bool { return s.Steps[len(s.Steps)-1].Used == 2 })

	link.Down()
	j.append("in/1", "a\nc\n")
	j.awaitStatus(p, "a backlog", func(s status.Status) bool { return s.Steps[len(s.Steps)-1].Waiting == 2 })
	redis.run("del", "weir:hash:{totals}")
	link.Up()
	p.awaitLog("filling the destination again")
	p.await(func() error { return redis.holds("totals", "b=1", "c=1") })
}

func TestTheResetAfterALossKeepsTheRecordsThatWait(t *testing.T) {
	t.Parallel()
	db := sqltest.Postgres.New(t)
	link, dsn := db.Proxied()
	j := newJob(t, "batch: 50ms\nsteps:\n  - files: in\n  - postgres: {dsn: $DSN, table: t}", "DSN="+dsn)
	// backlog starts the job, lets it write one record, and leaves another waiting.
	backlog := func(written, waiting string, want ...string) *process {
		j.append("in/1", written+"\n")
		p := j.run()
		awaitTable(p, db, "SELECT line FROM t", want...)
		j.awaitStatus(p, "the receipt", func(s status.Status) bool { return s.Steps[1].Waiting == 0 })
		link.Down()
		j.append("in/1", waiting+"\n")
		j.awaitStatus(p, "a backlog", func(s status.Status) bool { return s.Steps[1].Waiting == 1 })
		return p
	}
	j.write("in/1", "")
	p := backlog("a", "b", "a")
	db.Exec("TRUNCATE t")
	link.Up()
	p.exits(1, "--reset postgres")
	j.drain("--reset", "postgres").exits(0)
	db.Want("SELECT line FROM t", "b")

	// Once the table has been restored and written to, a reset discards as any other does.
	p = backlog("c", "d", "b", "c")
	db.Exec("ALTER TABLE t RENAME TO away")
	link.Up()
	p.exits(1, "--reset postgres")
	db.Exec("ALTER TABLE away RENAME TO t")
	backlog("e", "f", "b", "c", "d", "e").kill()
	link.Up()
	j.drain("--reset", "postgres").exits(0)
	db.Want("SELECT line FROM t", "b", "c", "d", "e")
}
