package elasticsearch

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/elastic/go-elasticsearch/v8/esapi"
)

// In an index that holds only the newest window, each document is marked with who wrote it.
const (
	jobField      = "weir_job"
	instanceField = "weir_instance"
	pageSize      = 1000
)

// stored is a document as the server has it.
type stored struct {
	Index   string `json:"_index"`
	ID      string `json:"_id"`
	Version uint64 `json:"_version"`
	Mark    struct {
		Job      string `json:"weir_job"`
		Instance string `json:"weir_instance"`
	} `json:"_source"`
}

// takeOver deletes the documents that earlier instances of the job have left in an index which holds only the newest
// window. This instance does not know of them, so it would never remove them.
func (w *writer) takeOver(ctx context.Context, index string) error {
	if !w.layout.NewestOnly || w.takenOver[index] {
		return nil
	}
	if err := w.deleteLeftovers(ctx, index); err != nil {
		return fmt.Errorf("deleting what an earlier run of the job left in index %s: %w", index, err)
	}
	w.takenOver[index] = true
	return nil
}

func (w *writer) deleteLeftovers(ctx context.Context, index string) error {
	// Without a refresh, a search would miss the last documents, and show replaced ones as they were before.
	if err := w.server.refresh(ctx, index); statusOf(err) == http.StatusNotFound {
		return nil
	} else if err != nil {
		return err
	}
	isMarked := object{"exists": object{"field": jobField}}
	probe, err := w.server.search(ctx, request{http.MethodPost, indexPath(index, "_search"), object{
		"query": isMarked, "size": 1, "sort": []string{"_doc"}, "_source": []string{jobField},
	}})
	if err != nil {
		return err
	}
	query := object{"filter": isMarked, "must_not": object{"term": object{instanceField: w.instance}}}
	if len(probe.Hits.Hits) == 0 {
		// The index's mappings may leave the mark unsearchable, so every document must be looked at.
		query = object{"filter": object{"match_all": object{}}}
	}
	search := object{
		"query": object{"bool": query}, "size": pageSize, "sort": []string{"_doc"}, "version": true, "_source": []string{jobField, instanceField},
	}
	return w.server.scroll(ctx, index, search, func(documents []stored) error { return w.deleteAmong(ctx, documents) })
}

// deleteAmong deletes each leftover at the version that it was found with, so one that has been written since stays.
func (w *writer) deleteAmong(ctx context.Context, documents []stored) error {
	var body bytes.Buffer
	for _, document := range documents {
		if document.Mark.Job != w.job || document.Mark.Instance == w.instance {
			continue
		}
		target := object{"_index": document.Index, "_id": document.ID, "version": document.Version, "version_type": "external_gte"}
		if w.server.mappingType != "" {
			target["_type"] = w.server.mappingType
		}
		if err := json.NewEncoder(&body).Encode(object{"delete": target}); err != nil {
			return err
		}
	}
	if body.Len() == 0 {
		return nil
	}
	// Only a writer that still has the job can commit, so these documents are not those of a later instance.
	if err := w.ledger.save(ctx); err != nil {
		return err
	}
	var answer bulkAnswer
	if err := w.server.call(ctx, "deleting", esapi.BulkRequest{Body: &body}, &answer); err != nil {
		return err
	}
	for _, item := range answer.Items {
		if result := item.Delete; result.Error != nil && result.Status != http.StatusConflict {
			return w.server.failure(result.Status, result.Error)
		}
	}
	return nil
}
