// Package sql has the sinks for MySQL, MariaDB and PostgreSQL. Only the steps' option structs are promised to other
// modules.
//
// A delivery is one transaction, which also moves a marker, so that one that comes again is known and skipped. What
// differs between servers is behind [session].
package sql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/clients/sqldb"
	"github.com/weir/weir/internal/tables"
	"github.com/weir/weir/plugin/spi"
)

func init() {
	spi.Register[MySQL]("mysql", "Keeps one row for each identity in a MySQL or MariaDB table.")
	spi.Register[Postgres]("postgres", "Keeps one row for each identity in a PostgreSQL table.")
}

// Options are those of both sinks.
type Options struct {
	sqldb.Access
	Table  string   `weir:"table" doc:"The table, as name or schema.name, which is created if it is missing; the job's name by default."`
	Key    []string `weir:"key" doc:"The fields that name a row of the table, in place of the row's identity."`
	Before []string `weir:"before,whole" doc:"Statements to run once for the job, before it reads anything."`
	After  []string `weir:"after,whole" doc:"Statements to run at the end of a finite run, when every row is written."`

	AcceptCollation bool `weir:"accept_collation" doc:"Takes a table whose unique key ignores case or accents; a key that passes for one which is there is a dead letter."`
	MayEmpty        bool `weir:"may_empty" doc:"Says that others may empty the table, as they would a queue, so that this is no loss."`
}

// MySQL is the mysql sink.
type MySQL struct{ Options }

// Postgres is the postgres sink.
type Postgres struct{ Options }

// PlanSink implements [spi.Sink].
func (s *MySQL) PlanSink(p *spi.Planner) (spi.SinkPlan, error) { return s.plan(p, mysqlDialect) }

// PlanSink implements [spi.Sink].
func (s *Postgres) PlanSink(p *spi.Planner) (spi.SinkPlan, error) {
	return s.plan(p, postgresDialect)
}

// sink is the checked options.
type sink struct {
	*dialect
	database *sqldb.Database
	table    tableName
	layout   tables.Layout
	job      string
	zone     *time.Location
	once     bool
	input    spi.Stream

	acceptCollation, mayEmpty bool
}

func (o Options) plan(p *spi.Planner, d *dialect) (spi.SinkPlan, error) {
	database, accessErr := d.system.Plan(o.Access)
	s := &sink{
		dialect: d, database: database, table: tableName{name: p.Job}, layout: tables.Plan(p, o.Key, nil),
		job: p.Job, zone: p.Zone, once: p.Once, input: p.Input,
		acceptCollation: o.AcceptCollation, mayEmpty: o.MayEmpty,
	}
	if schema, name, qualified := strings.Cut(o.Table, "."); qualified {
		s.table = tableName{schema, name}
	} else if o.Table != "" {
		s.table.name = o.Table
	}
	if err := errors.Join(accessErr, s.checkNames(), checkStatements("before", o.Before), checkStatements("after", o.After)); err != nil {
		return spi.SinkPlan{}, err
	}
	database.Writes = true
	plan := spi.SinkPlan{
		Destination: database.Name + " " + s.table.String(), Promise: spi.ExactlyOnce, Table: true, Reach: database.Reach,
		Required: o.Key, Key: s.layout.Names(), Through: s.layout.Through, Open: s.open, Verify: s.verify,
	}
	if len(o.Before) > 0 {
		plan.Before = func(ctx context.Context, _ *spi.SinkEnv) error { return s.run(ctx, "before", o.Before) }
	}
	plan.After = func(ctx context.Context, env *spi.SinkEnv) error {
		if err := s.finish(ctx, env); err != nil {
			return database.Judge(err)
		}
		after := func() error { return s.run(ctx, "after", o.After) }
		if len(o.After) == 0 || s.once || env.Durable == 0 {
			return after()
		}
		return s.newWriter(env).aroundOwnStatements(ctx, after)
	}
	return plan, nil
}

func (s *sink) checkNames() error {
	var problems []error
	if !s.canName(s.table.name) || !s.canName(cmp.Or(s.table.schema, "default")) {
		problems = append(problems, spi.BadOption("table", "%q cannot name a table, where %s", s.table, s.nameRule))
	}
	if s.table.name == markersTable || s.table.name == rowsTable {
		problems = append(problems, spi.BadOption("table", "%s is weir's own; choose another name", s.table))
	}
	if lost := s.layout.Lost; len(lost) > 0 {
		problems = append(problems, fmt.Errorf("rows are told apart by %s, which an earlier step took out; keep that, "+
			"or name in `key` the fields by which one row replaces another", strings.Join(lost, " and ")))
	}
	if s.layout.Naming == tables.ByID && slices.Contains(s.input.Fields, idColumn) {
		problems = append(problems, fmt.Errorf("the field %s is in the way of the column for the rows' identity; rename it, or give a `key`", idColumn))
	}
	for i, field := range s.layout.Key {
		if slices.Contains(s.layout.Key[:i], field) {
			problems = append(problems, spi.BadOption("key", "it names %q twice", field))
		}
	}
	return errors.Join(problems...)
}

func checkStatements(option string, statements []string) error {
	if i := slices.IndexFunc(statements, func(s string) bool { return strings.TrimSpace(s) == "" }); i >= 0 {
		return spi.BadOption(option, "statement %d is empty", i+1)
	}
	return nil
}

// run runs the user's statements on a connection of their own, with the server's settings and for as long as they take.
func (s *sink) run(ctx context.Context, option string, statements []string) error {
	if len(statements) == 0 {
		return nil
	}
	conn, err := s.database.Connect(ctx)
	if err != nil {
		return s.database.Judge(err)
	}
	defer conn.Close()
	for i, statement := range statements {
		if err := conn.Exec(ctx, statement); err != nil {
			if err = fmt.Errorf("%s: statement %d: %w", option, i+1, err); sqldb.FaultOf(err) != sqldb.Passing {
				return spi.Fatal(err)
			}
			return err
		}
	}
	return nil
}
