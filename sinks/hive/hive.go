// Package hive is the hive sink. It writes Parquet files into a table's folder, and tells the server of them. Only its
// step's option struct is promised to other modules.
package hive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/internal/clients/hive"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/plugin/spi"
)

func init() {
	spi.Register[Hive]("hive", "Adds every row exactly once to a Hive or Spark table, as Parquet files.")
}

// Hive is the hive sink.
type Hive struct {
	hive.Options
	Table       string         `weir:"table,required" doc:"The table, or database.table, which is created if it is missing."`
	PartitionBy []string       `weir:"partition_by" doc:"The fields by which a new table is partitioned; an existing one keeps its own."`
	Roll        *time.Duration `weir:"roll" default:"1m" doc:"How long a file takes rows before it is finished and shown; 0s finishes one for each batch."`
	Before      []string       `weir:"before,whole" doc:"Statements to run once, before the job reads anything."`
	After       []string       `weir:"after,whole" doc:"Statements to run at the end of a finite run, when all rows are in the table."`
	// AWS is for a table whose location is in S3.
	clients.AWS
}

// target is a checked sink.
type target struct {
	*Hive
	server *hive.Server
	// name is for people, and quoted for statements.
	name, quoted string
	input        spi.Stream
	zone         *time.Location
	batch        time.Duration
	// added names the columns that weir's own table has beside the fields of the rows.
	added   []string
	needsID bool
}

func (t *target) destination() string { return t.server.String() + "/" + t.Table }

// HasColumns implements [spi.EncodingSink].
func (*Hive) HasColumns(*spi.Registry) bool { return true }

// PlanSink implements [spi.Sink].
func (h *Hive) PlanSink(p *spi.Planner) (spi.SinkPlan, error) {
	server, err := h.Plan()
	problems := []error{err, h.Check()}
	names := strings.Split(h.Table, ".")
	for _, name := range names {
		if hive.CheckName(name) != nil || len(names) > 2 {
			problems = append(problems, spi.BadOption("table", "%q names no table; write name or database.name", h.Table))
			break
		}
	}
	for i, name := range h.PartitionBy {
		if err := hive.CheckName(name); err != nil {
			problems = append(problems, &spi.OptionError{Option: "partition_by", Err: err})
		} else if slices.ContainsFunc(h.PartitionBy[:i], func(other string) bool { return holds(safeName(other), name) }) {
			problems = append(problems, spi.BadOption("partition_by", "%q comes twice", name))
		}
	}
	if err := errors.Join(problems...); err != nil {
		return spi.SinkPlan{}, err
	}
	if len(names) == 1 {
		names = []string{server.Database, h.Table}
	}
	t := &target{
		Hive: h, server: server, name: strings.Join(names, "."), quoted: hive.Name(names[0]) + "." + hive.Name(names[1]),
		input: p.Input, zone: cmp.Or(p.Zone, time.UTC), batch: p.Batch, added: addedColumns(p), needsID: needsID(p),
	}
	plan := spi.SinkPlan{
		Destination: t.destination(), Promise: spi.ExactlyOnce,
		Reach: min(server.Reach(), h.Reach()), Required: h.PartitionBy, After: t.after, Open: t.open, Verify: t.verify,
	}
	if len(h.Before) > 0 {
		plan.Before = func(ctx context.Context, _ *spi.SinkEnv) error { return t.run(ctx, "before", h.Before) }
	}
	return plan, nil
}

// after also creates the table of an empty result, if the plan knows its fields.
func (t *target) after(ctx context.Context, env *spi.SinkEnv) error {
	if env.Durable == 0 && t.input.Fields != nil {
		err := t.inSession(ctx, func(session *hive.Session) error {
			if found, err := describe(ctx, session, t.quoted); found != nil || err != nil {
				return err
			}
			return t.create(ctx, session, nil)
		})
		if err != nil {
			return err
		}
	}
	return t.run(ctx, "after", t.After)
}

// run runs the user's statements.
func (t *target) run(ctx context.Context, option string, statements []string) error {
	if len(statements) == 0 {
		return nil
	}
	return t.inSession(ctx, func(session *hive.Session) error {
		for i, statement := range statements {
			if err := session.Exec(ctx, statement); err != nil {
				return fmt.Errorf("statement %d of `%s`: %w", i+1, option, err)
			}
		}
		return nil
	})
}

func (t *target) inSession(ctx context.Context, work func(*hive.Session) error) error {
	session, err := t.server.Connect(ctx)
	if err != nil {
		return err
	}
	defer session.Close()
	return work(session)
}

// unfit returns the error for a table that the job cannot write to.
func (t *target) unfit(format string, args ...any) error {
	return spi.Fatal(fmt.Errorf("the table %s %s", t.name, fmt.Sprintf(format, args...)))
}

// check holds a table against the job.
func (t *target) check(session *hive.Session, table *table) error {
	if problem := table.storageProblem(); problem != "" {
		return t.unfit("%s. Write to a table that is STORED AS PARQUET, or to a missing one, and fill this one from it in `after`: INSERT INTO %s SELECT ...", problem, t.name)
	}
	keys := namesOf(table.keys())
	if len(t.PartitionBy) > 0 && !slices.EqualFunc(keys, t.PartitionBy, holds) {
		return t.unfit("is partitioned by [%s], not by [%s]; leave out `partition_by`, or write to another table", strings.Join(keys, ", "), strings.Join(t.PartitionBy, ", "))
	}
	if len(table.stored()) == 0 {
		return t.unfit("has no column of a type that weir writes")
	}
	for _, key := range table.keys() {
		if err := hive.CheckName(key.Name); err != nil || !canPartition(key) {
			return t.unfit("is partitioned by %q, a %s; weir writes partitions of text, whole numbers, decimals, booleans and dates", key.Name, key.Spelling)
		}
		if key.Kind == schema.Bool && !session.Spark && session.Major < 3 {
			return t.unfit("is partitioned by the boolean %s, and Hive 2 reads false there as true; use a STRING", key.Name)
		}
		isKey := func(field string) bool { return holds(key.Name, field) }
		if t.input.Fields != nil && !slices.ContainsFunc(t.input.Fields, isKey) {
			return t.unfit("is partitioned by %s, which the rows lack; add it with `set`", key.Name)
		}
	}
	if at := table.place(schema.Deleted); t.input.Removes &&
		(at < 0 && !table.isOwn() || at >= 0 && table.columns[at].Kind != schema.Bool) {
		return t.unfit("needs a column `%s` BOOLEAN, since this job can remove rows; add it, or run with --once", schema.Deleted)
	}
	for _, field := range t.input.Fields {
		at := table.place(field)
		if at < 0 && !table.isOwn() {
			return t.noColumns(session, table, table.lacking(t.input.Fields))
		}
		if at >= 0 && table.columns[at].Kind == schema.Unknown {
			return t.unfit("has %s as a %s, which weir cannot write; leave the field out with `select`", field, table.columns[at].Spelling)
		}
	}
	return nil
}
