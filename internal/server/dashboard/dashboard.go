// Package dashboard is the web page that shows running jobs.
//
// The page is plain ES modules, served as they are written. It holds no data, and gets all that it shows from the API.
// The folder page/uplot is the chart library uPlot 1.6.32, unchanged, with its licence.
package dashboard

import (
	"embed"
	"net/http"
	"path"
	"strings"
)

//go:embed page/*.* page/uplot/*.js page/uplot/*.css page/uplot/LICENSE
var files embed.FS

// policy lets the page load and call only its own origin, and has the browser refuse to turn any text into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Prefix is the path under which the page's files are. The page itself is at "/".
const Prefix = "/assets/"

// types does not rely on the system's table, which on Windows may call a script plain text.
var types = map[string]string{
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".svg":  "image/svg+xml",
	"":      "text/plain; charset=utf-8",
}

// Handler serves the page at "/" and its files under [Prefix].
func Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, found := strings.CutPrefix(r.URL.Path, Prefix)
		if r.URL.Path == "/" {
			name, found = "index.html", true
		}
		content, err := files.ReadFile("page/" + name)
		if !found || err != nil {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", types[path.Ext(name)])
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_, _ = w.Write(content) // it fails only when the browser has gone
	})
}
