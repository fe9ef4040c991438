// Package web is a node's HTTP API, and a client for it. It carries no promise to other modules.
package web

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/weir/weir/internal/node"
)

const (
	headerTimeout = 10 * time.Second
	// readTimeout covers a whole request, except that an upload need only keep moving.
	readTimeout = 30 * time.Second
	idleTimeout = 2 * time.Minute
	// closeGrace is how long requests may go on once the server closes.
	closeGrace = time.Second
)

// Server serves the API on one listener.
type Server struct {
	http   *http.Server
	failed chan error
}

// Serve answers on listener until it is closed: over TLS if there is a certificate.
func Serve(listener net.Listener, service node.Service, token string, certificate *tls.Certificate, log *slog.Logger) *Server {
	s := &Server{failed: make(chan error, 1), http: &http.Server{
		Handler:           Handler(service, token, log),
		ReadHeaderTimeout: headerTimeout, ReadTimeout: readTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: 256 << 10,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}}
	if certificate != nil {
		listener = tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{*certificate}, MinVersion: tls.VersionTLS12})
	}
	go func() { s.failed <- s.http.Serve(listener) }()
	return s
}

// Failed gives the reason when the server stops listening.
func (s *Server) Failed() <-chan error { return s.failed }

// Close gives requests a moment to finish, and cuts off the rest.
func (s *Server) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	if s.http.Shutdown(ctx) == nil {
		return nil
	}
	return s.http.Close()
}

// Handler serves /healthz to anyone, and the API to those who show the token.
func Handler(service node.Service, token string, log *slog.Logger) http.Handler {
	private := http.NewServeMux()
	(&api{service: service, token: token, log: log}).register(private)
	public := http.NewServeMux()
	public.Handle("/", guard(token, withProblems(private)))
	public.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if service.Healthy() != nil {
			// The cause may name hosts, and anyone can ask.
			http.Error(w, "not in touch with the cluster", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		public.ServeHTTP(w, r)
	})
}

// guard turns away requests that another web origin made, and those without the token.
func guard(token string, next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	// Comparing digests hides the token's length too.
	want := sha256.Sum256([]byte(token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The check lets any GET through, so every request is judged as a POST.
		if origins.Check(&http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}) != nil {
			writeProblem(w, newProblem(http.StatusForbidden, "requests from other web origins are refused"))
			return
		}
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(given))
		if subtle.ConstantTimeCompare(got[:], want[:]) != 1 || given == "" || !strings.EqualFold(scheme, "Bearer") {
			w.Header().Set("WWW-Authenticate", `Bearer realm="weir"`)
			writeProblem(w, newProblem(http.StatusUnauthorized, "the token is missing or wrong; send it as `Authorization: Bearer TOKEN`"))
			return
		}
		next.ServeHTTP(w, r)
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
