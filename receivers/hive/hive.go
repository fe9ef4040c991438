// Package hive is the hive receiver. Only its step's option struct is promised to other modules.
package hive

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/weir/weir/internal/clients/hive"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/receivers/query"
	"github.com/weir/weir/record"
)

func init() {
	plugin.Register[Hive]("hive", "Reads the result of a query once, from HiveServer2 or Spark's Thrift server.")
}

// Hive is the hive receiver.
type Hive struct {
	hive.Options
	Query string `weir:"query,required" doc:"The statement whose rows are read."`
}

// PlanReceiver implements [plugin.Receiver].
func (h *Hive) PlanReceiver(p *plugin.Planner) (plugin.ReceiverPlan, error) {
	server, err := h.Plan()
	if err != nil {
		return plugin.ReceiverPlan{}, err
	}
	return query.Source{Server: server.String(), Query: h.Query, Reach: server.Reach(), Run: func(ctx context.Context, result *query.Result) error {
		session, err := server.Connect(ctx)
		if err != nil {
			return err
		}
		defer session.Close()
		zone := cmp.Or(p.Zone, time.UTC)
		if session.Spark {
			zone, err = prepareSpark(ctx, session)
		}
		if err == nil {
			err = read(ctx, session, h.Query, zone, result)
		}
		if err != nil {
			return fmt.Errorf("the query on %s: %w", server, err)
		}
		return nil
	}}.Plan()
}

// prepareSpark keeps the server from gathering the whole result in its memory, and returns the zone of its timestamps.
func prepareSpark(ctx context.Context, session *hive.Session) (*time.Location, error) {
	if err := session.Exec(ctx, "SET spark.sql.thriftServer.incrementalCollect=true"); err != nil {
		return nil, err
	}
	rows, err := session.Texts(ctx, "SET spark.sql.session.timeZone")
	if err != nil {
		return nil, err
	}
	if len(rows) == 1 && len(rows[0]) == 2 {
		if zone, err := time.LoadLocation(rows[0][1]); err == nil {
			return zone, nil
		}
		for _, layout := range []string{"Z07:00", "GMT-07:00", "UTC-07:00"} {
			if t, err := time.ParseInLocation(layout, rows[0][1], time.UTC); err == nil {
				return t.Location(), nil
			}
		}
	}
	return time.UTC, session.Exec(ctx, "SET spark.sql.session.timeZone=UTC")
}

func read(ctx context.Context, session *hive.Session, statement string, zone *time.Location, result *query.Result) error {
	var types []query.Type
	return session.Query(ctx, statement, func(columns []hive.Column) error {
		var names []string
		for _, column := range columns {
			names, types = append(names, column.Name), append(types, typeOf(column.Type))
			result.Declare(column.Name, column.Type)
		}
		return result.Columns(names)
	}, func(row []record.Value) error {
		for i, v := range row {
			if text, ok := v.AsText(); ok {
				row[i] = types[i].Parse(text, zone)
			}
		}
		return result.Add(row)
	})
}

func typeOf(name string) query.Type {
	switch name {
	case "DECIMAL":
		return query.Number
	case "TIMESTAMP":
		return query.Clock
	case "ARRAY", "MAP", "STRUCT":
		return query.JSON
	}
	return query.Text
}
