package web

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/persistence"
)

const problemType = "application/problem+json"

// statuses pairs the service's errors with HTTP's, for both the server and the client.
var statuses = map[int]error{
	http.StatusNotFound:   control.ErrNotFound,
	http.StatusConflict:   control.ErrConflict,
	http.StatusBadRequest: control.ErrBadRequest,
}

func newProblem(status int, detail string) *huma.ErrorModel {
	return &huma.ErrorModel{Status: status, Title: http.StatusText(status), Detail: detail}
}

func writeProblem(w http.ResponseWriter, problem *huma.ErrorModel) {
	w.Header().Set("Content-Type", problemType)
	w.WriteHeader(problem.Status)
	_ = json.NewEncoder(w).Encode(problem) // it fails only when the client has gone
}

// problem is the answer for an error.
func (a *api) problem(err error) *huma.ErrorModel {
	if problem, ok := errors.AsType[*huma.ErrorModel](err); ok {
		return problem
	}
	if problems, ok := errors.AsType[job.Problems](err); ok {
		return badJob(problems)
	}
	if errors.Is(err, inspect.ErrNoResults) {
		return newProblem(http.StatusBadRequest, err.Error())
	}
	for status, kind := range statuses {
		if errors.Is(err, kind) {
			return newProblem(status, a.scrub(err))
		}
	}
	if errors.Is(err, persistence.ErrDamaged) || errors.Is(err, persistence.ErrVersion) {
		return newProblem(http.StatusInternalServerError, a.scrub(err)) // no client should try again
	}
	return newProblem(http.StatusServiceUnavailable, a.scrub(err))
}

func badJob(problems job.Problems) *huma.ErrorModel {
	answer := newProblem(http.StatusUnprocessableEntity, problems.Error())
	byLine := func(a, b job.Problem) int { return cmp.Compare(a.Line, b.Line) }
	for _, p := range slices.Compact(slices.SortedStableFunc(slices.Values(problems), byLine)) {
		answer.Errors = append(answer.Errors, &huma.ErrorDetail{Location: strings.TrimSuffix(p.String(), ": "+p.Cause), Message: p.Cause})
	}
	return answer
}

// unreadable is the answer for a request whose body could not be read.
func unreadable(err error) *huma.ErrorModel {
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return newProblem(http.StatusRequestEntityTooLarge, fmt.Sprintf("the request's body is over the limit of %d bytes", large.Limit))
	}
	return newProblem(http.StatusBadRequest, "cannot read the request's body: "+err.Error())
}

var urlCredentials = regexp.MustCompile(`://[^/\s]*@`)

// scrub hides the secrets that a library may have put in an error.
func (a *api) scrub(err error) string {
	return urlCredentials.ReplaceAllString(strings.ReplaceAll(err.Error(), a.keys.token, "…"), "://…@")
}
