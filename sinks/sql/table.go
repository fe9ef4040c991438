package sql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/tables"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

const (
	// idColumn holds an identity that no fields spell.
	idColumn = "_id"
	// nameColumn is the primary key of a table that we create for rows with a key. The key's own columns cannot be,
	// since they may be null or longer than an index allows.
	nameColumn = "_row"
	// mostIndexes bounds the fields of a key that get an index. MySQL allows a table 64.
	mostIndexes = 16
)

// table is what the server says of one.
type table struct {
	quoted  string
	columns []*column
	indexes []*index
	// own says that weir has made it, and so may add columns. It is known by its comment or, if that has been changed or
	// an older version gave it none, by its primary key.
	own bool
	// scanBy, if set, leads the primary key, where a plain scan would read every page that old rows have left empty.
	scanBy *column
	// hidesRows says that a policy may keep rows from this user.
	hidesRows bool
	// fault, if set, is why no rows can be written to it exactly once.
	fault error
}

type index struct {
	name    string
	unique  bool
	columns []*column
	// odd says that it covers a prefix, an expression or only some rows, or is checked late.
	odd bool
}

// column returns the one for a field, or nil. Letter case counts only where it tells columns apart.
func (t *table) column(field string) *column {
	var alike *column
	for _, c := range t.columns {
		if c.name == field {
			return c
		}
		if alike == nil && strings.EqualFold(c.name, field) {
			alike = c
		}
	}
	return alike
}

func (t *table) columnNames() string {
	return spell(t.columns, ", ", func(_ int, c *column) string { return c.name })
}

// addToIndex adds the next column of an index. One of no name is an expression.
func (t *table) addToIndex(name string, unique, odd bool, columnName string) {
	if len(t.indexes) == 0 || t.indexes[len(t.indexes)-1].name != name {
		t.indexes = append(t.indexes, &index{name: name, unique: unique})
	}
	last, c := t.indexes[len(t.indexes)-1], t.column(columnName)
	last.columns, last.odd = append(last.columns, c), last.odd || odd || c == nil
}

// isIndexed reports whether an index can find the rows of a change.
func (c *change) isIndexed() bool {
	return slices.ContainsFunc(c.table.indexes, func(ix *index) bool {
		return !ix.odd && !slices.ContainsFunc(c.columns[:len(c.keys)], func(key *column) bool {
			return !slices.Contains(ix.columns[:min(len(c.keys), len(ix.columns))], key)
		})
	})
}

// target is a table that has been found fit for a sink's rows.
type target struct {
	*table
	// keys are the columns that find a row. If made is set, that is one column whose text we make up.
	keys []*column
	made bool
	// role is that of the key's fields.
	role role
	put  action
	// looseKey, if set, is a unique key on just those columns that takes different keys for one.
	looseKey *index
	// countable says that we may look whether it has rows.
	countable bool
}

// check decides how rows go into a table, or says how to mend it.
func (s *sink) check(t *table) (*target, error) {
	if t.fault != nil {
		return nil, t.fault
	}
	g := &target{table: t, role: matchedKey}
	switch id, name := t.column(idColumn), t.column(nameColumn); {
	case s.layout.Naming == tables.ByID && id == nil:
		return nil, fmt.Errorf("no fields tell these rows apart, so it needs a column for their identity; give a `key`, or run: "+
			"ALTER TABLE %s ADD %s VARCHAR(32) UNIQUE", t.quoted, quote(s.quoteMark, idColumn))
	case s.layout.Naming == tables.ByID:
		g.keys, g.made = []*column{id}, true
	case s.layout.Naming == tables.ByFields && name != nil:
		g.keys, g.made, g.role = []*column{name}, true, keyCopy
	default:
		if lacking := s.lacking(t, s.layout.Key); len(lacking) > 0 {
			return nil, s.noColumns(t, lacking)
		}
		for _, field := range s.layout.Key {
			c, err := s.columnFor(g, field)
			if err != nil {
				return nil, err
			}
			g.keys = append(g.keys, c)
		}
	}
	for _, field := range s.input.Floats {
		if c := t.column(field); c != nil {
			c.estimates = true
		}
	}
	if err := s.checkFields(g); err != nil || s.layout.Naming == tables.Inserted {
		return g, err
	}
	return g, g.chooseAction(s.acceptCollation)
}

// columnFor returns the column that takes a field.
func (s *sink) columnFor(g *target, field string) (*column, error) {
	c := g.column(field)
	switch {
	case c == nil && !s.canName(field):
		return nil, fmt.Errorf("the field %q has no column and can have none, since %s; rename it", field, s.nameRule)
	case c == nil:
		return nil, fmt.Errorf("the field %q has no column (there are %s); add one, or rename the field or leave it out with `select`",
			field, g.columnNames())
	case c.computed || g.made && c == g.keys[0]:
		return nil, fmt.Errorf("the column %s takes no values from the job; rename the field or leave it out with `select`", c.name)
	}
	return c, nil
}

// checkFields checks the fields that the plan knows of.
func (s *sink) checkFields(g *target) error {
	if s.input.Fields == nil {
		return nil
	}
	given, lacking := slices.Clone(g.keys), s.lacking(g.table, s.input.Fields)
	if len(lacking) > 0 && !g.own {
		return s.noColumns(g.table, lacking)
	}
	for _, field := range s.input.Fields {
		if slices.Contains(lacking, field) {
			continue
		}
		c, err := s.columnFor(g, field)
		if err != nil {
			return err
		}
		given = append(given, c)
	}
	for _, c := range g.columns {
		if !c.nullable && !c.filled && !slices.Contains(given, c) {
			return fmt.Errorf("the column %s needs a value, and rows have no such field; set one, or give the column a default", c.name)
		}
	}
	return nil
}

// chooseAction refuses a unique key that would take two of the job's rows for one, unless that is by a collation
// which the user accepts.
func (g *target) chooseAction(acceptCollation bool) error {
	uniques, fits := 0, false
	for _, ix := range g.indexes {
		if !ix.unique {
			continue
		}
		if uniques++; g.made && !slices.Equal(ix.columns, g.keys) ||
			slices.ContainsFunc(ix.columns, func(c *column) bool { return !slices.Contains(g.keys, c) }) {
			continue
		}
		if len(ix.columns) < len(g.keys) && !ix.odd {
			return fmt.Errorf("its unique key %s is (%s), but rows are told apart by (%s); give the table's key as `key`, or widen it",
				ix.name, names(ix.columns), names(g.keys))
		}
		loose := slices.DeleteFunc(slices.Clone(ix.columns), func(c *column) bool { return c.loose == "" })
		if len(loose) > 0 && (!g.made || g.role == keyCopy) {
			if !acceptCollation {
				return looseKeyError(g.table, ix, loose)
			}
			// It does not fit an upsert, which would overwrite the other key's row. A merge goes by the bytes.
			if !ix.odd {
				g.looseKey = ix
			}
			continue
		}
		if fits = fits || !ix.odd; g.role == matchedKey {
			g.role = uniqueKey
		}
	}
	// With a second unique key, MySQL's upsert would overwrite the row that has that. And every upsert uses up a number
	// of a counter, even where it only updates.
	if g.put = merge; fits && uniques == 1 && !slices.ContainsFunc(g.columns, func(c *column) bool { return c.counter && !slices.Contains(g.keys, c) }) {
		g.put = upsert
	}
	return nil
}

// createTable gives each field a column that can hold its later values too.
func (w *writer) createTable(ctx context.Context, blocks []*record.Block) error {
	key := map[tables.Naming]string{tables.ByFields: nameColumn, tables.ByID: idColumn}[w.layout.Naming]
	fields := slices.Clone(w.input.Fields)
	for _, block := range blocks {
		if w.input.Fields == nil {
			fields = append(fields, block.Fields...)
		}
	}
	var named []string
	taken := map[string]bool{key: true}
	for _, field := range append(fields, w.layout.Key...) {
		if !w.canName(field) && (w.input.Fields != nil || slices.Contains(w.layout.Key, field)) {
			return spi.Fatal(fmt.Errorf("the field %q cannot name a column, since %s; rename it", field, w.nameRule))
		}
		if folded := w.fold(field); !taken[folded] && w.canName(field) {
			taken[folded] = true
			named = append(named, field)
		}
	}
	columns := w.newColumns(named, blocks)
	for i, field := range named {
		at := slices.Index(w.layout.Key, field)
		columns[i].indexed = at >= 0 && at < mostIndexes
	}
	if err := w.session.create(ctx, w.table, columns, w.columnComment(), key); err != nil {
		return fmt.Errorf("cannot create the table %s: %w", w.table, err)
	}
	return nil
}

// typeFor returns the narrowest type that the plan proves, or else the widest of the kind that the first values have.
func (s *sink) typeFor(field string, blocks []*record.Block) string {
	isKey := slices.Contains(s.layout.Key, field)
	switch scale := s.input.Scale(field); {
	case tables.KindOf(s.input, field) == record.KindTime:
	case scale.Int64:
		return s.types[integerKind]
	case scale.Exact && !isKey:
		return s.decimal(scale.Places)
	case slices.Contains(s.input.Floats, field) && !isKey:
		return s.types[float64Kind]
	}
	return s.types[s.kindFor(field, blocks)]
}

func (s *sink) kindFor(field string, blocks []*record.Block) kind {
	found, inexact, floats := record.KindNull, false, true
	var numbers schema.Speller
	cells := newSpeller(s.zone)
	var scratch []record.Value
	for _, block := range blocks {
		for _, v := range block.Column(field, &scratch) {
			if nanos, isTime := v.AsTime(); isTime && nanos%1000 != 0 || found != record.KindNull && !v.IsNull() && v.Kind() != found {
				return textKind
			}
			if found = max(found, v.Kind()); v.Kind() == record.KindNumber {
				inexact = inexact || !v.IsExact() || numbers.LooksLikeFloat(v)
				floats = floats && cells.survives(v, 64)
			}
		}
	}
	if found == record.KindNull {
		found = tables.KindOf(s.input, field)
	}
	switch {
	case found == record.KindTime:
		return instantKind
	case slices.Contains(s.layout.Key, field): // 7 may be followed by "007"
		return textKind
	case found == record.KindNumber && inexact && floats:
		return float64Kind
	case found == record.KindNumber:
		return decimalKind
	case found == record.KindBool:
		return boolKind
	case found >= record.KindList:
		return jsonKind
	}
	return textKind
}
