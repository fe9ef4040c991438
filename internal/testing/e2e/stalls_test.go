package e2e

import (
	"errors"
	"testing"
	"time"

	"github.com/weir/weir/actors"
	planning "github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/server/datadir"
	"github.com/weir/weir/internal/testing/testserver/sqltest"
	"github.com/weir/weir/plugin/spi"
)

// runImpatiently runs the job in this process, where its patience can be short, and returns how it ended.
func (j *job) runImpatiently(mode spi.Mode, dsn string) error {
	j.t.Helper()
	spec, err := jobfile.Parse(j.path("job.yaml"), []byte(j.read("job.yaml")), j.dir, spi.Default,
		func(string) (string, bool) { return dsn, true })
	must(j.t, err)
	config := actors.Config{
		Dir: j.path(".weir/demo"), Mode: mode, StallPatience: 500 * time.Millisecond, StopPatience: 2 * time.Second,
	}
	if mode == spi.Once {
		config.Dir = j.t.TempDir()
	}
	config.Plan, err = planning.NewPlan(spec, spi.Default, mode == spi.Once)
	must(j.t, err)
	running, err := datadir.Run(config)
	must(j.t, err)
	defer time.AfterFunc(patience, running.Abort).Stop()
	return errors.Join(running.Wait(), running.Close())
}

func TestFiniteRunGivesUpOnWhatIsDownAndLosesNothing(t *testing.T) {
	t.Parallel()
	const query = "postgres: {dsn: $DSN, query: SELECT * FROM words}"
	for step, steps := range map[string]string{
		"postgres": "files: in, postgres: {dsn: $DSN, table: copies}",
		"lookup":   "files: in, lookup: {by: line, from: {" + query + "}}, postgres: {dsn: $DSN, table: copies}",
		"words":    "postgres: {id: words, dsn: $DSN, query: SELECT * FROM words}, postgres: {dsn: $DSN, table: copies}",
	} {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			db := sqltest.Postgres.New(t)
			db.Exec("CREATE TABLE words (line text)", "INSERT INTO words VALUES ('a'), ('b')")
			proxy, dsn := db.Proxied()
			j := newJob(t, "batch: 50ms\nsteps: ["+steps+"]", "DSN="+dsn)
			j.write("in/1", "a\nb\n")
			proxy.Down()
			for _, mode := range []spi.Mode{spi.Once, spi.Drain} {
				err := j.runImpatiently(mode, dsn)
				if datadir.ExitCode(status.Status{}, err) != 1 {
					t.Fatalf("the run ends with %v", err)
				}
				wantText(t, err.Error(), "with no progress", step+" is down")
			}
			proxy.Up()
			j.drain().exits(0)
			db.Want("SELECT line FROM copies", "a", "b")
		})
	}
}
