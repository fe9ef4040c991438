package elasticsearch

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/elastic/go-elasticsearch/v8/esapi"
)

// page is the answer to a search. That to a refresh has only Shards.
type page struct {
	ScrollID string                                  `json:"_scroll_id"`
	TimedOut bool                                    `json:"timed_out"`
	Shards   struct{ Total, Successful, Failed int } `json:"_shards"`
	Hits     struct{ Hits []stored }
}

// refresh lets searches see all that has been written.
func (s *server) refresh(ctx context.Context, index string) error {
	var answer page
	err := s.call(ctx, "refreshing", request{http.MethodPost, indexPath(index, "_refresh"), nil}, &answer)
	// The total counts replicas that no node holds.
	if err == nil && answer.Shards.Failed > 0 {
		err = fmt.Errorf("refreshing at %s: some shards did not answer", s.address)
	}
	return err
}

// search fails unless every shard has answered.
func (s *server) search(ctx context.Context, search esapi.Request) (page, error) {
	var answer page
	err := s.call(ctx, "searching", search, &answer)
	// A shard that is missing or still starting is not counted as failed.
	if err == nil && (answer.TimedOut || answer.Shards.Failed > 0 || answer.Shards.Successful < answer.Shards.Total) {
		err = fmt.Errorf("searching at %s: some shards did not answer", s.address)
	}
	return answer, err
}

// scroll passes all that a search finds to visit, a page at a time.
func (s *server) scroll(ctx context.Context, index string, search object, visit func([]stored) error) error {
	var next esapi.Request = request{http.MethodPost, indexPath(index, "_search") + "?scroll=2m", search}
	var id string
	defer func() {
		if id != "" {
			// If this fails, the scroll expires by itself.
			_ = s.exchange(ctx, esapi.ClearScrollRequest{Body: jsonBody(object{"scroll_id": []string{id}})}, nil)
		}
	}()
	for {
		found, err := s.search(ctx, next)
		id = cmp.Or(found.ScrollID, id)
		if err == nil {
			err = visit(found.Hits.Hits)
		}
		if err != nil || len(found.Hits.Hits) < pageSize {
			return err
		}
		next = esapi.ScrollRequest{Body: jsonBody(object{"scroll": "2m", "scroll_id": id})}
	}
}
