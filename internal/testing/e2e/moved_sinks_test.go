package e2e

import (
	"strings"
	"testing"

	"github.com/weir/weir/internal/testing/testserver/sqltest"
)

func TestAnSQLSinkWithAnIDFillsItsNewTableThoughWindowsWereDropped(t *testing.T) {
	t.Parallel()
	db := sqltest.Postgres.New(t)
	into := func(table string) string {
		return stepsOn("time: {field: at, disorder: 0s, keep: 0s}", "count: {by: page, over: 10s}",
			"postgres: {id: out, dsn: $DSN, table: "+table+"}")
	}
	j := newJob(t, into("one"), "DSN="+db.DSN())
	for _, second := range []string{"01", "11", "21"} {
		j.append("in.json", `{"at":"2020-01-01T00:00:`+second+`Z","page":"p`+second+`"}`+"\n")
		j.drain().exits(0)
	}
	j.write("job.yaml", into("two"))
	j.append("in.json", `{"at":"2020-01-01T00:00:22Z","page":"p21"}`+"\n")
	if log := j.drain().exits(0).stderr.String(); strings.Contains(log, "lost") {
		t.Errorf("the edit was taken for a loss: %s", log)
	}
	db.Want("SELECT page, count FROM two WHERE page <> 'p11'", "p21|2")
}

func TestALossIsStillNoticedAfterAnEditOfOnlyTheAddress(t *testing.T) {
	t.Parallel()
	db := sqltest.Postgres.New(t)
	_, proxied := db.Proxied()
	j := newJob(t, stepsOn("postgres: {id: out, dsn: $OLD, table: t}"), "OLD="+db.DSN(), "NEW="+proxied)
	j.gives(visits("x"), nil)
	j.write("job.yaml", stepsOn("postgres: {id: out, dsn: $NEW, table: t}"))
	j.gives("", nil)
	db.Want("SELECT page FROM t", "x")
	db.Exec("TRUNCATE t")
	j.append("in.json", visits("y"))
	j.drain().exits(1, "--reset out")
}

func TestAnEditOfOnlyTheAddressHidesNoLossFromBefore(t *testing.T) {
	t.Parallel()
	for name, loss := range map[string]string{
		"an emptied table": "TRUNCATE t",
		"a copy that lags": "UPDATE weir_markers SET sequence = sequence - 1",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := sqltest.Postgres.New(t)
			_, proxied := db.Proxied()
			j := newJob(t, stepsOn("postgres: {id: out, dsn: $OLD, table: t}"), "OLD="+db.DSN(), "NEW="+proxied)
			j.gives(visits("x"), nil)
			db.Exec(loss)
			j.write("job.yaml", stepsOn("postgres: {id: out, dsn: $NEW, table: t}"))
			j.append("in.json", visits("y"))
			j.drain().exits(1, "--reset out")
		})
	}
}
