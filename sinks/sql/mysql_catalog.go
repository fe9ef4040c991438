package sql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/weir/weir/internal/clients/sqldb"
)

// Given as plain values, the names lead the server straight to the one table, in the letter case that it goes by.
const ofTable = " WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?"

func (s *mysqlSession) describe(ctx context.Context, name tableName) (*table, error) {
	schema := name.schema
	if schema == "" {
		current, err := s.conn.query(ctx, "SELECT DATABASE()")
		if err != nil {
			return nil, err
		}
		schema = current[0][0]
	}
	engines, err := s.conn.query(ctx, "SELECT ENGINE, "+
		"(SELECT TRANSACTIONS FROM information_schema.ENGINES e WHERE e.ENGINE = t.ENGINE), "+
		"TABLE_COMMENT FROM information_schema.TABLES t"+ofTable, schema, name.name)
	if err != nil || len(engines) == 0 {
		return nil, err
	}
	t := &table{quoted: name.quoted(backtick)}
	if engine := engines[0][0]; engine == "" {
		t.fault = errors.New("it is a view, whose keys cannot be checked; name the table beneath it")
	} else if engines[0][1] != "YES" {
		t.fault = fmt.Errorf("its engine %s has no transactions, so a crash could repeat rows; run: ALTER TABLE %s ENGINE = InnoDB", engine, t.quoted)
	}
	columns, err := s.conn.query(ctx, "SELECT COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, IS_NULLABLE, COALESCE(COLUMN_DEFAULT, 'NULL') <> 'NULL', EXTRA, COLLATION_NAME, "+
		"CHARACTER_MAXIMUM_LENGTH, CHARACTER_OCTET_LENGTH, COALESCE(NUMERIC_SCALE, DATETIME_PRECISION), COLUMN_COMMENT, COLUMN_DEFAULT "+
		"FROM information_schema.COLUMNS"+ofTable+" ORDER BY ORDINAL_POSITION", schema, name.name)
	if err != nil {
		return nil, err
	}
	for _, facts := range columns {
		c := s.column(facts)
		if facts[1] == "timestamp" {
			if s.zone == nil {
				if s.zone, err = sqldb.SetMySQLZone(ctx, s.conn, s.jobZone); err != nil {
					return nil, err
				}
			}
			c.zone = s.zone
		}
		t.columns = append(t.columns, c)
	}
	parts, err := s.conn.query(ctx, "SELECT INDEX_NAME, NON_UNIQUE, SUB_PART, COLUMN_NAME FROM information_schema.STATISTICS"+ofTable+
		" AND INDEX_TYPE IN ('BTREE', 'HASH') ORDER BY INDEX_NAME, SEQ_IN_INDEX", schema, name.name)
	for _, part := range parts {
		unique := part[1] == "0"
		t.addToIndex(part[0], unique, unique && part[2] != "", part[3])
	}
	t.own = engines[0][2] == ownComment || slices.ContainsFunc(t.indexes, isOwnMySQLKey)
	return t, err
}

// isOwnMySQLKey reports whether an index is the primary key that create gives.
func isOwnMySQLKey(ix *index) bool {
	if ix.name != "PRIMARY" || ix.odd || len(ix.columns) != 1 {
		return false
	}
	key := ix.columns[0]
	return (key.name == nameColumn || key.name == idColumn) && key.declared == fmt.Sprintf("varbinary(%d)", longestName)
}

var (
	integerBits = map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
	mysqlKinds  = map[string]kind{
		"decimal": decimalKind, "float": float32Kind, "double": float64Kind, "bit": integerKind, "year": integerKind,
		"datetime": clockKind, "timestamp": clockKind, "date": dateKind, "time": timeOfDayKind, "json": jsonKind,
	}
	enumChoice = regexp.MustCompile(`'((?:[^']|'')*)'`)
)

// column reads one row of the query in describe.
func (s *mysqlSession) column(facts []string) *column {
	dataType, extra, collation := facts[1], strings.ToUpper(facts[5]), facts[6]
	c := &column{
		name: facts[0], quoted: quote(backtick, facts[0]), declared: facts[2], holder: facts[2], kind: mysqlKinds[dataType],
		nullable: facts[3] == "YES", counter: strings.Contains(extra, "AUTO_INCREMENT"),
		computed: strings.Contains(extra, " GENERATED"), places: number(facts[9]), most: math.MaxInt64, floatJSON: true,
		comment: facts[10],
	}
	c.filled = facts[4] == "1" || c.counter || c.computed
	switch bits := integerBits[dataType]; {
	case bits > 0 && strings.Contains(c.declared, "unsigned"):
		c.kind, c.most = integerKind, math.MaxInt64>>max(0, 63-bits)
	case bits > 0:
		c.kind, c.least, c.most = integerKind, math.MinInt64>>(64-bits), math.MaxInt64>>(64-bits)
	case dataType == "year":
		c.least, c.most = 1901, 2155
	case (c.kind == float32Kind || c.kind == float64Kind) && facts[9] == "":
		c.places = unlimited
	case c.kind == otherKind && facts[8] != "":
		c.kind, c.fixed, c.trims = textKind, dataType == "binary", dataType == "char"
		if strings.HasSuffix(dataType, "char") {
			c.characters = number(facts[7])
		} else if dataType != "enum" && dataType != "set" {
			c.bytes = cmp.Or(number(facts[8]), math.MaxInt32)
		}
	}
	if dataType == "enum" {
		for _, choice := range enumChoice.FindAllStringSubmatch(c.declared, -1) {
			c.choices = append(c.choices, strings.NewReplacer("''", "'", `\\`, `\`).Replace(choice[1]))
		}
	}
	if collation == "" {
		return c
	}
	c.holder += " COLLATE " + collation
	c.pads = !strings.Contains(collation, "nopad") && !strings.Contains(collation, "0900")
	if !strings.HasSuffix(collation, "_bin") && c.choices == nil {
		c.loose, c.mend = "the collation "+collation, s.mend(c, facts[11], extra)
	}
	return c
}

// mend spells the clause that gives a column an exact collation. MODIFY drops whatever it does not repeat.
func (s *mysqlSession) mend(c *column, byDefault, extra string) string {
	literal := func(text string) string { return quote("'", strings.ReplaceAll(text, `\`, `\\`)) }
	clause := "MODIFY " + c.quoted + " " + c.declared + " CHARACTER SET utf8mb4 COLLATE " + s.exactCollation
	if !c.nullable {
		clause += " NOT NULL"
	}
	switch {
	case !c.filled || c.computed:
	case s.isMariaDB: // its catalog spells a default as SQL
		clause += " DEFAULT " + byDefault
	case strings.Contains(extra, "DEFAULT_GENERATED"):
		clause += " DEFAULT (" + strings.ReplaceAll(byDefault, `\'`, "'") + ")"
	default:
		clause += " DEFAULT " + literal(byDefault)
	}
	if c.comment != "" {
		clause += " COMMENT " + literal(c.comment)
	}
	return clause
}
