// Package web serves the HTTP API, the metrics and the dashboard, and has a client for the API.
package web

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"time"
)

const (
	headerTimeout = 10 * time.Second
	// readTimeout covers a whole request, except that an upload need only keep moving.
	readTimeout = 30 * time.Second
	idleTimeout = 2 * time.Minute
	// closeGrace is how long requests may go on once the server closes.
	closeGrace = time.Second
)

// Server serves one listener.
type Server struct {
	http   *http.Server
	failed chan error
}

// Serve answers on listener until it is closed: over TLS if there is a certificate.
func Serve(listener net.Listener, handler http.Handler, certificate *tls.Certificate, log *slog.Logger) *Server {
	s := &Server{failed: make(chan error, 1), http: &http.Server{
		Handler:           handler,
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
