package elasticsearch

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/weir/weir/plugin/spi"
)

// dataStreamError is for a name that is, or would become, that of a data stream.
func dataStreamError(cause error) error {
	return spi.Fatal(fmt.Errorf("%w; a data stream takes no versions or deletes, so writes to it could not be exact: "+
		"choose another index, or give this name an index template of higher priority that has no data_stream", cause))
}

// blamesDataStream reports whether a creation or a write failed because the name is one for a data stream.
func (f *failure) blamesDataStream() bool {
	// Other reasons may quote a record, so only their start is the server's own.
	return strings.HasPrefix(f.reason, "only write ops with an op_type of create") ||
		strings.HasPrefix(f.reason, "cannot create index") && strings.Contains(f.reason, "creates data streams only")
}

// refuseDataStream finds at the start what the first write would. Without the rights to look, it is left to that write.
func (s *server) refuseDataStream(ctx context.Context, index string) error {
	if s.major < 7 {
		return nil
	}
	var behind map[string]struct {
		DataStream string `json:"data_stream"`
	}
	get := request{http.MethodGet, indexPath(index) + "?filter_path=*.data_stream", nil}
	err := s.call(ctx, "looking for index "+index, get, &behind)
	for _, backing := range behind {
		if backing.DataStream == index {
			return dataStreamError(fmt.Errorf("%s at %s is a data stream", index, s.address))
		}
	}
	if statusOf(err) == http.StatusNotFound {
		err = s.refuseDataStreamTemplate(ctx, index)
	}
	if isRefusal(err) {
		return nil
	}
	return err
}

func (s *server) refuseDataStreamTemplate(ctx context.Context, index string) error {
	type template struct {
		Name  string
		Rules struct {
			Patterns   []string `json:"index_patterns"`
			Priority   int64
			DataStream object `json:"data_stream"`
		} `json:"index_template"`
	}
	var answer struct {
		Templates []template `json:"index_templates"`
	}
	get := request{http.MethodGet, "/_index_template", nil}
	if err := s.call(ctx, "reading the index templates", get, &answer); err != nil {
		return err
	}
	// Only * is special in the server's patterns. The other signs that path.Match knows, but for [, are in no name.
	matches := func(pattern string) bool {
		matched, _ := path.Match(strings.ReplaceAll(pattern, "[", `\[`), index)
		return matched
	}
	var chosen *template
	for _, t := range answer.Templates {
		if slices.ContainsFunc(t.Rules.Patterns, matches) && (chosen == nil || t.Rules.Priority > chosen.Rules.Priority) {
			chosen = &t
		}
	}
	if chosen == nil || chosen.Rules.DataStream == nil {
		return nil
	}
	cause := fmt.Errorf("the index template %q at %s would make %s a data stream", chosen.Name, s.address, index)
	return dataStreamError(cause)
}
