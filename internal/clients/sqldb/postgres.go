package sqldb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// Postgres is PostgreSQL.
var Postgres = &System{
	schemes: []string{"postgres", "postgresql"}, port: "5432", tlsParameter: "sslmode",
	check: func(*url.URL) error { return nil }, connect: connectPostgres,
}

var errOtherHost = errors.New("it is not the host in question")

func connectPostgres(ctx context.Context, d *Database, only string) (Conn, string, error) {
	config, err := postgresConfig(d)
	if err != nil {
		return nil, "", err
	}
	// Each of several hosts gets its share of the time, or one that is silent would keep the rest from being tried.
	hosts := 1 + strings.Count(cmp.Or(d.address.Query().Get("host"), d.address.Host), ",")
	if deadline, bounded := ctx.Deadline(); bounded && config.ConnectTimeout == 0 && only == "" {
		config.ConnectTimeout = time.Until(deadline) / time.Duration(hosts)
	}
	dial := config.DialFunc
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		if only != "" && address != only {
			return nil, errOtherHost
		}
		return dial(ctx, network, address)
	}
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return nil, "", fmt.Errorf("cannot connect to %s: %w", d.Name, oneLine{err})
	}
	return &postgresConn{conn: conn}, conn.Conn().RemoteAddr().String(), nil
}

func postgresConfig(d *Database) (*pgconn.Config, error) {
	address, options := *d.address, d.address.Query()
	verifies := setPostgresTLS(options, d.certificates)
	if d.Writes {
		options.Set("target_session_attrs", "read-write")
	}
	address.RawQuery = strings.ReplaceAll(options.Encode(), "+", "%20")
	config, err := pgconn.ParseConfig(address.String())
	if err != nil {
		// The error's own text quotes the dsn.
		if cause := errors.Unwrap(err); cause != nil && !errors.As(cause, new(*url.Error)) {
			return nil, spi.Fatal(fmt.Errorf("dsn: %w", cause))
		}
		return nil, spi.Fatal(errors.New("dsn: one of its parameters is not valid"))
	}
	settlePostgresTLS(config, verifies)
	config.RuntimeParams["client_encoding"] = "UTF8"
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "weir"
	}
	return config, nil
}

// oneLine spells the library's list of failed tries, which has a line for each and so would lose its causes in a table.
type oneLine struct{ error }

func (e oneLine) Unwrap() error { return e.error }

func (e oneLine) Error() string {
	heading, tries, listed := strings.Cut(e.error.Error(), "\n\t")
	if !listed {
		return heading
	}
	return heading + " " + strings.Join(slices.Compact(strings.Split(tries, "\n\t")), "; ")
}

// postgresConn names no statements, so the planner sees each one's values, and a pooler may stand in between.
type postgresConn struct {
	conn  *pgconn.PgConn
	bytes []byte
}

func (c *postgresConn) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	return c.conn.Close(ctx)
}

func (c *postgresConn) start(ctx context.Context, statement string, values []Cell) *pgconn.ResultReader {
	bound := make([][]byte, len(values))
	c.bytes = append(c.bytes[:0], 0) // so that empty text is not nil, which is null
	for i, cell := range values {
		start := len(c.bytes)
		if c.bytes = append(c.bytes, cell.Text...); !cell.Null {
			bound[i] = c.bytes[start:]
		}
	}
	return c.conn.ExecParams(ctx, statement, bound, nil, nil, nil)
}

func (c *postgresConn) Exec(ctx context.Context, statement string, values ...Cell) error {
	if len(values) == 0 {
		return c.conn.Exec(ctx, statement).Close()
	}
	_, err := c.start(ctx, statement, values).Close()
	return err
}

func (c *postgresConn) Query(ctx context.Context, statement string, values []Cell, rows Rows) (err error) {
	result := c.start(ctx, statement, values)
	columns := postgresColumns(result.FieldDescriptions())
	if len(columns) == 0 {
		if _, err := result.Close(); err != nil {
			return err
		}
	}
	if rows.Columns != nil {
		err = rows.Columns(columns)
	}
	cells := make([]Cell, len(columns))
	for err == nil && len(columns) > 0 && result.NextRow() {
		for i, value := range result.Values() {
			cells[i] = Cell{Text: record.View(value), Null: value == nil}
		}
		err = rows.Row(cells)
	}
	if err != nil {
		_ = c.conn.Conn().Close() // or closing the result would read the rest
		_, _ = result.Close()
		return err
	}
	_, err = result.Close()
	return err
}

func postgresColumns(fields []pgconn.FieldDescription) []Column {
	types, columns := pgtype.NewMap(), make([]Column, len(fields))
	for i, field := range fields {
		columns[i].Name = field.Name
		if known, ok := types.TypeForOID(field.DataTypeOID); ok {
			columns[i].Type = strings.ToUpper(known.Name)
		}
	}
	return columns
}

func postgresFault(err error) Fault {
	var answer *pgconn.PgError
	switch {
	case !errors.As(err, &answer):
		return Passing
	case answer.Code == "2200H" || strings.HasPrefix(answer.Routine, "GetNew"):
		// A sequence or the server has run out of ids. The code blames the row, but every row would fail.
		return Passing
	case strings.HasPrefix(answer.Code, "54"): // past a limit, such as the size of an index entry
		return Unfit
	case strings.HasPrefix(answer.Code, "P0"): // raised by a trigger
		return Violation
	case answer.Code == "25001": // not possible in a transaction
		return Rejected
	}
	return faultOfState(answer.Code)
}

// IsReadOnly reports whether a statement failed because it would have written in a read-only transaction.
func IsReadOnly(err error) bool { return hasPostgresCode(err, "25006") }

// IsDuplicateTable reports whether PostgreSQL could not create a table because it is there.
func IsDuplicateTable(err error) bool { return hasPostgresCode(err, "42P07") }

func hasPostgresCode(err error, code string) bool {
	var answer *pgconn.PgError
	return errors.As(err, &answer) && answer.Code == code
}
