// Package hive is the hive receiver. Only its step's option struct is promised to other modules.
package hive

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/internal/clients/hive"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/internal/query"
	"github.com/weir/weir/record"
)

func init() {
	spi.Register[Hive]("hive", "Reads the result of a query once, from HiveServer2 or Spark's Thrift server.")
}

// Hive is the hive receiver.
type Hive struct {
	hive.Options
	Query string `weir:"query,required" doc:"The statement whose rows are read."`
}

// PlanReceiver implements [spi.Receiver].
func (h *Hive) PlanReceiver(p *spi.Planner) (spi.ReceiverPlan, error) {
	server, err := h.Plan()
	if err != nil {
		return spi.ReceiverPlan{}, err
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
	if zone, err := session.Zone(ctx); zone != nil || err != nil {
		return zone, err
	}
	return time.UTC, session.Exec(ctx, "SET spark.sql.session.timeZone=UTC")
}

func read(ctx context.Context, session *hive.Session, statement string, zone *time.Location, result *query.Result) error {
	var types []string
	parser := textParser{zone: zone, named: map[string]*time.Location{}}
	return session.Query(ctx, statement, func(columns []hive.Column) error {
		var names []string
		for _, column := range columns {
			names, types = append(names, column.Name), append(types, column.Type)
			result.Declare(column.Name, column.Type)
		}
		return result.Columns(names)
	}, func(row []record.Value) error {
		for i, v := range row {
			if text, ok := v.AsText(); ok {
				row[i] = parser.parse(text, types[i])
			}
		}
		return result.Add(row)
	})
}

// textParser reads the values that the protocol carries as text.
type textParser struct {
	// zone is that of a TIMESTAMP, and named has those that values have named.
	zone  *time.Location
	named map[string]*time.Location
}

func (p textParser) parse(text, typeName string) record.Value {
	if text == filesystem.NullPartition {
		return record.Null() // Hive gives the name of the partition where its key is text
	}
	if typeName == hive.ZonedTimestamp {
		space := strings.LastIndexByte(text, ' ')
		name := text[space+1:]
		if _, known := p.named[name]; !known {
			p.named[name] = hive.ParseZone(name)
		}
		if zone := p.named[name]; zone != nil && space > 0 {
			if v := query.Clock.Parse(text[:space], zone); v.Kind() == record.KindTime {
				return v
			}
		}
	}
	return typeOf(typeName).Parse(text, p.zone)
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
