package elasticsearch

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/weir/weir/record"
)

// The sink maps fields by dynamic templates, of which the first that matches counts. Those in a request to create an
// index go before those of the user's index templates, or replace them. So the sink creates an index with only
// markField, and adds its templates behind the user's in a second step. Whichever writer finds an index between the two
// steps does the second.
const (
	// markField is an object that no document has. It marks an index of the sink's making.
	markField = "weir_index"
	// textTemplate marks one that has the sink's templates.
	textTemplate = "weir_text"

	// mostFields is how many an index takes by default.
	mostFields        = 1000
	fieldLimitSetting = "index.mapping.total_fields.limit"
)

// mapping is the part of an index's mappings that the sink reads.
type mapping struct {
	Templates  []object               `json:"dynamic_templates"`
	TTL        struct{ Enabled bool } `json:"_ttl"`
	Dynamic    any
	Properties map[string]*mapping
}

// settles reports whether the mappings have a field, or say what is to become of a new one in its object.
func (m *mapping) settles(path string) bool {
	first, rest, isInner := strings.Cut(path, ".")
	field := m.Properties[first]
	return m.Dynamic != nil || field != nil && (!isInner || field.settles(rest))
}

func (m *mapping) hasUsersTemplates() bool {
	for _, template := range m.Templates {
		for name := range template {
			if !strings.HasPrefix(name, "weir_") {
				return true
			}
		}
	}
	return false
}

func (m *mapping) placeOf(name string) int {
	return slices.IndexFunc(m.Templates, func(template object) bool { return template[name] != nil })
}

func (m *mapping) hasTemplateFor(path string) bool {
	for _, template := range m.Templates {
		for _, rule := range template {
			if rule, ok := rule.(object); ok && rule["path_match"] == path {
				return true
			}
		}
	}
	return false
}

// ownTemplates returns the sink's dynamic templates for an index whose times are at these paths.
func (s *server) ownTemplates(times []string) (templates []object) {
	// A term is at most 32,766 bytes, and a character takes up to four.
	const longestTerm = 8191
	keyword, words := object{"type": "keyword", "ignore_above": longestTerm}, object{"type": "text"}
	if s.major < 5 {
		keyword = object{"type": "string", "index": "not_analyzed", "ignore_above": longestTerm}
		words = object{"type": "string"}
	}
	text := maps.Clone(keyword)
	text["fields"] = object{"text": words}
	// A field that starts as a long would cut off the fractions of later values.
	number := object{"type": "double", "fields": object{"exact": keyword}}

	for i, path := range times {
		templates = append(templates, timeTemplate(i, path))
	}
	return append(templates,
		object{textTemplate: object{"match_mapping_type": "string", "mapping": text}},
		// The detection of dates stays on, since the user's templates may count on it.
		object{"weir_text_like_dates": object{"match_mapping_type": "date", "mapping": text}},
		object{"weir_integers": object{"match_mapping_type": "long", "mapping": number}},
		object{"weir_decimals": object{"match_mapping_type": "double", "mapping": number}},
	)
}

// timeTemplate maps a field as a date. Its name differs from those before it by its place.
func timeTemplate(place int, path string) object {
	return object{fmt.Sprint("weir_time_", place): object{"path_match": path, "mapping": object{"type": "date"}}}
}

// firstMappings returns the mappings with which to create an index.
func (s *server) firstMappings(ctx context.Context, index string, times []string) (object, error) {
	mappings := object{"properties": object{markField: object{"type": "object", "enabled": false}}}
	// A server looks at rights first, so with the index still missing these say whether a second step is allowed.
	_, readErr := s.readMapping(ctx, index)
	for _, err := range []error{readErr, s.putMapping(ctx, index, object{"properties": object{}})} {
		if err != nil && !isRefusal(err) {
			return nil, err
		}
		if err != nil && statusOf(err) != http.StatusNotFound {
			mappings = object{"dynamic_templates": s.ownTemplates(times)}
		}
	}
	if s.mappingType != "" {
		mappings = object{s.mappingType: mappings}
	}
	return mappings, nil
}

// readMapping returns nothing for an alias, whose index the sink cannot have made.
func (s *server) readMapping(ctx context.Context, index string) (mapping, error) {
	doing, get := "reading the mappings of index "+index, request{http.MethodGet, indexPath(index, "_mapping"), nil}
	if s.mappingType == "" {
		var found map[string]struct{ Mappings mapping }
		err := s.call(ctx, doing, get, &found)
		return found[index].Mappings, err
	}
	var found map[string]struct{ Mappings map[string]mapping }
	err := s.call(ctx, doing, get, &found)
	return found[index].Mappings[s.mappingType], err
}

func (s *server) putMapping(ctx context.Context, index string, change object) error {
	path := indexPath(index, "_mapping")
	if s.mappingType != "" {
		path = indexPath(index, "_mapping", s.mappingType)
	}
	return s.call(ctx, "mapping the fields of index "+index, request{http.MethodPut, path, change}, nil)
}

// completeMappings gives an index of the sink's making what it lacks of the sink's mappings, which may be only those
// for times that its first rows did not have. A refusal is only logged: the documents are whole either way.
func (s *server) completeMappings(ctx context.Context, index string, times []string) error {
	found, err := s.readMapping(ctx, index)
	if err == nil && (found.placeOf(textTemplate) >= 0 || found.Properties[markField] != nil) {
		err = s.addTemplates(ctx, index, found, times)
		if err == nil {
			err = s.raiseFieldLimit(ctx, index)
		}
	}
	// A block, as for a full disk, may be lifted just before the first document comes.
	if isRefusal(err) && failureIn(err).kind != "cluster_block_exception" {
		s.log.Info("some of the index's mappings are left to the server", "error", err)
		return nil
	}
	return err
}

func (s *server) addTemplates(ctx context.Context, index string, found mapping, times []string) error {
	templates := found.Templates
	switch text := found.placeOf(textTemplate); {
	case text < 0:
		templates = slices.Concat(templates, s.ownTemplates(times))
	case s.mappingType != "":
		// Elasticsearch 2 would put a new template behind that for text.
		return s.addDateFields(ctx, index, found, times)
	default:
		for _, path := range times {
			if !found.hasTemplateFor(path) {
				templates = slices.Insert(slices.Clone(templates), text, timeTemplate(len(templates), path))
			}
		}
	}
	if len(templates) == len(found.Templates) {
		return nil
	}
	return s.putMapping(ctx, index, object{"dynamic_templates": templates})
}

// addDateFields maps times outright, unless a template of the user's might have mapped them otherwise.
func (s *server) addDateFields(ctx context.Context, index string, found mapping, times []string) error {
	for _, path := range times {
		if found.hasUsersTemplates() || found.hasTemplateFor(path) || found.settles(path) {
			continue
		}
		change := object{"type": "date"}
		for _, name := range slices.Backward(strings.Split(path, ".")) {
			change = object{"properties": object{name: change}}
		}
		if err := s.putMapping(ctx, index, change); err != nil {
			return err
		}
	}
	return nil
}

// raiseFieldLimit makes room for the sub-field that the sink gives each field, unless the user has chosen a limit.
func (s *server) raiseFieldLimit(ctx context.Context, index string) error {
	if s.major < 5 {
		return nil
	}
	found, err := s.readSettings(ctx, index)
	if err != nil || found[fieldLimitSetting] != nil {
		return err
	}
	put := request{http.MethodPut, indexPath(index, "_settings"), object{fieldLimitSetting: 2 * mostFields}}
	return s.call(ctx, "raising the limit on fields of index "+index, put, nil)
}

// timePaths lists the fields that hold times.
func (s *server) timePaths(blocks []*record.Block) []string {
	paths := map[string]bool{}
	var path []byte
	var visit func(v record.Value)
	visit = func(v record.Value) {
		if v.Kind() == record.KindTime && !paths[string(path)] && !bytes.Contains(path, []byte("*")) {
			paths[string(path)] = true
		}
		for _, item := range v.Items() {
			visit(item)
		}
		for _, field := range v.Fields() {
			above := len(path)
			path = append(append(path, '.'), field.Name...)
			visit(field.Value)
			path = path[:above]
		}
	}
	for _, block := range blocks {
		for i, name := range s.storedNames(block.Fields) {
			path = append(path[:0], name...)
			for _, v := range block.Columns[i] {
				visit(v)
			}
		}
	}
	return slices.Sorted(maps.Keys(paths))
}
