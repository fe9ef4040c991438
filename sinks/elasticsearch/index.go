package elasticsearch

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/itchyny/timefmt-go"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// indexName is the name of an index, or a layout for names.
type indexName struct {
	text     string
	isLayout bool

	// The name that was last filled in, and the second that it is for.
	filled string
	second int64
	buffer []byte
}

func planIndex(option string, p *spi.Planner) (indexName, error) {
	index := indexName{text: option, isLayout: strings.Contains(option, "%")}
	origin := ""
	if option == "" {
		index.text, origin = strings.ToLower(p.Job), ", taken from the job's name,"
	}
	if index.isLayout && p.Input.Time == spi.NoTime {
		return index, spi.BadOption("index", "%q needs each row's time, and running totals have none; use a plain name, or a window", option)
	}
	// Fields of one digit bring out padding with spaces.
	name := index.at(time.Date(2001, 2, 3, 4, 5, 6, 0, time.UTC).UnixNano(), p.Zone)
	var rule string
	switch {
	case index.isLayout && strings.Contains(name, "%"):
		rule = "holds a directive that strftime lacks"
	case name != strings.ToLower(name):
		rule = "must be in lower case"
	case strings.ContainsAny(name, `\/*?"<>| ,#:`) || strings.ContainsFunc(name, unicode.IsControl):
		rule = `cannot hold a space or any of \ / * ? " < > | , # :`
	case strings.Trim(name, ".") == "" || strings.ContainsAny(name[:1], "-_+"):
		rule = "cannot start with -, _ or +, or be only dots"
	case len(name) > 255:
		rule = "is longer than 255 bytes"
	default:
		return indexName{text: index.text, isLayout: index.isLayout}, nil
	}
	return index, spi.BadOption("index", "the name %q%s %s", name, origin, rule)
}

// section returns what names the index of a time for [tables.Plan], or nil if there is only one.
func (n *indexName) section(zone *time.Location) func(int64) string {
	if !n.isLayout {
		return nil
	}
	layout := n.text
	return func(unixNanos int64) string { return (&indexName{text: layout, isLayout: true}).at(unixNanos, zone) }
}

// named returns a copy of a name that outlives its delivery, and is the same one for a run of rows.
func (n *indexName) named(name string) string {
	if name != n.filled {
		n.filled = strings.Clone(name)
	}
	return n.filled
}

func (n *indexName) at(unixNanos int64, zone *time.Location) string {
	if !n.isLayout {
		return n.text
	}
	if second := time.Unix(0, unixNanos).Unix(); n.filled == "" || second != n.second {
		n.second, n.buffer = second, timefmt.AppendFormat(n.buffer[:0], time.Unix(second, 0).In(zone), n.text)
		// The names of months and days start with a capital.
		if !strings.EqualFold(record.View(n.buffer), n.filled) {
			n.filled = strings.ToLower(string(n.buffer))
		}
	}
	return n.filled
}

// indexPath returns the path of a request about an index.
func indexPath(index string, more ...string) (path string) {
	for _, part := range append([]string{index}, more...) {
		// Servers before Elasticsearch 8 read a plus as a space.
		path += "/" + strings.ReplaceAll(url.PathEscape(part), "+", "%2B")
	}
	return path
}

// presence is what came of looking for an index.
type presence int

const (
	existed presence = iota
	created
	// forbidden means that the job has no right to create the index. The server may have it, or make it by itself.
	forbidden
)

// ensureIndex creates an index if it is missing. times are the paths of the time fields in its first rows.
func (s *server) ensureIndex(ctx context.Context, index string, times []string) (presence, error) {
	err := s.call(ctx, "looking for index "+index, request{http.MethodHead, indexPath(index), nil}, nil)
	if status := statusOf(err); status != http.StatusNotFound && status != http.StatusForbidden {
		return existed, err
	}
	mappings, err := s.firstMappings(ctx, index, times)
	if err != nil {
		return existed, err
	}
	create := func(settings object) error {
		definition := object{"settings": settings, "mappings": mappings}
		return s.call(ctx, "creating index "+index, request{http.MethodPut, indexPath(index), definition}, nil)
	}
	// While the server remembers a delete, a delayed write cannot bring the document back.
	err = create(object{"index.gc_deletes": "6h"})
	if isRefusal(err) && strings.Contains(failureIn(err).reason, "index.gc_deletes") {
		s.log.Info("the server does not let index.gc_deletes be set, so its own value applies", "index", index)
		err = create(object{})
	}
	switch refusal := failureIn(err); {
	case refusal == nil:
		return created, err
	case strings.HasSuffix(refusal.kind, "already_exists_exception") || strings.Contains(refusal.reason, "already exists"):
		return created, nil
	case refusal.blamesDataStream():
		return existed, dataStreamError(err)
	case refusal.lacksRight():
		s.log.Info("this user may not create the index, so its mappings are left to the server", "index", index)
		return forbidden, nil
	default:
		return existed, err
	}
}

// readSettings returns the settings that an index has been given. For an alias of several indexes it returns none.
func (s *server) readSettings(ctx context.Context, index string) (object, error) {
	var found map[string]struct{ Settings object }
	get := request{http.MethodGet, indexPath(index, "_settings") + "?flat_settings=true", nil}
	err := s.call(ctx, "reading the settings of index "+index, get, &found)
	if all := slices.Collect(maps.Values(found)); len(all) == 1 {
		return all[0].Settings, err
	}
	return nil, err
}
