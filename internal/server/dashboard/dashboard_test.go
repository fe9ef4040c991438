package dashboard

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestServesOnlyThePageAndUnderItsPolicy(t *testing.T) {
	for path, contentType := range map[string]string{
		"/":                            "text/html",
		"/assets/main.js":              "text/javascript",
		"/assets/base.css":             "text/css",
		"/assets/icon.svg":             "image/svg+xml",
		"/assets/uplot/LICENSE":        "text/plain",
		"/assets/":                     "",
		"/assets/uplot":                "",
		"/assets/../dashboard.go":      "",
		"/assets/uplot/uPlot.esm.d.ts": "",
		"/main.js":                     "",
	} {
		answer := httptest.NewRecorder()
		Handler().ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
		switch header := answer.Header(); {
		case contentType == "":
			if answer.Code != http.StatusNotFound {
				t.Errorf("%s: status %d, want 404", path, answer.Code)
			}
		case answer.Body.Len() == 0 || !strings.HasPrefix(header.Get("Content-Type"), contentType):
			t.Errorf("%s: %d bytes of %s, want %s", path, answer.Body.Len(), header.Get("Content-Type"), contentType)
		case !strings.HasPrefix(header.Get("Content-Security-Policy"), "default-src 'none'"):
			t.Errorf("%s has the policy %q", path, header.Get("Content-Security-Policy"))
		}
	}
}
