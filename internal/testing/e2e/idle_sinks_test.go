//go:build unix

package e2e

import (
	"syscall"
	"testing"

	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/testing/testserver/sqltest"
)

func TestAnIdleSinkShowsThatItsDatabaseIsDownAndHoldsUpNoExit(t *testing.T) {
	t.Parallel()
	db := sqltest.Postgres.New(t)
	link, dsn := db.Proxied()
	j := newJob(t, "batch: 50ms\nsteps:\n  - files: in\n  - count: {by: line, over: all}\n  - postgres: {dsn: $DSN, table: t}", "DSN="+dsn)
	j.write("in/1", "a\n")
	p := j.run()
	j.awaitStatus(p, "the receipt", func(s status.Status) bool { return s.Steps[2].Used == 1 })

	link.Down()
	j.awaitStatus(p, "the outage", isDown("postgres"))
	link.Up()
	status := j.awaitStatus(p, "its end", func(s status.Status) bool { return !isDown("postgres")(s) })
	if health := healthOf(status, "postgres"); health.Outages != 1 {
		t.Errorf("the sink's health is %+v", health)
	}

	link.Down()
	j.awaitStatus(p, "another outage", isDown("postgres"))
	p.signal(syscall.SIGTERM)
	p.exits(0)
	j.drain().exits(0)
}
