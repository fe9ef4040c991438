package elasticsearch

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/plugin/spi"
)

const (
	mostWitnesses = 4
	// sampleSize is how many documents a search brings, from which to choose witnesses.
	sampleSize = 100
	// thoroughEvery is how often a check also brings the note up to date.
	thoroughEvery = 5 * time.Second
	// shortestRetention is the age below which no policy is taken to have deleted an index.
	shortestRetention = 24 * time.Hour
)

// watch notices that an index has been deleted, made anew or emptied.
//
// The index gets no marker, which users would find among their documents. Instead the note names a few witnesses:
// documents that the job has written, has read back, and has not removed. While one of them is there, all is well. When
// all are gone, they may have expired or been deleted singly, so that is a loss only if the index is missing, is
// another, or is empty. A witness leaves the note before its removal is sent, so the job's own removals are no loss.
//
// Of a layout's indexes only the one for the present is watched, since retention deletes the older ones.
type watch struct {
	server *server
	ledger *ledger
	index  indexName
	zone   *time.Location
	now    func() time.Time
	// due is when to be thorough next, and resting until when not to look at all.
	due, resting time.Time
}

// watched is what the note says of the index.
type watched struct {
	// Address is the server's, since an edit of a step with an id may change it and keep the note.
	Address   string   `json:"address"`
	Index     string   `json:"index"`
	Witnesses []string `json:"witnesses"`
	// Chosen is when the witnesses were, in Unix seconds.
	Chosen int64 `json:"chosen"`
	life
}

// life tells an index from another of its name, and says whether it may expire.
type life struct {
	// UUID is empty if the settings could not be read.
	UUID string `json:"uuid"`
	// Created is in Unix milliseconds.
	Created int64 `json:"created"`
	// Managed says that the index has a lifecycle policy, or may have.
	Managed bool `json:"managed"`
}

// check returns a [spi.Lost] error if the index has lost the job's documents. It must precede each write, after
// which an emptied index would no longer be empty.
func (w *watch) check(ctx context.Context) error {
	now := w.now()
	if now.Before(w.resting) {
		return nil
	}
	due := !now.Before(w.due)
	if due {
		w.due = now.Add(thoroughEvery)
	}
	return w.excuse(w.look(ctx, due))
}

// wrote chooses witnesses after a delivery, if there are none.
func (w *watch) wrote(ctx context.Context, actions []*action) error {
	if len(w.witnesses()) > 0 || w.now().Before(w.resting) {
		return nil
	}
	index := w.present()
	var ids []string
	for _, a := range actions {
		if a.stored && a.index == index {
			ids = append(ids, a.id)
		}
	}
	if len(ids) > 0 {
		return w.excuse(w.choose(ctx, index, ids))
	}
	// The delivery may have removed the last witness, and left other documents.
	if w.ledger.Watched.Index == index && len(w.ledger.Watched.Witnesses) == 0 {
		return w.excuse(w.chooseBySearch(ctx, index))
	}
	return nil
}

// excuse lets the job write on where the server will not answer the watch's questions.
func (w *watch) excuse(err error) error {
	if f := failureIn(err); f != nil && f.lacksRight() {
		if w.resting.IsZero() {
			w.server.log.Info("this user lacks a right, so a loss of the index may go unnoticed", "error", err)
		}
		w.resting = w.now().Add(time.Minute)
	}
	if statusOf(err)/100 == 4 {
		return nil
	}
	return err
}

func (w *watch) present() string { return w.index.at(w.now().UnixNano(), w.zone) }

// witnesses returns those of the index for the present.
func (w *watch) witnesses() []string {
	noted, now := &w.ledger.Watched, w.now()
	if noted.Address != w.server.address || noted.Index != w.present() {
		return nil
	}
	// A name such as day-%d comes round again, by when its index may have expired. Steps that double hit any such gap.
	age := now.Sub(time.Unix(noted.Chosen, 0))
	for back := time.Second; w.index.isLayout && back < age && back > 0; back *= 2 {
		if w.index.at(now.Add(-back).UnixNano(), w.zone) != noted.Index {
			return nil
		}
	}
	return noted.Witnesses
}

// look does what check says. With thorough, it also brings the note up to date.
func (w *watch) look(ctx context.Context, thorough bool) error {
	index, witnesses := w.present(), w.witnesses()
	if len(witnesses) == 0 {
		// The state may be from a weir that noted no witnesses.
		if thorough && w.ledger.Reserved > 0 {
			return w.chooseBySearch(ctx, index)
		}
		return nil
	}
	there, err := w.server.existing(ctx, index, witnesses)
	switch {
	case isMissingIndex(err):
		return w.gone(ctx, "has been deleted")
	case err != nil:
		return err
	case len(there) == 0:
		return w.lookWithoutWitnesses(ctx, index)
	case !thorough:
		return nil
	}
	// A policy may have been added, or the documents copied to another index behind an alias.
	current, err := w.server.lifeOf(ctx, index)
	if err != nil || current == w.ledger.Watched.life {
		return err
	}
	noted := w.ledger.Watched
	noted.life = current
	return w.ledger.watch(ctx, noted)
}

func (w *watch) lookWithoutWitnesses(ctx context.Context, index string) error {
	current, err := w.server.lifeOf(ctx, index)
	if err != nil {
		return err
	}
	if known := w.ledger.Watched.UUID; known != "" && current.UUID != "" && current.UUID != known {
		return w.gone(ctx, "has been deleted and made anew")
	}
	if err := w.server.refresh(ctx, index); err != nil {
		return err
	}
	documents, err := w.server.sample(ctx, index)
	if err != nil {
		return err
	}
	if len(documents) > 0 {
		// If none of these will do, the old witnesses stay, since the index may be in the middle of being emptied.
		return w.chooseAmong(ctx, index, documents)
	}
	// Only Elasticsearch 2 lets single documents expire.
	if w.server.major == 2 {
		found, err := w.server.readMapping(ctx, index)
		if err != nil {
			return err
		}
		if found.TTL.Enabled {
			return w.ledger.watch(ctx, watched{})
		}
	}
	return w.lost("has been emptied")
}

// gone judges an index that is no longer there.
func (w *watch) gone(ctx context.Context, how string) error {
	noted := w.ledger.Watched
	if !noted.Managed || w.now().Sub(time.UnixMilli(noted.Created)) < shortestRetention {
		return w.lost(how)
	}
	w.server.log.Info("the index is gone, and is taken to have expired under a lifecycle policy", "index", noted.Index)
	return w.ledger.watch(ctx, watched{})
}

func (w *watch) lost(how string) error {
	return spi.Lost.Wrap(fmt.Errorf("index %s at %s %s", w.ledger.Watched.Index, w.server.address, how))
}

func (w *watch) chooseBySearch(ctx context.Context, index string) error {
	// Without the right to refresh, a later search will find what this one misses.
	if err := w.server.refresh(ctx, index); err != nil && statusOf(err) != http.StatusForbidden {
		return err
	}
	documents, err := w.server.sample(ctx, index)
	if err != nil {
		return err
	}
	return w.chooseAmong(ctx, index, documents)
}

func (w *watch) chooseAmong(ctx context.Context, index string, documents []stored) error {
	var ids []string
	for _, document := range documents {
		if w.ledger.isRecent(document.Version) {
			ids = append(ids, document.ID)
		}
	}
	return w.choose(ctx, index, ids)
}

// choose makes witnesses of some of these documents. It reads them back first, since an ingest pipeline may have
// dropped them or sent them elsewhere.
func (w *watch) choose(ctx context.Context, index string, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	spread := make([]string, min(mostWitnesses, len(ids)))
	for i := range spread {
		spread[i] = ids[i*len(ids)/len(spread)]
	}
	there, err := w.server.existing(ctx, index, spread)
	if err != nil || len(there) == 0 {
		return err
	}
	current, err := w.server.lifeOf(ctx, index)
	if err != nil {
		return err
	}
	return w.ledger.watch(ctx, watched{
		Address: w.server.address, Index: index, Witnesses: there, Chosen: w.now().Unix(), life: current,
	})
}

// existing returns those of the ids that an index has, refreshed or not. It fails if it finds none, and the
// server could not answer for one of them.
func (s *server) existing(ctx context.Context, index string, ids []string) (there []string, err error) {
	var answer struct {
		Docs []struct {
			ID    string `json:"_id"`
			Found bool
			Error json.RawMessage
		}
	}
	doing := "reading from index " + index
	get := request{http.MethodPost, indexPath(index, "_mget") + "?_source=false", object{"ids": ids}}
	if s.mappingType != "" {
		get.path = indexPath(index, s.mappingType, "_mget") + "?_source=false"
	}
	if err := s.call(ctx, doing, get, &answer); err != nil {
		return nil, err
	}
	if len(answer.Docs) != len(ids) {
		return nil, fmt.Errorf("%s answered for %d of %d documents", s.address, len(answer.Docs), len(ids))
	}
	for _, document := range answer.Docs {
		if document.Found {
			there = append(there, document.ID)
		} else if document.Error != nil {
			// The answer has no status for one document.
			f := s.failure(http.StatusBadRequest, document.Error)
			if strings.Contains(f.kind, "shard") {
				f.status = http.StatusServiceUnavailable
			}
			err = fmt.Errorf("%s at %s: %w", doing, s.address, f)
		}
	}
	if len(there) > 0 {
		return there, nil
	}
	return nil, err
}

// sample returns some of an index's documents, without their fields.
func (s *server) sample(ctx context.Context, index string) ([]stored, error) {
	search := object{"size": sampleSize, "terminate_after": sampleSize, "version": true, "_source": false}
	found, err := s.search(ctx, request{http.MethodPost, indexPath(index, "_search"), search})
	return found.Hits.Hits, err
}

func (s *server) lifeOf(ctx context.Context, index string) (life, error) {
	settings, err := s.readSettings(ctx, index)
	if statusOf(err) == http.StatusForbidden {
		return life{Managed: true}, nil
	}
	var found life
	found.UUID, _ = settings["index.uuid"].(string)
	created, _ := settings["index.creation_date"].(string)
	found.Created, _ = strconv.ParseInt(created, 10, 64)
	for name, value := range settings {
		// These are the settings of Elasticsearch's policies, and of OpenSearch's.
		if name == "index.lifecycle.name" && value != "" || strings.Contains(name, ".index_state_management.") {
			found.Managed = true
		}
	}
	return found, err
}
