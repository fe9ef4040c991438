package datadir

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/server/web"
)

// controlAddress is where a running job serves the API to its data folder's owner. Its token is of this run alone, so
// the file that a kill leaves gives nothing away to whoever has the port next.
type controlAddress struct {
	URL   string `json:"url"`
	Token string `json:"token"`
	Job   string `json:"job"`
	PID   int    `json:"pid"`

	client *web.Client
}

func controlFile(dir string) string { return filepath.Join(dir, "control.json") }

type controlServer struct {
	server *web.Server
	file   string
}

func serveControl(config actors.Config, service control.Service) (*controlServer, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address := controlAddress{URL: "http://" + listener.Addr().String(), Token: rand.Text(), Job: config.Plan.Name, PID: os.Getpid()}
	log := cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	c := &controlServer{web.Serve(listener, web.API(service, address.Token, log), nil, log), controlFile(config.Dir)}
	data, err := json.Marshal(address)
	if err == nil {
		err = os.WriteFile(c.file, data, 0o600)
	}
	if err != nil {
		return nil, errors.Join(err, c.server.Close())
	}
	return c, nil
}

func (c *controlServer) close() error { return errors.Join(os.Remove(c.file), c.server.Close()) }

// dialControl returns the address of the job that runs in dir, or nil if none answers.
func dialControl(dir string) *controlAddress {
	var address controlAddress
	data, err := os.ReadFile(controlFile(dir))
	if err != nil || json.Unmarshal(data, &address) != nil {
		return nil
	}
	if address.client, err = web.NewClient(address.URL, address.Token, nil); err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if _, err := address.client.Job(ctx, address.Job); err != nil {
		return nil
	}
	return &address
}

// IsRunning reports whether a job runs, and answers, in dir.
func IsRunning(dir string) bool { return dialControl(dir) != nil }
