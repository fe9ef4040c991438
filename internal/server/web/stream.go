package web

import (
	"context"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
)

// stream registers an operation whose answer is sent as it is made. An error before the first byte is an ordinary
// problem. After it the status has gone out, so the connection is broken, and no client takes a part for the whole.
func stream[In any](a *api, op huma.Operation, contentType string, write func(context.Context, io.Writer, *In) error) {
	op.Responses = map[string]*huma.Response{"200": {
		Description: "The answer is whole only if its chunked encoding ends properly.", Content: rawContent(contentType),
	}}
	huma.Register(a, op, func(_ context.Context, in *In) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(ctx huma.Context) {
			r, w := humago.Unwrap(ctx)
			if !r.ProtoAtLeast(1, 1) {
				writeProblem(w, newProblem(http.StatusHTTPVersionNotSupported, "use HTTP/1.1: in 1.0 an answer that is cut off looks whole"))
				return
			}
			w.Header().Set("Content-Type", contentType)
			out := &flushingWriter{w: w}
			err := write(r.Context(), out, in)
			switch {
			case err == nil:
			case !out.started:
				writeProblem(w, a.problem(err))
			default:
				if r.Context().Err() == nil {
					a.log.Warn("an answer was cut off", "path", r.URL.Path, "error", a.scrub(err))
				}
				panic(http.ErrAbortHandler)
			}
		}}, nil
	})
}

func rawContent(contentType string) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{contentType: {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}}
}

type flushingWriter struct {
	w       http.ResponseWriter
	started bool
}

func (f *flushingWriter) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	f.started = true
	n, err := f.w.Write(p)
	if err == nil {
		err = http.NewResponseController(f.w).Flush()
	}
	return n, err
}
