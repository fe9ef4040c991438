package hive

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/weir/weir/internal/clients/hive"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/tables"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// table is what the server says of a table or partition.
type table struct {
	// columns ends with so many partition keys.
	columns  []schema.Type
	keyCount int
	// facts has the first value under each label and property, in lower case and without a colon.
	facts map[string]string
}

func (t *table) keys() []schema.Type { return t.columns[len(t.columns)-t.keyCount:] }

// stored returns the columns that files have.
func (t *table) stored() (types []schema.Type) {
	for _, c := range t.columns[:len(t.columns)-t.keyCount] {
		if c.Kind != schema.Unknown {
			types = append(types, c)
		}
	}
	return types
}

func namesOf(columns []schema.Type) (names []string) {
	for _, c := range columns {
		names = append(names, c.Name)
	}
	return names
}

var missingTable = regexp.MustCompile(`TABLE_OR_VIEW_NOT_FOUND|Table (or view )?not found|Table or view '.*' not found`)

// describe returns nil for a table that is missing.
func describe(ctx context.Context, session *hive.Session, subject string) (*table, error) {
	rows, err := session.Texts(ctx, "DESCRIBE FORMATTED "+subject)
	if refusal := new(hive.Refusal); errors.As(err, &refusal) && missingTable.MatchString(refusal.Message) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return parseDescription(rows), nil
}

// parseDescription reads Hive's layout and Spark's, which lists partition keys among the columns too.
func parseDescription(rows [][]string) *table {
	t := &table{facts: map[string]string{}}
	section := ""
	for _, row := range rows {
		row = append(row, "", "", "")
		name, value := strings.TrimSpace(row[0]), strings.TrimSpace(row[1])
		switch {
		case name == "# col_name" || name == "" && value == "":
		case strings.HasPrefix(name, "# ") && value == "":
			section = name
		case section == "":
			t.columns = append(t.columns, parseColumn(name, value))
		case section == "# Partition Information":
			t.columns = slices.DeleteFunc(t.columns, func(c schema.Type) bool { return c.Name == name })
			t.columns, t.keyCount = append(t.columns, parseColumn(name, value)), t.keyCount+1
		case !strings.HasPrefix(section, "# Column") && !strings.HasPrefix(section, "# Metadata"):
			if name == "" {
				name, value = value, strings.TrimSpace(row[2])
			}
			if name = strings.ToLower(strings.TrimSuffix(name, ":")); t.facts[name] == "" {
				t.facts[name] = value
			}
		}
	}
	return t
}

// storageProblem says why files that are put into the table's folder would not be its rows.
func (t *table) storageProblem() string {
	provider, format := strings.ToLower(t.facts["provider"]), t.facts["inputformat"]
	switch buckets := t.facts["num buckets"]; {
	case strings.Contains(t.facts["type"]+t.facts["table type"], "VIEW") || t.facts["location"] == "":
		return "is a view, or has no location"
	case provider != "" && provider != "hive" && provider != "parquet":
		return "is stored as " + provider + ", and weir writes Parquet"
	case provider != "parquet" && !strings.Contains(format, "Parquet") || strings.Contains(format, "hudi"):
		return "is stored as " + strings.TrimSuffix(format[strings.LastIndexByte(format, '.')+1:], "InputFormat") + ", and weir writes Parquet"
	case strings.EqualFold(t.facts["transactional"], "true") || strings.Contains(t.facts["table properties"], "transactional=true"):
		return "is transactional, so only Hive itself can add files to it"
	case buckets != "" && buckets != "-1" && buckets != "0":
		return "has buckets, which weir does not fill"
	}
	return ""
}

// create makes the table, with the types of these rows.
func (t *target) create(ctx context.Context, session *hive.Session, blocks []*record.Block) error {
	guess := t.guess(slices.Concat(t.input.Fields, t.PartitionBy), blocks)
	var names, columns []string
	keys := make([]string, len(t.PartitionBy))
	for _, found := range guess.Columns() {
		name := newColumnName(session, found.Name)
		// Rows with a field that gets no column become dead letters.
		if hive.CheckName(name) != nil || slices.ContainsFunc(names, sameName(name)) || t.input.Removes && name == schema.Deleted {
			continue
		}
		names = append(names, name)
		if at := slices.IndexFunc(t.PartitionBy, func(key string) bool { return holds(name, key) }); at < 0 {
			columns = append(columns, hive.Name(name)+" "+t.typeFor(found))
		} else {
			keys[at] = hive.Name(name) + " STRING"
		}
	}
	for _, name := range t.added {
		if !slices.ContainsFunc(names, sameName(name)) {
			columns = append(columns, hive.Name(name)+" "+addedTypes[name])
		}
	}
	if len(columns) == 0 || guess.Full() {
		return t.unfit("cannot be created: the rows have too many fields, or none but those of `partition_by`")
	}
	// DROP TABLE must take the files too. It does so for a managed table, but Hive 3 and later may make such a table
	// transactional. They have a property for external tables instead.
	statement, properties := "CREATE TABLE", "'"+ownProperty+"'='true'"
	if !session.Spark && session.Major >= 3 {
		statement = "CREATE EXTERNAL TABLE"
		properties += ", 'external.table.purge'='true'"
	}
	if !session.Spark {
		if err := t.checkLeftovers(ctx, session); err != nil {
			return err
		}
	}
	statement += fmt.Sprintf(" IF NOT EXISTS %s (%s)", t.quoted, strings.Join(columns, ", "))
	if len(keys) > 0 {
		statement += " PARTITIONED BY (" + strings.Join(keys, ", ") + ")"
	}
	err := session.Exec(ctx, statement+" STORED AS PARQUET TBLPROPERTIES ("+properties+")")
	if spi.IsFatal(err) {
		return t.unfit("cannot be created: %v", err)
	}
	return err
}

// guess finds the types of some fields, and of any others that the blocks have.
func (t *target) guess(fields []string, blocks []*record.Block) *schema.Guess {
	guess := schema.NewGuess(t.zone, fields)
	for _, block := range blocks {
		guess.Begin(block.Fields)
		for row := range block.Len {
			guess.Add(block, row)
		}
	}
	return guess
}

// typeFor adds what the plan knows of a field to what its first rows show.
func (t *target) typeFor(found schema.Type) string {
	switch known := tables.KindOf(t.input, found.Name); {
	case slices.Contains(t.input.Integers, found.Name):
		return "BIGINT"
	case slices.Contains(t.input.Floats, found.Name):
		return "DOUBLE"
	case found.Kind == schema.Text && known == record.KindNumber:
		found.Kind = schema.Decimal
	case found.Kind == schema.Text && known == record.KindTime:
		found.Kind = schema.Timestamp
	}
	return spell(found)
}

var plainName = regexp.MustCompile(`^\w+$`)

// spell returns the type for a new column, which leaves room for later values.
func spell(t schema.Type) string {
	switch t.Kind {
	case schema.Bool:
		return "BOOLEAN"
	case schema.Long, schema.Decimal: // 3 may be followed by 3.5
		scale := max(min(schema.WideScale, schema.MaxPrecision-t.Whole), t.Scale)
		return fmt.Sprintf("DECIMAL(%d,%d)", schema.MaxPrecision, scale)
	case schema.Double:
		return "DOUBLE"
	case schema.Timestamp:
		return "TIMESTAMP"
	case schema.List:
		return "ARRAY<" + spell(t.Parts[0]) + ">"
	case schema.Struct:
		var names, fields []string
		for _, part := range t.Parts {
			if !plainName.MatchString(part.Name) || slices.ContainsFunc(names, sameName(part.Name)) {
				return "STRING" // the metastore keeps a struct's names unquoted
			}
			names, fields = append(names, part.Name), append(fields, hive.Name(part.Name)+":"+spell(part))
		}
		return "STRUCT<" + strings.Join(fields, ",") + ">"
	}
	return "STRING"
}
