package elasticsearch

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/elastic/go-elasticsearch/v8/esapi"

	"github.com/weir/weir/record"
)

const (
	requestBytes = 5 << 20
	// patience is how long a busy server is tried again before the engine is told, and shows it in the job's status.
	patience = 5 * time.Second
	// mostRaces is how often a document is sent again after another has mapped one of its new fields first.
	mostRaces = 8
	// A shard works on a request with one thread. So a large delivery goes in up to mostLanes requests at once, and
	// has a lane for each laneActions.
	mostLanes   = 4
	laneActions = 1000
)

// bulk sends actions.
type bulk struct {
	server *server
	ledger *ledger
	// limit is the size of a request, which comes down when the server finds one too large.
	limit    int
	patience time.Duration
}

// round is one attempt at some actions.
type round struct {
	version uint64
	refuse  func(*action, error)
	// lanes is how many requests may be under way at once.
	lanes int
	// again has the actions for the next round.
	again []*action
	// busy is why the server could not take some of them.
	busy error
	// foreign is the highest version in their way that is not ours.
	foreign uint64
}

// run returns nil once each action, of which no two are on one document, is applied or refused. Unless inOrder is
// set, they may reach the server in any order.
func (b *bulk) run(
	ctx context.Context, sequence uint64, actions []*action, inOrder bool, refuse func(*action, error),
) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval = 50 * time.Millisecond
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		for len(actions) > 0 {
			r := round{version: b.ledger.versionOf(sequence), refuse: refuse, lanes: 1}
			if !inOrder {
				r.lanes = max(1, min(mostLanes, len(actions)/laneActions))
			}
			err := b.ledger.dismissWitnesses(ctx, actions)
			if err == nil {
				err = b.send(ctx, &r, actions)
			}
			if err == nil && r.foreign > 0 {
				err = b.ledger.overtake(ctx, sequence, r.foreign)
			}
			if err != nil {
				return struct{}{}, backoff.Permanent(err)
			}
			if actions = r.again; r.busy != nil {
				return struct{}{}, r.busy
			}
		}
		return struct{}{}, nil
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(b.patience))
	return err
}

type bulkAnswer struct {
	Items []struct{ Index, Delete outcome }
}

type outcome struct {
	Status int
	Error  json.RawMessage
}

// bulkCall is one request, and what came of it.
type bulkCall struct {
	actions []*action
	body    []byte
	answer  bulkAnswer
	err     error
}

func (b *bulk) send(ctx context.Context, r *round, actions []*action) error {
	for len(actions) > 0 {
		calls, rest := b.post(ctx, r, actions)
		var unsent []*action
		isBusy := false
		for _, call := range calls {
			refusal := failureIn(call.err)
			switch tooLarge := statusOf(call.err) == http.StatusRequestEntityTooLarge; {
			case tooLarge && len(call.actions) > 1:
				b.limit = min(b.limit, len(call.body)/2)
				unsent = append(unsent, call.actions...)
			case tooLarge && call.actions[0].source != nil:
				a := call.actions[0]
				r.reject(a, fmt.Errorf("the server takes no document of %d bytes: %w", len(a.source), refusal))
			case refusal != nil && refusal.isPassing():
				isBusy = true
				r.busy = call.err
				unsent = append(unsent, call.actions...)
			default:
				if err := b.settleAll(r, call); err != nil {
					return err
				}
			}
		}
		actions = rest
		if unsent != nil {
			actions = append(unsent, rest...)
		}
		if isBusy {
			r.again = append(r.again, actions...)
			return nil
		}
	}
	return nil
}

// post makes one request in each lane, and returns the actions that were in none.
func (b *bulk) post(ctx context.Context, r *round, actions []*action) (calls []*bulkCall, rest []*action) {
	var posting sync.WaitGroup
	share := (len(actions) + r.lanes - 1) / r.lanes
	for len(calls) < r.lanes && len(actions) > 0 {
		body, count := b.encode(actions[:min(share, len(actions))], r.version)
		call := &bulkCall{actions: actions[:count], body: body}
		calls = append(calls, call)
		actions = actions[count:]
		request := esapi.BulkRequest{Body: bytes.NewReader(body), FilterPath: []string{"items.*.status", "items.*.error"}}
		posting.Go(func() { call.err = b.server.call(ctx, "writing", request, &call.answer) })
	}
	posting.Wait()
	return calls, actions
}

func (b *bulk) settleAll(r *round, call *bulkCall) error {
	if call.err != nil {
		return call.err
	}
	if len(call.answer.Items) != len(call.actions) {
		return fmt.Errorf("%s answered %d of %d actions", b.server.address, len(call.answer.Items), len(call.actions))
	}
	for i, item := range call.answer.Items {
		result := item.Index
		if call.actions[i].source == nil {
			result = item.Delete
		}
		if err := b.settle(r, call.actions[i], result); err != nil {
			return err
		}
	}
	return nil
}

// encode returns a request for the first count actions. Its memory is new, since after an early answer the HTTP
// client may go on reading it.
func (b *bulk) encode(actions []*action, version uint64) (body []byte, count int) {
	// An equal version is a repeat of the same action.
	tail := fmt.Appendf(nil, `,"version":%d,"version_type":"external_gte"`, version)
	if b.server.mappingType != "" {
		tail = record.AppendQuoted(append(tail, `,"_type":`...), b.server.mappingType)
	}
	tail = append(tail, "}}\n"...)

	const put, remove, id = `{"index":{"_index":`, `{"delete":{"_index":`, `,"_id":`
	size := 0
	for _, a := range actions {
		more := len(remove+id+`""""`) + len(a.index) + len(a.id) + len(tail) + len(a.source)
		if count > 0 && size+more > b.limit {
			break
		}
		size, count = size+more, count+1
	}
	body = make([]byte, 0, size)
	for _, a := range actions[:count] {
		verb := put
		if a.source == nil {
			verb = remove
		}
		body = record.AppendQuoted(append(body, verb...), a.index)
		body = append(record.AppendQuoted(append(body, id...), a.id), tail...)
		if a.source != nil {
			body = append(append(body, a.source...), '\n')
		}
	}
	return body, count
}

// currentVersion matches how every server words a conflict. The id comes earlier in the reason, and may look alike.
var currentVersion = regexp.MustCompile(`(?s)^.*current (?:version )?\[(\d+)\]`)

func (b *bulk) settle(r *round, a *action, result outcome) error {
	if result.Status/100 == 2 || a.source == nil && result.Status == http.StatusNotFound && result.Error == nil {
		a.stored = a.source != nil
		return nil
	}
	f := b.server.failure(result.Status, result.Error)
	if match := currentVersion.FindStringSubmatch(f.reason); f.status == http.StatusConflict && match != nil {
		if current, _ := strconv.ParseUint(match[1], 10, 64); !b.ledger.isOurs(current) {
			r.again, r.foreign = append(r.again, a), max(r.foreign, current)
		}
		return nil
	}
	switch {
	case a.source == nil && f.kind == "index_not_found_exception":
		return nil
	case a.source != nil && f.lostMappingRace() && a.races < mostRaces:
		a.races++
		r.again = append(r.again, a)
		return nil
	case a.source != nil && f.blamesDocument():
		r.reject(a, f)
		return nil
	}
	err := fmt.Errorf("writing to index %s at %s: %w", a.index, b.server.address, f)
	if f.blamesDataStream() {
		return dataStreamError(err)
	}
	if !f.isPassing() {
		return err
	}
	r.again, r.busy = append(r.again, a), err
	return nil
}

func (r *round) reject(a *action, reason error) {
	r.refuse(a, reason)
	if a.withdraws {
		r.again = append(r.again, &action{address: a.address, block: a.block, row: a.row})
	} else if a.replaced != nil {
		r.again = append(r.again, a.replaced)
	}
}
