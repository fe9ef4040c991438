package inspect

import (
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/state"
	"github.com/weir/weir/record"
)

// Shard is the state of some of a reducer's key groups, in a running reducer or read back from a commit.
type Shard struct {
	Plan       *job.Reducer
	Zone       *time.Location
	State      *state.State
	Watermarks checkpoint.Watermarks
}

// eachRow gives take the rows that have some keys, or all if there are none. It makes an operator of its own, since a
// running one may keep what it reads.
func (s Shard) eachRow(keys []string, take func(block *record.Block, row int)) {
	by := s.Plan.Output.By
	matcher := keyMatcher{zone: s.Zone, keys: keys, texts: make([]string, len(by))}
	columns := make([][]record.Value, len(by))
	scratch := make([][]record.Value, len(by))
	emitter := job.RowsTo(func(block *record.Block) {
		for i, field := range by {
			columns[i] = block.Column(field, &scratch[i])
		}
		for row := range block.Len {
			if len(keys) == 0 || matcher.matches(columns, row) {
				take(block, row)
			}
		}
	})
	env := s.Plan.OperatorEnv(s.Watermarks.At(s.State.Now()))
	s.Plan.NewOperator(env, s.State, emitter).Rows(true)
}

// keyMatcher compares rows with [Query.Keys].
type keyMatcher struct {
	zone  *time.Location
	keys  []string
	texts []string
}

func (m *keyMatcher) matches(columns [][]record.Value, row int) bool {
	for i, column := range columns {
		m.texts[i] = m.spell(column[row])
	}
	if len(m.keys) <= len(m.texts) && slices.Equal(m.texts[:len(m.keys)], m.keys) {
		return true
	}
	return slices.ContainsFunc(m.keys, func(key string) bool {
		isEmpty := key == shownEmpty && len(m.texts) == 1 && m.texts[0] == ""
		return isEmpty || isJoined(key, m.texts, ",") || isJoined(key, m.texts, shownSeparator)
	})
}

func (m *keyMatcher) spell(v record.Value) string {
	if text, isText := v.AsText(); isText {
		return text
	}
	if v.IsNull() {
		return nullKey
	}
	return string(v.AppendKeyText(nil, m.zone))
}

// isJoined reports whether key is the values with a separator between them, without joining them for each row.
func isJoined(key string, values []string, separator string) bool {
	for i, value := range values {
		found := true
		if i > 0 {
			key, found = strings.CutPrefix(key, separator)
		}
		if !found || !strings.HasPrefix(key, value) {
			return false
		}
		key = key[len(value):]
	}
	return key == ""
}

// appendRow appends a row as JSON, with the name of its step unless label is empty.
func appendRow(dst []byte, block *record.Block, row int, label string, zone *time.Location) []byte {
	fields := block.Record(row).Fields()
	if label != "" {
		fields = append(fields, record.Field{Name: "_step", Value: record.Text(label)})
	}
	return record.Object(fields).AppendJSON(dst, zone)
}
