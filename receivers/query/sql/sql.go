// Package sql has the receivers that read the result of a query from MySQL, MariaDB or PostgreSQL. Only the steps'
// option structs are promised to other modules.
package sql

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir/internal/clients/sqldb"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/internal/query"
	"github.com/weir/weir/record"
)

func init() {
	spi.Register[MySQL]("mysql", "Reads the result of a query from MySQL or MariaDB, once.")
	spi.Register[Postgres]("postgres", "Reads the result of a query from PostgreSQL, once.")
}

// Options are those of both receivers.
type Options struct {
	sqldb.Access
	Query string `weir:"query,required" doc:"The statement whose rows are read, in a read-only transaction."`
}

// MySQL is the mysql receiver.
type MySQL struct{ Options }

// Postgres is the postgres receiver.
type Postgres struct{ Options }

// parser makes a value of a cell's text.
type parser func(text string) record.Value

// start begins a read-only transaction, and returns what chooses the parser for a type.
type start func(ctx context.Context, conn sqldb.Conn, zone *time.Location) (func(typeName string) parser, error)

// PlanReceiver implements [spi.Receiver].
func (r *MySQL) PlanReceiver(p *spi.Planner) (spi.ReceiverPlan, error) {
	return r.plan(sqldb.MySQL, startMySQL, p.Zone)
}

// PlanReceiver implements [spi.Receiver].
func (r *Postgres) PlanReceiver(p *spi.Planner) (spi.ReceiverPlan, error) {
	return r.plan(sqldb.Postgres, startPostgres, p.Zone)
}

func (o Options) plan(system *sqldb.System, begin start, zone *time.Location) (spi.ReceiverPlan, error) {
	database, err := system.Plan(o.Access)
	if err != nil {
		return spi.ReceiverPlan{}, err
	}
	return query.Source{
		Server: database.Name, Query: o.Query, Reach: database.Reach,
		Run: func(ctx context.Context, result *query.Result) error {
			conn, err := database.Connect(ctx)
			if err != nil {
				return database.Judge(err)
			}
			defer conn.Close()
			parserOf, err := begin(ctx, conn, zone)
			if err == nil {
				err = conn.Query(ctx, o.Query, nil, rowsInto(result, parserOf))
			}
			if sqldb.IsReadOnly(err) {
				return spi.Fatal(fmt.Errorf("query: it must only read, because it runs again after a broken connection: %w", err))
			}
			return database.Judge(err)
		},
	}.Plan()
}

func rowsInto(result *query.Result, parserOf func(typeName string) parser) sqldb.Rows {
	var parsers []parser
	var row []record.Value
	return sqldb.Rows{
		Columns: func(columns []sqldb.Column) error {
			var names []string
			for _, column := range columns {
				names, parsers = append(names, column.Name), append(parsers, parserOf(column.Type))
				result.Declare(column.Name, column.Type)
			}
			row = make([]record.Value, len(columns))
			return result.Columns(names)
		},
		Row: func(cells []sqldb.Cell) error {
			for i, cell := range cells {
				if row[i] = record.Null(); !cell.Null {
					row[i] = parsers[i](cell.Text)
				}
			}
			return result.Add(row)
		},
	}
}

func parseAs(kind query.Type, zone *time.Location) parser {
	return func(text string) record.Value { return kind.Parse(text, zone) }
}

func startMySQL(ctx context.Context, conn sqldb.Conn, zone *time.Location) (func(string) parser, error) {
	sessionZone, err := sqldb.SetMySQLZone(ctx, conn, zone)
	return func(typeName string) parser {
		switch strings.TrimPrefix(typeName, "UNSIGNED ") {
		case "TINYINT", "SMALLINT", "MEDIUMINT", "INT", "BIGINT", "DECIMAL", "FLOAT", "DOUBLE", "YEAR":
			return parseAs(query.Number, zone)
		case "BIT":
			return parseBits
		case "DATETIME":
			return parseAs(query.Clock, zone)
		case "TIMESTAMP":
			return parseAs(query.Clock, sessionZone)
		case "JSON":
			return parseAs(query.JSON, zone)
		}
		return parseAs(query.Text, zone)
	}, errors.Join(err, conn.Exec(ctx, "START TRANSACTION READ ONLY"))
}

func parseBits(bytes string) record.Value {
	var n uint64
	for _, b := range []byte(bytes) {
		n = n<<8 | uint64(b)
	}
	return query.Number.Parse(fmt.Sprint(n), nil)
}

func startPostgres(ctx context.Context, conn sqldb.Conn, zone *time.Location) (func(string) parser, error) {
	err := conn.Exec(ctx, "BEGIN READ ONLY; SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex")
	if err == nil {
		// now() and current_date then mean what they do in the job. A zone that the server does not know becomes UTC.
		err = conn.Exec(ctx, "SELECT set_config('TimeZone', coalesce((SELECT name FROM pg_timezone_names WHERE name = $1 AND $1 <> 'UTC'), 'UTC'), true)",
			sqldb.Cell{Text: zone.String()})
	}
	return func(typeName string) parser {
		switch typeName {
		case "INT2", "INT4", "INT8", "OID", "NUMERIC", "FLOAT4", "FLOAT8":
			return parseAs(query.Number, zone)
		case "BOOL":
			return parseAs(query.Bool, zone)
		case "TIMESTAMP":
			return parseAs(query.Clock, zone)
		case "TIMESTAMPTZ":
			return parseAs(query.Instant, zone)
		case "JSON", "JSONB":
			return parseAs(query.JSON, zone)
		case "BYTEA":
			return parseHex
		}
		return parseAs(query.Text, zone)
	}, err
}

func parseHex(text string) record.Value {
	bytes, err := hex.DecodeString(strings.TrimPrefix(text, `\x`))
	if err != nil {
		return query.Text.Parse(text, nil)
	}
	return query.Text.Parse(record.View(bytes), nil)
}
