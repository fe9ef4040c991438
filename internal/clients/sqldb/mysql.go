package sqldb

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// MySQL is MySQL and MariaDB.
var MySQL = &System{
	schemes: []string{"mysql", "mariadb"}, port: "3306", tlsParameter: "tls",
	check: checkMySQL, connect: connectMySQL,
}

// keptStatements bounds the prepared statements of a connection, which count against a limit of the whole server.
const keptStatements = 16

func checkMySQL(address *url.URL) error {
	if strings.Trim(address.Path, "/") == "" {
		return spi.BadOption("dsn", "it names no database; end it with one, as in mysql://user@host:3306/shop")
	}
	for name, values := range address.Query() {
		switch {
		case name == "tls" && !slices.Contains([]string{"true", "false", "preferred", skipVerify}, values[0]):
			return spi.BadOption("dsn", "tls must be true, skip-verify, preferred or false")
		case name != "tls" && name != "socket" && (name != "charset" || !strings.HasPrefix(values[0], "utf8")):
			return spi.BadOption("dsn", "the only parameters that it takes after ? are tls and socket")
		}
	}
	return nil
}

func connectMySQL(ctx context.Context, d *Database, _ string) (Conn, string, error) {
	config, options := mysql.NewConfig(), d.address.Query()
	config.User, config.DBName = d.address.User.Username(), strings.Trim(d.address.Path, "/")
	config.Passwd, _ = d.address.User.Password()
	config.Net, config.Addr, config.TLSConfig = "tcp", d.system.hostPort(d.address), "preferred"
	if options.Has("socket") {
		config.Net, config.Addr, config.TLSConfig = "unix", options.Get("socket"), "false"
	}
	if options.Has("tls") {
		config.TLSConfig = options.Get("tls")
	}
	if d.certificates.Given() {
		secure, err := d.certificates.Config()
		if err != nil {
			return nil, "", err
		}
		secure.InsecureSkipVerify = config.TLSConfig == skipVerify
		config.TLS, config.TLSConfig = secure, ""
	}
	config.Logger, config.MaxAllowedPacket, config.MultiStatements = &mysql.NopLogger{}, 0, true
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, "", spi.Fatal(fmt.Errorf("dsn: %w", err))
	}
	opened, err := connector.Connect(ctx)
	if err != nil {
		return nil, "", fmt.Errorf("cannot connect to %s: %w", d.Name, err)
	}
	c := &mysqlConn{conn: opened.(mysqlDriver), prepared: map[string]mysqlStatement{}}
	// A server may be set to ignore the character set of the handshake.
	if err := c.Exec(ctx, "SET NAMES utf8mb4, autocommit = 1"); err != nil {
		return nil, "", errors.Join(err, c.Close())
	}
	return c, config.Addr, nil
}

// The driver is used without database/sql, whose pool would lose what a session has set, and which copies every value.
type mysqlDriver interface {
	io.Closer
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
}

type mysqlStatement interface {
	io.Closer
	driver.StmtExecContext
	driver.StmtQueryContext
}

type mysqlConn struct {
	conn     mysqlDriver
	prepared map[string]mysqlStatement
	values   []driver.NamedValue
}

func (c *mysqlConn) Close() error { return c.conn.Close() }

// bind prepares a statement, and puts its values in c.values.
func (c *mysqlConn) bind(ctx context.Context, text string, values []Cell) (mysqlStatement, error) {
	c.values = c.values[:0]
	for i, cell := range values {
		if c.values = append(c.values, driver.NamedValue{Ordinal: i + 1}); !cell.Null {
			c.values[i].Value = cell.Text
		}
	}
	if statement, known := c.prepared[text]; known {
		return statement, nil
	}
	for old, statement := range c.prepared {
		if len(c.prepared) < keptStatements {
			break
		}
		_ = statement.Close() // a broken connection shows next
		delete(c.prepared, old)
	}
	statement, err := c.conn.PrepareContext(ctx, text)
	if err != nil {
		return nil, err
	}
	c.prepared[text] = statement.(mysqlStatement)
	return c.prepared[text], nil
}

func (c *mysqlConn) Exec(ctx context.Context, text string, values ...Cell) error {
	if len(values) == 0 {
		_, err := c.conn.ExecContext(ctx, text, nil)
		return err
	}
	statement, err := c.bind(ctx, text, values)
	if err == nil {
		_, err = statement.ExecContext(ctx, c.values)
	}
	return err
}

// Query always prepares, because only then do floats come with all their digits.
func (c *mysqlConn) Query(ctx context.Context, text string, values []Cell, rows Rows) error {
	statement, err := c.bind(ctx, text, values)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	result, err := statement.QueryContext(ctx, c.values)
	if err != nil {
		return err
	}
	if err = readMySQL(result, rows); err != nil {
		cancel() // or closing would read the rest
		_ = result.Close()
		return err
	}
	return result.Close()
}

func readMySQL(result driver.Rows, rows Rows) error {
	var columns []Column
	for i, name := range result.Columns() {
		columns = append(columns, Column{name, result.(driver.RowsColumnTypeDatabaseTypeName).ColumnTypeDatabaseTypeName(i)})
	}
	if rows.Columns != nil {
		if err := rows.Columns(columns); err != nil {
			return err
		}
	}
	values, cells := make([]driver.Value, len(columns)), make([]Cell, len(columns))
	var digits []byte
	for {
		if err := result.Next(values); err == io.EOF { //nolint:errorlint // a wrapped EOF is a broken connection
			return nil
		} else if err != nil {
			return err
		}
		digits = digits[:0]
		for i, value := range values {
			start := len(digits)
			switch v := value.(type) {
			case []byte:
				cells[i] = Cell{Text: record.View(v)}
				continue
			case nil:
			case int64:
				digits = strconv.AppendInt(digits, v, 10)
			case float32:
				digits = strconv.AppendFloat(digits, float64(v), 'f', -1, 32)
			case float64:
				digits = record.Float(v).AppendText(digits, nil)
			default:
				digits = fmt.Append(digits, v)
			}
			cells[i] = Cell{Text: record.View(digits[start:]), Null: value == nil}
		}
		if err := rows.Row(cells); err != nil {
			return err
		}
	}
}

// SetMySQLZone makes a session spell TIMESTAMP values at a fixed offset, which it returns. That is the present offset
// of zone where the server allows. A zone's name would need tables that many servers lack, and has repeated hours.
func SetMySQLZone(ctx context.Context, conn Conn, zone *time.Location) (*time.Location, error) {
	now := time.Now().In(zone)
	if _, offset := now.Zone(); offset <= 13*60*60 {
		return time.FixedZone("", offset), conn.Exec(ctx, "SET time_zone = '"+now.Format("-07:00")+"'")
	}
	return time.UTC, conn.Exec(ctx, "SET time_zone = '+00:00'")
}

func hasMySQLNumber(err error, number uint16) bool {
	var answer *mysql.MySQLError
	return errors.As(err, &answer) && answer.Number == number
}

func mysqlFault(err error) Fault {
	var answer *mysql.MySQLError
	if errors.Is(err, mysql.ErrNoTLS) || errors.Is(err, mysql.ErrCleartextPassword) || errors.Is(err, mysql.ErrUnknownPlugin) {
		return Rejected
	} else if !errors.As(err, &answer) {
		return Passing
	}
	// These have an SQLSTATE that says nothing, or the wrong thing.
	switch answer.Number {
	case 1203, 1226, 1461: // too many connections or statements
		return Passing
	case 1265, 1267, 1270, 1271, 1300, 1366, 1411, 1977, 3854, 3988: // cut short, or not of the character set
		return Unfit
	case 1118, 1364, 1369, 1526, 1644, 3819: // too large, no default, a view's check, no partition, a signal, a check
		return Violation
	case 1096, 1111, 1130, 1193, 1288, 1295, 1356, 1471, 1792, 1820, 1862, 3118, 4151: // a bad statement or account
		return Rejected
	}
	return faultOfState(string(answer.SQLState[:]))
}
