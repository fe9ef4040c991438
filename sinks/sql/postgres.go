package sql

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/clients/sqldb"
	"github.com/weir/weir/record"
)

const doubleQuote = `"`

var postgresDialect = &dialect{
	system: sqldb.Postgres, quoteMark: doubleQuote, fold: strings.Clone,
	start: func(_ context.Context, conn timedConn, _ *time.Location) (session, error) {
		return &postgresSession{conn: conn}, nil
	},
	parameter: func(n int) string { return "$" + strconv.Itoa(n) },
	canName:   func(name string) bool { return name != "" && len(name) <= 63 && !strings.Contains(name, "\x00") },
	nameRule:  "a name has 1 to 63 bytes and no U+0000",
	types: map[kind]string{
		textKind: "text", jsonKind: "jsonb", boolKind: "boolean", instantKind: "timestamptz",
		integerKind: "bigint", decimalKind: "numeric", float64Kind: "numeric",
	},
	decimal: func(int) string { return "numeric" }, // it shows each number with the places that it has
}

// postgresSession sets nothing beyond a transaction, so a pooler may stand in between.
type postgresSession struct {
	conn   timedConn
	arrays []byte
}

// The timeout frees the marker from a writer that is paused. A constraint that waited for the commit could not be
// blamed on a row.
func (s *postgresSession) begin(ctx context.Context) error {
	return s.conn.exec(ctx, "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '2min'; "+
		"SET LOCAL jit = off; SET CONSTRAINTS ALL IMMEDIATE")
}

// largestRow allows for every byte being escaped, in a message of at most 1 GiB.
func (*postgresSession) largestRow() int { return 500 << 20 }

func (s *postgresSession) create(ctx context.Context, name tableName, columns []newColumn, comment, key string) error {
	quoted, parts := name.quoted(doubleQuote), definitions("", columns, "")
	if key != "" {
		parts = append(parts, quote(doubleQuote, key)+` text COLLATE "C" PRIMARY KEY`)
	}
	// Without the lock, one of two jobs that create a table at once fails on the catalog's own keys.
	err := s.conn.exec(ctx, fmt.Sprintf("SELECT pg_advisory_xact_lock(hashtext('weir creates a table')); "+
		"CREATE TABLE %[1]s (%[2]s); COMMENT ON TABLE %[1]s IS '%[3]s'%[4]s%[5]s",
		quoted, strings.Join(parts, ", "), ownComment, postgresComments(quoted, columns, comment), keyIndexes(quoted, columns)))
	if sqldb.IsDuplicateTable(err) {
		return nil
	}
	return err
}

// keyIndexes spells the statements that index a new table. Text gets a radix tree, since a B-tree refuses a long key.
func keyIndexes(table string, columns []newColumn) string {
	var statements strings.Builder
	for _, c := range columns {
		method := "btree"
		if c.declared == "text" {
			method = "spgist"
		}
		if c.indexed {
			fmt.Fprintf(&statements, "; CREATE INDEX ON %s USING %s (%s)", table, method, c.quoted)
		}
	}
	return statements.String()
}

// postgresComments spells the statements that follow the one which makes the columns.
func postgresComments(table string, columns []newColumn, comment string) string {
	var statements strings.Builder
	for _, c := range columns {
		fmt.Fprintf(&statements, "; COMMENT ON COLUMN %s.%s IS '%s'", table, c.quoted, comment)
	}
	return statements.String()
}

// Statements that are sent together are one transaction, which the setting does not outlast.
func (s *postgresSession) alter(ctx context.Context, t *table, columns []newColumn, comment string) error {
	return s.conn.exec(ctx, fmt.Sprintf("SET LOCAL lock_timeout = '%ds'; %s%s",
		alterLockSeconds, alterStatement(t, columns, ""), postgresComments(t.quoted, columns, comment)))
}

// apply binds one array for each column, so a statement takes any number of rows.
func (s *postgresSession) apply(ctx context.Context, c *change, rows []*row) error {
	values := s.bind(len(c.columns), rows)
	source := "(SELECT " + unnested(c) + ") s"
	into := "INSERT INTO " + c.table.quoted + " (" + names(c.columns) + ") SELECT * FROM " + source
	if len(c.columns) == 0 {
		if source = "generate_series(1, " + strconv.Itoa(len(rows)) + ")"; c.action != remove {
			return s.conn.exec(ctx, "INSERT INTO "+c.table.quoted+" SELECT FROM "+source)
		}
	}
	keys, others := c.columns[:len(c.keys)], c.columns[len(c.keys):]
	switch {
	case c.action == insert:
		return s.conn.exec(ctx, into, values...)
	case c.action == upsert && len(others) == 0:
		return s.conn.exec(ctx, into+" ON CONFLICT DO NOTHING", values...)
	case c.action == upsert:
		set := spell(others, ", ", func(_ int, c *column) string { return c.quoted + " = excluded." + c.quoted })
		return s.conn.exec(ctx, into+" ON CONFLICT ("+names(keys)+") DO UPDATE SET "+set, values...)
	}
	// With no index, a planner that takes the table for small would scan it for every row.
	if err := s.conn.exec(ctx, "SET LOCAL enable_nestloop = "+strconv.FormatBool(c.isIndexed())); err != nil {
		return err
	}
	match := c.match(postgresExactMatch)
	if c.action == remove {
		return s.conn.exec(ctx, "DELETE FROM "+c.table.quoted+" t USING "+source+" WHERE "+match, values...)
	}
	if len(others) > 0 {
		set := spell(others, ", ", func(i int, value *column) string { return fmt.Sprintf("%s = s.c%d", value.quoted, len(keys)+i) })
		if err := s.conn.exec(ctx, "UPDATE "+c.table.quoted+" t SET "+set+" FROM "+source+" WHERE "+match, values...); err != nil {
			return err
		}
	}
	return s.conn.exec(ctx, into+" WHERE NOT EXISTS (SELECT FROM "+c.table.quoted+" t WHERE "+match+")", values...)
}

func postgresExactMatch(i int, key *column) string {
	if key.loose != "" {
		return fmt.Sprintf(`t.%[1]s = s.c%[2]d AND t.%[1]s::text COLLATE "C" = s.c%[2]d::text`, key.quoted, i)
	}
	return fmt.Sprintf("t.%s = s.c%d", key.quoted, i)
}

// unnested spells the columns that the bound arrays make.
func unnested(c *change) string {
	return spell(c.columns, ", ", func(i int, c *column) string {
		return fmt.Sprintf("unnest($%d::text[])::%s AS c%d", i+1, c.holder, i)
	})
}

func (s *postgresSession) rivals(ctx context.Context, c *change, rows []*row) (found rivalry, err error) {
	values := s.bind(len(c.columns), rows)
	source := fmt.Sprintf("(SELECT generate_series(1, %d) AS n, %s) s", len(rows), unnested(c))
	if found.taken, err = s.conn.queryWith(ctx, takenQuery(c, source, "s.n", c.match(postgresExactMatch)), values); err != nil {
		return found, err
	}
	// The table gives no rows, and only lends each key its column's collation.
	keys := spell(c.columns, ", ", func(i int, key *column) string { return fmt.Sprintf("coalesce(t.%s, s.c%d)", key.quoted, i) })
	firsts := fmt.Sprintf("SELECT min(s.n) FROM %s LEFT JOIN %s t ON false GROUP BY %s", source, c.table.quoted, keys)
	found.firsts, err = s.conn.queryWith(ctx, firsts, values)
	return found, err
}

// bind spells each column of the rows as an array of text.
func (s *postgresSession) bind(columns int, rows []*row) []sqldb.Cell {
	values, text := make([]sqldb.Cell, columns), s.arrays[:0]
	for i := range values {
		start, separator := len(text), byte('{')
		for _, r := range rows {
			if text, separator = append(text, separator), ','; r.cells[i].Null {
				text = append(text, "NULL"...)
				continue
			}
			text = append(text, '"')
			for _, char := range []byte(r.cells[i].Text) {
				if char == '"' || char == '\\' {
					text = append(text, '\\')
				}
				text = append(text, char)
			}
			text = append(text, '"')
		}
		text = append(text, '}')
		values[i].Text = record.View(text[start:])
	}
	s.arrays = text
	return values
}

// In postgresTable, EXISTS says whether the primary key is the one that create gives.
const postgresTable = `
SELECT relkind IN ('r', 'p'), relpersistence = 'u', obj_description(t.oid, 'pg_class'), EXISTS (
  SELECT FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
  JOIN pg_collation c ON c.oid = attcollation
  WHERE indrelid = t.oid AND indisprimary AND indnatts = 1 AND atttypid = 'text'::regtype AND collname = 'C'
    AND attname IN ('` + nameColumn + `', '` + idColumn + `')),
  row_security_active(t.oid),
  (SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
    WHERE indrelid = t.oid AND indisprimary)
FROM pg_class t WHERE t.oid = to_regclass($1)`

// postgresColumns follows domains down to their base types. A column's holder has no length, because a cast to one
// would cut text short.
const postgresColumns = `
WITH RECURSIVE typed AS (
  SELECT attnum, atttypid AS base, atttypmod AS modifier, false AS filled FROM pg_attribute
  WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
  UNION ALL
  SELECT attnum, typbasetype, typtypmod, filled OR typdefault IS NOT NULL FROM typed JOIN pg_type ON oid = base AND typtype = 'd'
)
SELECT attname, typname, format_type(atttypid, atttypmod), format_type(base, -1), modifier, attnotnull,
  filled OR atthasdef OR attidentity <> '', attidentity <> '' OR pg_get_expr(adbin, adrelid) LIKE 'nextval(%',
  attidentity = 'a' OR attgenerated <> '', CASE WHEN NOT collisdeterministic THEN collname END,
  col_description(attrelid, a.attnum)
FROM typed JOIN pg_type t ON t.oid = base AND typtype <> 'd'
JOIN pg_attribute a ON attrelid = to_regclass($1) AND a.attnum = typed.attnum
LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = a.attnum
LEFT JOIN pg_collation c ON c.oid = attcollation
ORDER BY a.attnum`

const postgresIndexes = `
SELECT indexrelid::regclass, indisunique, indpred IS NOT NULL OR NOT indimmediate OR NOT indisvalid, attname
FROM pg_index CROSS JOIN unnest(indkey::int2[]) WITH ORDINALITY AS part (number, place)
LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number
WHERE indrelid = to_regclass($1) AND place <= indnkeyatts
ORDER BY indexrelid, place`

func (s *postgresSession) describe(ctx context.Context, name tableName) (*table, error) {
	t := &table{quoted: name.quoted(doubleQuote)}
	found, err := s.conn.query(ctx, postgresTable, t.quoted)
	switch {
	case err != nil || len(found) == 0:
		return nil, err
	case found[0][0] != "t":
		t.fault = errors.New("it is not a table of this database, so its keys cannot be checked; name the table beneath it")
	case found[0][1] == "t":
		t.fault = fmt.Errorf("it is unlogged, so a crash of the server would empty it; run: ALTER TABLE %s SET LOGGED", t.quoted)
	}
	t.own = found[0][2] == ownComment || found[0][3] == "t"
	columns, err := s.conn.query(ctx, postgresColumns, t.quoted)
	if err != nil {
		return nil, err
	}
	for _, facts := range columns {
		t.columns = append(t.columns, postgresColumn(facts))
	}
	t.hidesRows, t.scanBy = found[0][4] == "t", t.column(found[0][5])
	parts, err := s.conn.query(ctx, postgresIndexes, t.quoted)
	for _, part := range parts {
		t.addToIndex(part[0], part[1] == "t", part[2] == "t", part[3])
	}
	return t, err
}

var postgresKinds = map[string]kind{
	"text": textKind, "varchar": textKind, "bpchar": textKind, "citext": textKind, "name": textKind, "char": textKind, "bytea": hexKind,
	"int2": integerKind, "int4": integerKind, "int8": integerKind, "numeric": decimalKind, "money": decimalKind,
	"float4": float32Kind, "float8": float64Kind, "bool": boolKind, "json": jsonKind, "jsonb": jsonKind,
	"timestamp": clockKind, "timestamptz": instantKind, "date": dateKind, "time": timeOfDayKind, "timetz": timeOfDayKind,
}

// postgresColumn reads one row of [postgresColumns].
func postgresColumn(facts []string) *column {
	typeName, modifier := facts[1], number(facts[4])
	c := &column{
		name: facts[0], quoted: quote(doubleQuote, facts[0]), declared: facts[2], holder: facts[3], kind: postgresKinds[typeName],
		nullable: facts[5] != "t", filled: facts[6] == "t", counter: facts[7] == "t", computed: facts[8] == "t",
		noNUL: true, trims: typeName == "bpchar", places: unlimited, comment: facts[10],
	}
	// The modifier of text and numbers counts a header of four bytes.
	switch typeName {
	case "varchar", "bpchar":
		c.characters = max(0, modifier-4)
	case "name":
		c.bytes = 63
	case "char":
		c.bytes = 1
	case "citext":
		c.loose, c.mend = "the type citext", "ALTER "+c.quoted+" TYPE text"
	case "int2", "int4", "int8":
		spare := 64 - 8*number(typeName[3:])
		c.places, c.least, c.most = 0, math.MinInt64>>spare, math.MaxInt64>>spare
	case "money":
		c.places, c.holder = 2, "numeric::money"
	case "numeric":
		if modifier >= 0 {
			c.places = int(int16((modifier-4)<<5) >> 5) // eleven bits, with a sign
		}
	case "timestamp", "timestamptz", "time", "timetz":
		if c.places = 6; modifier >= 0 {
			c.places = modifier
		}
	}
	if facts[9] != "" {
		c.loose, c.mend = "the collation "+facts[9], "ALTER "+c.quoted+" TYPE "+c.declared+` COLLATE "default"`
	}
	return c
}
