package sql

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/weir/weir/internal/clients/sqldb"
)

const (
	backtick = "`"
	// valuesPerStatement is far below the protocol's 65,535, because larger statements are no faster and cost more to prepare.
	valuesPerStatement = 4096
	// stage is a temporary table that holds the rows of a merge.
	stage = "weir_stage"
	// indexedPrefix is as many characters as an index can hold in every row format.
	indexedPrefix = 191
	mysqlText     = "LONGTEXT"
)

var mysqlDialect = &dialect{
	system: sqldb.MySQL, quoteMark: backtick, start: startMySQL, fold: strings.ToLower,
	parameter: func(int) string { return "?" },
	canName: func(name string) bool {
		return name != "" && utf8.RuneCountInString(name) <= 64 && !strings.HasSuffix(name, " ") &&
			!strings.ContainsFunc(name, func(r rune) bool { return r == 0 || r > 0xffff })
	},
	nameRule: "a name has 1 to 64 characters from U+0001 to U+FFFF and no space at its end",
	// JSON would round long numbers, and TIMESTAMP ends in 2038.
	types: map[kind]string{
		textKind: mysqlText, jsonKind: mysqlText, boolKind: "BOOLEAN", instantKind: "DATETIME(6)",
		integerKind: "BIGINT", decimalKind: "DECIMAL(65,30)", float64Kind: "DOUBLE",
	},
	decimal: func(places int) string { return fmt.Sprintf("DECIMAL(65,%d)", places) },
}

type mysqlSession struct {
	conn    timedConn
	jobZone *time.Location
	// zone is that of TIMESTAMP values. It is only set for a table that has them, since it also moves NOW().
	zone *time.Location
	// exactCollation tells all text apart.
	exactCollation string
	isMariaDB      bool
	packet         int
	values         []sqldb.Cell
}

func startMySQL(ctx context.Context, conn timedConn, zone *time.Location) (session, error) {
	facts, err := conn.query(ctx, "SELECT @@max_allowed_packet, LEAST(@@wait_timeout, 120), @@log_bin AND @@binlog_format = 'STATEMENT', "+
		"(SELECT MAX(COLLATION_NAME) FROM information_schema.COLLATIONS WHERE COLLATION_NAME IN ('utf8mb4_nopad_bin', 'utf8mb4_0900_bin', 'utf8mb4_bin') "+
		"AND (COLLATION_NAME <> 'utf8mb4_bin' OR VERSION() LIKE '5.%')), VERSION()")
	if err != nil {
		return nil, err
	}
	s := &mysqlSession{conn: conn, jobZone: zone, packet: number(facts[0][0]), exactCollation: facts[0][3]}
	s.isMariaDB = strings.Contains(facts[0][4], "MariaDB")
	if s.exactCollation == "" {
		s.exactCollation = "utf8mb4_bin"
	}
	// The timeout frees the marker from a writer that is paused in a transaction.
	settings := "SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION', sql_safe_updates = 0, wait_timeout = " +
		strconv.Itoa(number(facts[0][1]))
	if facts[0][2] != "1" {
		// Otherwise a scan would lock every row that it passes.
		settings += "; SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"
	}
	return s, conn.exec(ctx, settings)
}

// number reads a number from the catalog, where a null means that there is none.
func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

func (s *mysqlSession) begin(ctx context.Context) error { return s.conn.exec(ctx, "START TRANSACTION") }

// largestRow leaves room for the lengths and types of the values.
func (s *mysqlSession) largestRow() int { return s.packet - min(s.packet/2, 16*valuesPerStatement) }

func mysqlComment(text string) string { return " COMMENT '" + text + "'" }

func (s *mysqlSession) create(ctx context.Context, name tableName, columns []newColumn, comment, key string) error {
	parts := definitions("", columns, mysqlComment(comment))
	if key != "" {
		definition := fmt.Sprintf("%s VARBINARY(%d) NOT NULL", quote(backtick, key), longestName)
		parts = append(parts, definition+" PRIMARY KEY")
	}
	for _, c := range columns {
		if c.indexed && c.declared == mysqlText {
			parts = append(parts, fmt.Sprintf("KEY (%s(%d))", c.quoted, indexedPrefix))
		} else if c.indexed {
			parts = append(parts, "KEY ("+c.quoted+")")
		}
	}
	return s.conn.exec(ctx, fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s) ENGINE = InnoDB "+
		"CHARACTER SET utf8mb4 COLLATE %s%s",
		name.quoted(backtick), strings.Join(parts, ", "), s.exactCollation, mysqlComment(ownComment)))
}

func (s *mysqlSession) alter(ctx context.Context, t *table, columns []newColumn, comment string) error {
	return s.conn.exec(ctx, fmt.Sprintf("SET lock_wait_timeout = %d; %s; SET lock_wait_timeout = DEFAULT",
		alterLockSeconds, alterStatement(t, columns, mysqlComment(comment))))
}

func (s *mysqlSession) apply(ctx context.Context, c *change, rows []*row) error {
	into, list := "INSERT INTO "+c.table.quoted+" ("+names(c.columns)+") ", "("+spell(c.columns, ", ", mysqlParameter)+")"
	switch {
	case c.action == insert:
		return s.send(ctx, into+"VALUES ", list, "", rows)
	case c.action == upsert:
		set := spell(c.columns[min(len(c.keys), len(c.columns)-1):], ", ", func(_ int, c *column) string { return c.quoted + " = VALUES(" + c.quoted + ")" })
		return s.send(ctx, into+"VALUES ", list, " ON DUPLICATE KEY UPDATE "+set, rows)
	case c.action == remove && len(c.keys) == 1 && !c.keys[0] && c.columns[0].kind == textKind && c.columns[0].loose == "" && !c.columns[0].pads && c.isIndexed():
		// This is only for text: a number would be compared with a bound value as a float.
		return s.send(ctx, "DELETE FROM "+c.table.quoted+" WHERE "+c.columns[0].quoted+" IN (", "?", ")", rows)
	}
	if err := s.fillStage(ctx, c, rows); err != nil {
		return err
	}
	// A table with no index is read once, and each row is looked up in the stage's.
	join := c.table.quoted + " t STRAIGHT_JOIN " + stage + " s"
	if c.isIndexed() {
		join = c.table.quoted + " t JOIN " + stage + " s"
	}
	join += " ON " + c.match(mysqlExactMatch)
	if c.action == remove {
		return s.conn.exec(ctx, "DELETE t FROM "+join)
	}
	set := spell(c.columns[len(c.keys):], "", func(i int, value *column) string { return fmt.Sprintf(", t.%s = s.c%d", value.quoted, len(c.keys)+i) })
	return s.conn.exec(ctx, "UPDATE "+join+" SET s.matched = 1"+set+"; "+into+"SELECT "+stagedNames(c)+" FROM "+stage+" WHERE matched = 0 ORDER BY n")
}

func mysqlExactMatch(i int, key *column) string {
	if key.kind == textKind {
		return fmt.Sprintf("t.%[1]s = s.c%[2]d AND CAST(t.%[1]s AS BINARY) = CAST(s.c%[2]d AS BINARY)", key.quoted, i)
	}
	return fmt.Sprintf("t.%s = s.c%d", key.quoted, i)
}

func stagedNames(c *change) string {
	return spell(c.columns, ", ", func(i int, _ *column) string { return "c" + strconv.Itoa(i) })
}

func (s *mysqlSession) fillStage(ctx context.Context, c *change, rows []*row) error {
	if err := s.conn.exec(ctx, createStage(c)); err != nil {
		return err
	}
	list := "(" + spell(c.columns, ", ", mysqlParameter) + ")"
	return s.send(ctx, "INSERT INTO "+stage+" ("+stagedNames(c)+") VALUES ", list, "", rows)
}

func (s *mysqlSession) rivals(ctx context.Context, c *change, rows []*row) (found rivalry, err error) {
	// The places are sent, since the stage's counter may go in steps of more than one.
	placed := &change{table: c.table, columns: append(slices.Clone(c.columns), &column{holder: "INT"}), keys: c.keys}
	numbered := make([]*row, len(rows))
	for i, r := range rows {
		numbered[i] = &row{cells: append(slices.Clone(r.cells[:len(c.keys)]), sqldb.Cell{Text: strconv.Itoa(i + 1)})}
	}
	if err := s.fillStage(ctx, placed, numbered); err != nil {
		return found, err
	}
	place := "s.c" + strconv.Itoa(len(c.columns))
	if found.taken, err = s.conn.query(ctx, takenQuery(c, stage+" s", place, c.match(mysqlExactMatch))); err != nil {
		return found, err
	}
	found.firsts, err = s.conn.query(ctx, "SELECT MIN("+place+") FROM "+stage+" s GROUP BY "+stagedNames(c))
	return found, err
}

func mysqlParameter(_ int, c *column) string {
	if strings.HasPrefix(c.declared, "bit") {
		return "CAST(? AS UNSIGNED)"
	}
	return "?"
}

// createStage gives the stage the table's own types, so that keys compare exactly and by index.
func createStage(c *change) string {
	const indexedCharacters, indexedColumns = 700, 16
	var indexed []string
	for i, key := range c.columns[:min(len(c.keys), indexedColumns)] {
		part := "c" + strconv.Itoa(i)
		// Text and blob columns, whose limit is in bytes, can only be indexed by a prefix. A character may take four bytes.
		if most := indexedCharacters / len(c.keys); key.characters > most {
			part += "(" + strconv.Itoa(most) + ")"
		} else if strings.HasSuffix(key.declared, "text") {
			part += "(" + strconv.Itoa(min(most, key.bytes/4)) + ")"
		} else if key.bytes > 0 {
			part += "(" + strconv.Itoa(min(most, key.bytes)) + ")"
		}
		if key.kind != jsonKind && !c.keys[i] {
			indexed = append(indexed, part)
		}
	}
	columns := spell(c.columns, "", func(i int, c *column) string { return fmt.Sprintf(", c%d %s NULL", i, c.holder) })
	if indexed != nil {
		columns += ", KEY (" + strings.Join(indexed, ", ") + ")"
	}
	return "DROP TEMPORARY TABLE IF EXISTS " + stage + "; CREATE TEMPORARY TABLE " + stage +
		" (n INT AUTO_INCREMENT PRIMARY KEY, matched TINYINT NOT NULL DEFAULT 0" + columns + ") ENGINE = InnoDB ROW_FORMAT = DYNAMIC"
}

// send runs statements that have a list of placeholders for each row between head and tail.
func (s *mysqlSession) send(ctx context.Context, head, list, tail string, rows []*row) error {
	for len(rows) > 0 {
		n, bytes := 0, 0
		for s.values = s.values[:0]; n < len(rows); n++ {
			cells := rows[n].cells
			for _, cell := range cells {
				bytes += len(cell.Text)
			}
			if n > 0 && (len(s.values)+len(cells) > valuesPerStatement || bytes > s.largestRow()) {
				break
			}
			s.values = append(s.values, cells...)
		}
		if err := s.conn.exec(ctx, head+strings.Repeat(list+",", n-1)+list+tail, s.values...); err != nil {
			return err
		}
		rows = rows[n:]
	}
	return nil
}
