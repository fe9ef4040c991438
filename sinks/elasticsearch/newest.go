package elasticsearch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/elastic/go-elasticsearch/v8/esapi"
)

// Under a rule other than windowsApart, each document is marked with its job and window.
const (
	jobField    = "weir_job"
	windowField = "weir_window_end"
	pageSize    = 1000
)

var markFields = []string{jobField, windowField}

// stored is a document as the server has it.
type stored struct {
	Index string `json:"_index"`
	ID    string `json:"_id"`
	Mark  struct {
		Job       string `json:"weir_job"`
		WindowEnd int64  `json:"weir_window_end"`
	} `json:"_source"`
	Error json.RawMessage
}

// dropOutdated takes out the actions that a newer window has overtaken, and leaves the others in order of window.
func (w *writer) dropOutdated(ctx context.Context) error {
	if w.rule == windowsApart {
		return nil
	}
	// Only a row that is older than one of an earlier delivery can meet a newer document.
	var late []address
	if w.rule == newestPerKey {
		for _, a := range w.actions {
			if newest, known := w.ledger.Newest[a.index]; known && a.windowEnd < newest {
				late = append(late, a.address)
			}
		}
	}
	held, err := w.storedWindows(ctx, late)
	if err != nil {
		return err
	}
	w.actions = slices.DeleteFunc(w.actions, func(a action) bool {
		if a.source == nil || w.ledger.sawWindow(a.index, a.windowEnd) {
			return false
		}
		w.refuse(&a, errors.New("index "+a.index+" is too old to tell whether it holds a newer window"))
		return true
	})
	w.actions = slices.DeleteFunc(w.actions, func(a action) bool {
		newest := w.ledger.Newest[a.index]
		if w.rule == newestPerKey {
			// A window beyond our newest was left by an earlier instance.
			end, found := held[a.address]
			return found && a.windowEnd < end && end <= newest
		}
		if a.windowEnd == newest {
			w.sweeper.schedule(a.index, newest)
		}
		return a.windowEnd != newest
	})
	slices.SortStableFunc(w.actions, func(a, b action) int { return cmp.Compare(a.windowEnd, b.windowEnd) })
	return nil
}

// storedWindows returns the window's end for each of these documents that is ours. It sees writes at once.
func (w *writer) storedWindows(ctx context.Context, addresses []address) (map[address]int64, error) {
	ends := map[address]int64{}
	for page := range slices.Chunk(addresses, pageSize) {
		wanted := make([]object, len(page))
		for i, a := range page {
			wanted[i] = object{"_index": a.index, "_id": a.id, "_source": markFields}
			if w.server.mappingType != "" {
				wanted[i]["_type"] = w.server.mappingType
			}
		}
		var answer struct{ Docs []stored }
		if err := w.server.call(ctx, "reading documents", esapi.MgetRequest{Body: jsonBody(object{"docs": wanted})}, &answer); err != nil {
			return nil, err
		}
		if len(answer.Docs) != len(page) {
			return nil, fmt.Errorf("%s answered for %d of %d documents", w.server.address, len(answer.Docs), len(page))
		}
		for i, document := range answer.Docs {
			if document.Error != nil {
				if f := w.server.failure(0, document.Error); f.kind != "index_not_found_exception" {
					return nil, fmt.Errorf("reading index %s at %s: %s: %q", page[i].index, w.server.address, f.kind, f.shown)
				}
			} else if document.Mark.Job == w.job {
				ends[page[i]] = document.Mark.WindowEnd
			}
		}
	}
	return ends, nil
}

// sweeper deletes the job's documents that are not of an index's newest window. Doing so twice does no harm.
type sweeper struct {
	job  string
	bulk *bulk
	// due and swept have the newest window's end, by index.
	due, swept map[string]int64
}

func (s *sweeper) schedule(index string, newest int64) {
	if end, known := s.swept[index]; !known || end != newest {
		s.due[index] = newest
	}
}

func (s *sweeper) sweep(ctx context.Context, sequence uint64) error {
	if len(s.due) == 0 {
		return nil
	}
	if err := s.bulk.ledger.prepare(ctx, sequence); err != nil {
		return err
	}
	for index, newest := range s.due {
		if err := s.sweepIndex(ctx, sequence, index, newest); err != nil {
			return fmt.Errorf("deleting the rows of older windows from index %s: %w", index, err)
		}
	}
	clear(s.swept)
	maps.Copy(s.swept, s.due)
	clear(s.due)
	return nil
}

// page is the answer to a search. That to a refresh has only Shards.
type page struct {
	ScrollID string               `json:"_scroll_id"`
	TimedOut bool                 `json:"timed_out"`
	Shards   struct{ Failed int } `json:"_shards"`
	Hits     struct{ Hits []stored }
}

func (s *server) readPage(ctx context.Context, doing string, request esapi.Request) (page, error) {
	var answer page
	err := s.call(ctx, doing, request, &answer)
	if err == nil && (answer.TimedOut || answer.Shards.Failed > 0) {
		err = fmt.Errorf("%s at %s: some shards did not answer", doing, s.address)
	}
	return answer, err
}

func (s *sweeper) sweepIndex(ctx context.Context, sequence uint64, index string, newest int64) error {
	server, path := s.bulk.server, []string{url.PathEscape(index)}
	// Without a refresh, a search would show replaced documents as they were before.
	if _, err := server.readPage(ctx, "refreshing", esapi.IndicesRefreshRequest{Index: path}); err != nil {
		return err
	}
	isMarked := object{"exists": object{"field": windowField}}
	probe, err := server.readPage(ctx, "searching", esapi.SearchRequest{Index: path, Body: jsonBody(object{
		"query": isMarked, "size": 1, "sort": []string{"_doc"}, "_source": markFields,
	})})
	if err != nil {
		return err
	}
	query := object{"filter": isMarked, "must_not": object{"term": object{windowField: newest}}}
	if len(probe.Hits.Hits) == 0 {
		// The index's mappings leave the mark unsearchable, so every document must be looked at.
		query = object{"filter": object{"match_all": object{}}}
	}
	search := object{"query": object{"bool": query}, "size": pageSize, "sort": []string{"_doc"}, "_source": markFields}
	return server.scroll(ctx, path, search, func(documents []stored) error {
		var deletes []*action
		for _, document := range documents {
			if document.Mark.Job == s.job && document.Mark.WindowEnd != newest {
				deletes = append(deletes, &action{address: address{document.Index, document.ID}})
			}
		}
		return s.bulk.run(ctx, sequence, deletes, nil)
	})
}

// scroll passes all that a search finds to visit, a page at a time.
func (s *server) scroll(ctx context.Context, path []string, search object, visit func([]stored) error) error {
	var request esapi.Request = esapi.SearchRequest{Index: path, Scroll: 2 * time.Minute, Body: jsonBody(search)}
	var id string
	defer func() {
		if id != "" {
			// If this fails, the scroll expires by itself.
			_ = s.exchange(ctx, esapi.ClearScrollRequest{Body: jsonBody(object{"scroll_id": []string{id}})}, nil)
		}
	}()
	for {
		found, err := s.readPage(ctx, "searching", request)
		id = cmp.Or(found.ScrollID, id)
		if err == nil {
			err = visit(found.Hits.Hits)
		}
		if err != nil || len(found.Hits.Hits) < pageSize {
			return err
		}
		request = esapi.ScrollRequest{Body: jsonBody(object{"scroll": "2m", "scroll_id": id})}
	}
}
