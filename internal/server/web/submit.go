package web

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/weir/weir/internal/server/control"
)

const (
	maxSubmission = 4 << 20
	maxBackup     = 1 << 40
)

// RequestBody gives an operation its body unread. Huma would hold an upload in memory, and would quote a bad
// submission, secrets and all, in its errors. It is exported because huma fills in only exported fields.
type RequestBody struct {
	r *http.Request
	w http.ResponseWriter
}

// Resolve implements [huma.Resolver].
func (b *RequestBody) Resolve(ctx huma.Context) []error {
	b.r, b.w = humago.Unwrap(ctx)
	return nil
}

type submitRequest struct {
	RequestBody
	Name      string   `query:"name" doc:"With a YAML body: the job's name, unless the file writes one."`
	Dir       string   `query:"dir" doc:"With a YAML body: the absolute folder against which relative paths are resolved."`
	Mode      string   `query:"mode" enum:"follow,drain,once" doc:"With a YAML body: how far the job reads; follow by default."`
	Reset     []string `query:"reset,explode" doc:"With a YAML body: a step whose saved state is discarded, or all, or dead-letters."`
	Restore   string   `query:"restore" doc:"With a YAML body: the id of an uploaded backup to start from."`
	RequestID string   `query:"request_id" doc:"With a YAML body: any text that no other submission has, which makes it safe to send again."`
}

func (a *api) registerSubmit() {
	op := post("submitJob", "/api/jobs", "Start a job, or update it")
	op.Description = "A JSON body is a submission. A body of any other type is the job file itself."
	op.SkipValidateParams = true // submission checks the mode, however it came
	answer(a, op, func(ctx context.Context, in *submitRequest) (control.JobInfo, error) {
		s, err := in.submission()
		if err != nil {
			return control.JobInfo{}, err
		}
		return a.service.Submit(ctx, s)
	})
	// The body is described after registering, or huma would read it.
	content := rawContent("application/yaml")
	content[jsonType] = &huma.MediaType{Schema: a.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[control.Submission](), true, "")}
	a.OpenAPI().Paths[op.Path].Post.RequestBody = &huma.RequestBody{Required: true, Content: content}
}

func (in *submitRequest) submission() (s control.Submission, err error) {
	refuse := func(format string, args ...any) (control.Submission, error) {
		return s, newProblem(http.StatusBadRequest, fmt.Sprintf(format, args...))
	}
	body, err := io.ReadAll(http.MaxBytesReader(in.w, in.r.Body, maxSubmission))
	if err != nil {
		return s, unreadable(err)
	}
	switch contentType, _, _ := mime.ParseMediaType(in.r.Header.Get("Content-Type")); {
	case contentType == jsonType && in.r.URL.RawQuery != "":
		return refuse("a JSON submission has its options in the body, not in the query")
	case contentType == jsonType:
		if err := decodeStrictly(body, &s); err != nil {
			return refuse("the body is not a submission (%v); a job file is sent as application/yaml", err)
		}
	case strings.HasPrefix(contentType, "multipart/"):
		return refuse("send the job file as the whole body, as curl's --data-binary does, not as a form")
	case strings.ContainsAny(in.Name, `/\`):
		return refuse("name: %q has a slash, which a job's name cannot", in.Name)
	default:
		s = control.Submission{Source: string(body), Dir: in.Dir, Mode: in.Mode, Reset: in.Reset, Restore: in.Restore, RequestID: in.RequestID}
		if in.Name != "" {
			s.File = in.Name + ".yaml"
		}
	}
	switch {
	case s.Source == "":
		return refuse("there is no job file; send it as the body, or as `source` in a JSON body")
	case !slices.Contains([]string{"", "follow", "drain", "once"}, s.Mode):
		return refuse("mode: there is no %q; write follow, drain or once", s.Mode)
	}
	return s, nil
}

func decodeStrictly(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return err
	}
	if decoder.More() {
		return errors.New("more follows the object")
	}
	return nil
}

type uploaded struct {
	ID string `json:"id" doc:"What to send as restore when submitting the job."`
}

func (a *api) registerUpload() {
	op := post("uploadBackup", "/api/backups", "Upload a backup, for a job to start from")
	answer(a, op, func(ctx context.Context, in *RequestBody) (uploaded, error) {
		body := &uploadReader{body: http.MaxBytesReader(in.w, in.r.Body, maxBackup), control: http.NewResponseController(in.w)}
		id, err := a.service.Upload(ctx, body)
		if body.failure != nil {
			return uploaded{}, unreadable(body.failure)
		}
		return uploaded{id}, err
	})
	a.OpenAPI().Paths[op.Path].Post.RequestBody = &huma.RequestBody{Required: true, Content: rawContent(binaryType)}
}

// uploadReader lets a body take any time, so long as it keeps coming.
type uploadReader struct {
	body    io.Reader
	control *http.ResponseController
	ended   bool
	failure error
}

func (u *uploadReader) Read(p []byte) (int, error) {
	// Past the body's end, a deadline would cancel the request.
	if !u.ended {
		_ = u.control.SetReadDeadline(time.Now().Add(readTimeout)) // a broken connection fails the read too
	}
	n, err := u.body.Read(p)
	if u.ended = err != nil; u.ended && !errors.Is(err, io.EOF) {
		u.failure = err
	}
	return n, err
}
