package elasticsearch

import (
	"slices"
	"strings"

	"github.com/weir/weir/record"
)

// metadataFields returns the names that a server keeps for itself. major is that of Elasticsearch, or of the release
// that an OpenSearch is like. A document with such a field is refused, and Elasticsearch 2 may map the field even so.
func metadataFields(major int) []string {
	names := []string{"_id", "_index", "_source", "_version", "_routing", "_field_names"}
	if major < 7 {
		names = append(names, "_uid", "_all", "_parent", "_timestamp", "_ttl")
	}
	if major < 8 {
		names = append(names, "_type")
	}
	if major >= 6 {
		names = append(names, "_seq_no", "_primary_term", "_ignored", "_nested_path", "_data_stream_timestamp")
	}
	return names
}

// storedNames returns the names of a row's fields in its document: that of a metadata field ends in as many
// underscores as make it new. Stored documents depend on this.
func (s *server) storedNames(fields []string) []string {
	var stored []string
	for i, field := range fields {
		first, _, _ := strings.Cut(field, ".")
		if !slices.Contains(s.metadata, first) {
			continue
		}
		if stored == nil {
			stored = slices.Clone(fields)
		}
		rest := field[len(first):]
		for slices.Contains(fields, stored[i]) {
			first += "_"
			stored[i] = first + rest
		}
	}
	if stored == nil {
		return fields
	}
	return stored
}

// hasDots reports whether a name anywhere in a value holds a dot.
func hasDots(v record.Value) bool {
	return slices.ContainsFunc(v.Items(), hasDots) || slices.ContainsFunc(v.Fields(), func(f record.Field) bool {
		return strings.Contains(f.Name, ".") || hasDots(f.Value)
	})
}

// nested turns each name such as user.name into an object, which is how Elasticsearch 5 and later read it.
func nested(v record.Value) record.Value {
	if !hasDots(v) {
		return v
	}
	if v.Kind() == record.KindList {
		items := make([]record.Value, len(v.Items()))
		for i, item := range v.Items() {
			items[i] = nested(item)
		}
		return record.List(items)
	}
	fields := gather(v.Fields())
	for i := range fields {
		fields[i].Value = nested(fields[i].Value)
	}
	return record.Object(fields)
}

// gather moves each field with a dotted name into the object that its first part names. Where that part is empty, or
// names some other value, the field stays, and the server refuses the document as later ones would.
func gather(fields []record.Field) []record.Field {
	var gathered []record.Field
	places := map[string]int{}
	for _, field := range fields {
		if !strings.Contains(field.Name, ".") {
			places[field.Name] = len(gathered)
			gathered = append(gathered, field)
		}
	}
	inner := map[int][]record.Field{}
	for _, field := range fields {
		first, rest, dotted := strings.Cut(field.Name, ".")
		if !dotted {
			continue
		}
		place, exists := places[first]
		holdsOther := exists && !gathered[place].Value.IsNull() && gathered[place].Value.Kind() != record.KindObject
		if first == "" || rest == "" || holdsOther {
			gathered = append(gathered, field)
			continue
		}
		if !exists {
			place = len(gathered)
			places[first] = place
			gathered = append(gathered, record.Field{Name: first})
		}
		inner[place] = append(inner[place], record.Field{Name: rest, Value: field.Value})
	}
	for place, moved := range inner {
		gathered[place].Value = record.Object(record.Unique(slices.Concat(gathered[place].Value.Fields(), moved)))
	}
	return gathered
}
