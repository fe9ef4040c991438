package web

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/suggest"
)

const (
	specPath   = "/api/openapi.json"
	jsonType   = "application/json"
	linesType  = "application/x-ndjson"
	binaryType = "application/octet-stream"
)

type api struct {
	huma.API
	service control.Service
	keys    *keys
	log     *slog.Logger
}

// JobPath names a job in a request. It is exported because huma fills in only exported fields.
type JobPath struct {
	Name string `path:"name" doc:"The job's name."`
}

// RowsRequest picks rows of a job's results.
type RowsRequest struct {
	JobPath
	Step string   `query:"step" doc:"The step whose results are wanted; by default the last."`
	Keys []string `query:"key,explode" doc:"The keys wanted; by default all."`
}

// Resolve reads the keys again, since huma drops them all if the first is empty.
func (r *RowsRequest) Resolve(ctx huma.Context) []error {
	address := ctx.URL()
	r.Keys = address.Query()["key"]
	return nil
}

func (a *api) register(mux *http.ServeMux) {
	config := huma.DefaultConfig("weir", "1")
	config.Info.Description = "Any node of a cluster answers for all of it, and `weir run` for its one job."
	config.OpenAPIPath, config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", "", nil
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	config.Security = []map[string][]string{{"token": {}}}
	a.API = humago.New(mux, config)
	a.UseMiddleware(refuseBadParameters)

	a.registerSubmit()
	a.registerUpload()
	a.registerJobs()
	a.registerLive()
	a.registerStreams()
	a.registerSessions()

	mux.HandleFunc("GET "+specPath, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", jsonType)
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		_ = encoder.Encode(a.OpenAPI()) // it fails only when the client has gone
	})
}

func (a *api) registerJobs() {
	answer(a, get("listNodes", "/api/nodes", "List the live nodes"), func(ctx context.Context, _ *struct{}) ([]control.NodeInfo, error) {
		nodes, err := a.service.Nodes(ctx)
		return append([]control.NodeInfo{}, nodes...), err
	})
	answer(a, get("listJobs", "/api/jobs", "List the jobs"), func(ctx context.Context, _ *struct{}) ([]control.JobInfo, error) {
		jobs, err := a.service.Jobs(ctx)
		return append([]control.JobInfo{}, jobs...), err
	})
	answer(a, get("getJob", "/api/jobs/{name}", "Show a job's status"), func(ctx context.Context, in *JobPath) (control.JobInfo, error) {
		return a.service.Job(ctx, in.Name)
	})
	answer(a, get("getSaved", "/api/jobs/{name}/saved", "List the steps that own a job's saved state"), func(ctx context.Context, in *JobPath) (job.Saved, error) {
		return a.service.Saved(ctx, in.Name)
	})
	answer(a, post("stopJob", "/api/jobs/{name}/stop", "Stop a job, keeping its state"), func(ctx context.Context, in *JobPath) (control.JobInfo, error) {
		return a.service.Stop(ctx, in.Name)
	})
	remove := huma.Operation{OperationID: "removeJob", Method: http.MethodDelete, Path: "/api/jobs/{name}", Summary: "Stop a job and delete it with its state"}
	huma.Register(a, remove, func(ctx context.Context, in *JobPath) (*struct{}, error) {
		if err := a.service.Remove(ctx, in.Name); err != nil {
			return nil, a.problem(err)
		}
		return nil, nil
	})
}

type resultsRequest struct {
	RowsRequest
	Limit int    `query:"limit" default:"50" minimum:"1" maximum:"1000" doc:"The most rows wanted."`
	Order string `query:"order" doc:"The field by which rows are ranked, greatest first; by default the first result that is a number."`
}

type lettersRequest struct {
	JobPath
	Skip  int `query:"skip" minimum:"0" maximum:"2000000000" doc:"How many of the newest letters to leave out."`
	Limit int `query:"limit" default:"50" minimum:"1" maximum:"1000" doc:"The most letters wanted."`
}

// registerLive adds what the dashboard shows of a job beyond its status.
func (a *api) registerLive() {
	answer(a, get("getHistory", "/api/jobs/{name}/history", "List a running job's recent batches"), func(ctx context.Context, in *JobPath) (status.History, error) {
		h, err := a.service.History(ctx, in.Name)
		return status.History{Batches: append([]status.Batch{}, h.Batches...), Seconds: append([]status.Batch{}, h.Seconds...)}, err
	})
	answer(a, get("getResults", "/api/jobs/{name}/results", "Show the leading rows of a job's results"), func(ctx context.Context, in *resultsRequest) (inspect.Results, error) {
		return a.service.Browse(ctx, in.Name, inspect.Browsing{Query: inspect.Query{Step: in.Step, Keys: in.Keys}, Limit: in.Limit, Order: in.Order})
	})
	answer(a, get("getRecentLetters", "/api/jobs/{name}/dead/recent", "List a job's dead letters, newest first"), func(ctx context.Context, in *lettersRequest) ([]json.RawMessage, error) {
		return a.service.RecentLetters(ctx, in.Name, in.Skip, in.Limit)
	})
	answer(a, post("replayLetters", "/api/jobs/{name}/dead/replay", "Feed a job's dead letters in again"), func(ctx context.Context, in *JobPath) (status.Replayed, error) {
		return a.service.Replay(ctx, in.Name)
	})
}

func (a *api) registerStreams() {
	stream(a, get("getState", "/api/jobs/{name}/state", "Read a job's current results, one JSON object a line"), linesType,
		func(ctx context.Context, w io.Writer, in *RowsRequest) error {
			return a.service.WriteRows(ctx, w, in.Name, inspect.Query{Step: in.Step, Keys: in.Keys})
		})
	stream(a, get("getDeadLetters", "/api/jobs/{name}/dead", "Read a job's dead letters, one JSON object a line"), linesType,
		func(ctx context.Context, w io.Writer, in *JobPath) error {
			return a.service.WriteLetters(ctx, w, in.Name)
		})
	stream(a, get("getBackup", "/api/jobs/{name}/backup", "Download a backup of a job's last commit"), binaryType,
		func(ctx context.Context, w io.Writer, in *JobPath) error {
			return a.service.WriteBackup(ctx, w, in.Name)
		})
	stream(a, get("getOutput", "/api/jobs/{name}/output", "Follow a run's standard output until the run ends"), "text/plain",
		a.writeOutput)
}

func get(id, path, summary string) huma.Operation {
	return huma.Operation{OperationID: id, Method: http.MethodGet, Path: path, Summary: summary}
}

func post(id, path, summary string) huma.Operation {
	return huma.Operation{OperationID: id, Method: http.MethodPost, Path: path, Summary: summary}
}

type response[T any] struct{ Body T }

// answer registers an operation whose result is one JSON value.
func answer[In, Out any](a *api, op huma.Operation, handle func(context.Context, *In) (Out, error)) {
	huma.Register(a, op, func(ctx context.Context, in *In) (*response[Out], error) {
		out, err := handle(ctx, in)
		if err != nil {
			return nil, a.problem(err)
		}
		return &response[Out]{out}, nil
	})
}

// refuseBadParameters keeps a misspelt parameter from being taken for one left out, and holds numbers to their ranges.
// Unlike huma's own checks it answers 400, since 422 means a bad job.
func refuseBadParameters(ctx huma.Context, next func(huma.Context)) {
	r, w := humago.Unwrap(ctx)
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		writeProblem(w, newProblem(http.StatusBadRequest, "cannot read the query: "+err.Error()))
		return
	}
	var known []string
	for _, parameter := range ctx.Operation().Parameters {
		if parameter.In == "query" {
			known = append(known, parameter.Name)
		}
		if schema, text := parameter.Schema, query.Get(parameter.Name); schema.Type == huma.TypeInteger && text != "" {
			if n, err := strconv.Atoi(text); err != nil || float64(n) < *schema.Minimum || float64(n) > *schema.Maximum {
				writeProblem(w, newProblem(http.StatusBadRequest, fmt.Sprintf("%s: %q is not a whole number from %.0f to %.0f", parameter.Name, text, *schema.Minimum, *schema.Maximum)))
				return
			}
		}
	}
	for name := range query {
		if !slices.Contains(known, name) {
			writeProblem(w, newProblem(http.StatusBadRequest, fmt.Sprintf("there is no query parameter %q%s", name, suggest.Suggest(name, known))))
			return
		}
	}
	next(ctx)
}
