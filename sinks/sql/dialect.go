package sql

import (
	"context"
	"strings"
	"time"

	"github.com/weir/weir/internal/clients/sqldb"
)

// statementTimeout allows for a scan of a large table that has no index.
const statementTimeout = 5 * time.Minute

// dialect is what can be said of a family of servers without one.
type dialect struct {
	system    *sqldb.System
	quoteMark string
	// canName reports whether a table or column can have this name, and nameRule says why not.
	canName  func(name string) bool
	nameRule string
	// fold spells alike the names that the server takes for one column.
	fold func(name string) string
	// parameter is the placeholder of the n'th bound value, from 1.
	parameter func(n int) string
	// types has the type that we create for each kind of column.
	types map[kind]string
	// decimal is the type of exact numbers with at most so many places.
	decimal func(places int) string
	start   func(ctx context.Context, conn timedConn, zone *time.Location) (session, error)
}

// session is the part of a writer that differs between servers.
type session interface {
	begin(ctx context.Context) error
	// describe returns nil for a table that is missing.
	describe(ctx context.Context, name tableName) (*table, error)
	// create creates a table if it is missing, with [ownComment]. Unless key is empty, it also has a primary key of that
	// name, which holds ASCII or UTF-8 of up to longestName bytes and is ordered by them. The columns get the comment,
	// which must need no escapes, and those that are keys an index each.
	create(ctx context.Context, name tableName, columns []newColumn, comment, key string) error
	// alter adds columns likewise. It soon gives up waiting for its lock, since the table's readers queue up behind it.
	alter(ctx context.Context, t *table, columns []newColumn, comment string) error
	// apply makes a change with these rows, each of which has a cell for every column of it.
	apply(ctx context.Context, c *change, rows []*row) error
	// rivals compares rows of a change, which has only the key's columns, as the table's unique key does.
	rivals(ctx context.Context, c *change, rows []*row) (rivalry, error)
	// largestRow is how many bytes the cells of one row can have.
	largestRow() int
}

// action is how rows get into a table, or out.
type action uint8

const (
	insert action = iota
	// upsert leaves it to the table's one unique key to find the rows.
	upsert
	// merge joins the rows with the table, updates those that it has and inserts the rest. It needs no index.
	merge
	remove
)

// change is what the rows of one statement have in common.
type change struct {
	action  action
	table   *table
	columns []*column
	// keys has an entry for each of the first columns, which name a row. It is true where that is null in every row:
	// a condition that is either "equal" or "is null" can use an index or a hash, and one that may be both cannot.
	keys []bool
	rows []*row
}

type tableName struct{ schema, name string }

func (n tableName) String() string {
	if n.schema == "" {
		return n.name
	}
	return n.schema + "." + n.name
}

func quote(mark, name string) string { return mark + strings.ReplaceAll(name, mark, mark+mark) + mark }

func (n tableName) quoted(mark string) string {
	if n.schema == "" {
		return quote(mark, n.name)
	}
	return quote(mark, n.schema) + "." + quote(mark, n.name)
}

// spell joins what part gives for each column.
func spell(columns []*column, separator string, part func(i int, c *column) string) string {
	parts := make([]string, len(columns))
	for i, c := range columns {
		parts[i] = part(i, c)
	}
	return strings.Join(parts, separator)
}

func names(columns []*column) string {
	return spell(columns, ", ", func(_ int, c *column) string { return c.quoted })
}

// match is the condition under which a row of the table, t, has the key of a new one, s.
func (c *change) match(equal func(i int, c *column) string) string {
	if len(c.keys) == 0 {
		return "TRUE"
	}
	return spell(c.columns[:len(c.keys)], " AND ", func(i int, key *column) string {
		if c.keys[i] {
			return "t." + key.quoted + " IS NULL"
		}
		return equal(i, key)
	})
}

// timedConn gives every statement a deadline.
type timedConn struct{ sqldb.Conn }

func (c timedConn) exec(ctx context.Context, statement string, values ...sqldb.Cell) error {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	return c.Exec(ctx, statement, values...)
}

// query returns a small result, with nulls as empty text.
func (c timedConn) query(ctx context.Context, statement string, values ...string) ([][]string, error) {
	return c.queryWith(ctx, statement, cellsOf(values...))
}

func (c timedConn) queryWith(ctx context.Context, statement string, values []sqldb.Cell) ([][]string, error) {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	var rows [][]string
	err := c.Query(ctx, statement, values, sqldb.Rows{Row: func(cells []sqldb.Cell) error {
		row := make([]string, len(cells))
		for i, cell := range cells {
			row[i] = strings.Clone(cell.Text)
		}
		rows = append(rows, row)
		return nil
	}})
	return rows, err
}

func cellsOf(texts ...string) []sqldb.Cell {
	cells := make([]sqldb.Cell, len(texts))
	for i, text := range texts {
		cells[i].Text = text
	}
	return cells
}
