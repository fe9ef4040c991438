package web

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/server/dashboard"
)

// Site serves the dashboard's files, /metrics and /healthz to anyone, and the API to those who show the token or a session.
type Site struct {
	keys  *keys
	hosts []string
	mux   *http.ServeMux
}

// NewSite returns a site that also answers under the DNS names in hosts.
func NewSite(service control.Service, signOuts control.SignOuts, token string, hosts []string, log *slog.Logger) *Site {
	s := &Site{newKeys(token, signOuts), hosts, http.NewServeMux()}
	s.mux.Handle("/", guardedAPI(service, s.keys, log))
	s.mux.Handle("GET /{$}", dashboard.Handler())
	s.mux.Handle("GET "+dashboard.Prefix, dashboard.Handler())
	s.mux.Handle("GET /metrics", metricsHandler(service))
	s.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if service.Healthy() != nil {
			// The cause may name hosts, and anyone can ask.
			http.Error(w, "not in touch with the cluster", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	return s
}

// DashboardAddress returns the site's URL with a new code, which lets one browser in.
func (s *Site) DashboardAddress(url string) string { return withCode(url, s.keys.newCode()) }

// withCode puts a code in the fragment, which browsers send to no server.
func withCode(url, code string) string { return url + "/#code=" + code }

func (s *Site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	// A web page can point its own DNS name at this address. It then has neither a certificate nor a key.
	if host := (&url.URL{Host: r.Host}).Hostname(); r.TLS == nil && !s.isOwn(host) && !s.keys.admits(r) {
		writeProblem(w, newProblem(http.StatusMisdirectedRequest, fmt.Sprintf("this server does not go by the name %q; use its IP address, or start it with that name in --http-host", host)))
		return
	}
	s.mux.ServeHTTP(w, r)
}

// isOwn reports whether a host is one of the site's, or one that no stranger can register.
func (s *Site) isOwn(host string) bool {
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	_, notIP := netip.ParseAddr(host)
	dot := strings.LastIndexByte(host, '.')
	return notIP == nil || dot < 0 || slices.Contains([]string{"localhost", "local", "internal"}, host[dot+1:]) ||
		slices.ContainsFunc(s.hosts, func(own string) bool { return strings.EqualFold(own, host) })
}

// API serves the API alone, to those who show the token.
func API(service control.Service, token string, log *slog.Logger) http.Handler {
	return guardedAPI(service, newKeys(token, nil), log)
}

// guardedAPI turns away requests that another web origin made, and those without the rights that they need.
func guardedAPI(service control.Service, keys *keys, log *slog.Logger) http.Handler {
	// Describing the operations takes milliseconds, and most runs are never asked anything.
	operations := sync.OnceValue(func() http.Handler {
		mux := http.NewServeMux()
		(&api{service: service, keys: keys, log: log}).register(mux)
		return withProblems(mux)
	})
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		has, err := keys.rightsOf(r)
		switch {
		// The check lets any GET through, so every request is judged as a POST.
		case origins.Check(&http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}) != nil:
			writeProblem(w, newProblem(http.StatusForbidden, "requests from other web origins are refused"))
		case err != nil:
			writeProblem(w, newProblem(http.StatusServiceUnavailable, "this node has not reached its cluster's JetStream"))
		case has >= rightsFor(r):
			if has == watching && showsStatus.MatchString(r.URL.EscapedPath()) {
				defer keys.watchers.note(bearerOf(r), time.Now())
			}
			operations().ServeHTTP(w, r)
		case has == watching:
			writeProblem(w, newProblem(http.StatusForbidden, "a dashboard's session can only watch jobs and replay dead letters; this needs the token"))
		default:
			w.Header().Set("WWW-Authenticate", `Bearer realm="weir"`)
			writeProblem(w, newProblem(http.StatusUnauthorized, "the token is missing or wrong; send it as `Authorization: Bearer TOKEN`"))
		}
	})
}

// withProblems answers a request that has no route in the form of every other error.
func withProblems(mux *http.ServeMux) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, pattern := mux.Handler(r); pattern != "" {
			mux.ServeHTTP(w, r)
			return
		}
		status := http.StatusNotFound
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
			if _, pattern := mux.Handler(&http.Request{Method: method, Host: r.Host, URL: r.URL}); pattern != "" {
				w.Header().Add("Allow", method)
				status = http.StatusMethodNotAllowed
			}
		}
		writeProblem(w, newProblem(status, "the API has no such operation; "+specPath+" lists them"))
	})
}
