// Package cluster is what nodes share over NATS: who is alive, a few records that change by compare-and-set, messages
// between actors, and each job's store. All agreement comes from JetStream.
package cluster

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Options say how to reach NATS. With none of Listen, Peers and URL, it is embedded and has no port at all.
type Options struct {
	Name string
	// Dir holds the embedded server's store, and StateDir this node's copy of the jobs' state.
	Dir, StateDir string
	// Listen is where the embedded server takes clients, and Advertise where others reach that, if it differs.
	Listen, Advertise string
	// Peers are the Listen addresses of the nodes that the embedded server replicates with.
	Peers []string
	// URL names another node or a server of the user's, in place of the embedded one, and Creds a file to log in with.
	URL, Creds string
	// Replicas is the number of copies of what is stored; by default 3 on replicated NATS.
	Replicas               int
	TLSCert, TLSKey, TLSCA string
	// Token is the cluster's secret, from which those for NATS are derived.
	Token string
	Log   *slog.Logger
}

// ErrOptions marks options that cannot work.
var ErrOptions = errors.New("bad options")

// routeOffset takes a client port to its route port, as in NATS's own 4222 and 6222.
const routeOffset = 2000

// secret derives one use's secret, so that knowing it gives away no other.
func (o Options) secret(use string) string {
	mac := hmac.New(sha256.New, []byte(o.Token))
	mac.Write([]byte(use))
	return hex.EncodeToString(mac.Sum(nil))
}

// splitAddress reads host:port, in which a missing host is loopback.
func splitAddress(address string) (host string, port int, err error) {
	address = strings.TrimPrefix(address, "nats://")
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, portText, err := net.SplitHostPort(address)
	if err == nil {
		port, err = strconv.Atoi(portText)
	}
	if err != nil || port < 1 || port > 65535-routeOffset {
		return "", 0, fmt.Errorf("%w: %q is not host:port with a port up to %d", ErrOptions, address, 65535-routeOffset)
	}
	return cmp.Or(host, "127.0.0.1"), port, nil
}

func routeAddress(address string) (string, error) {
	host, port, err := splitAddress(address)
	return net.JoinHostPort(host, strconv.Itoa(port+routeOffset)), err
}

// claimStore refuses a store that was written in the other mode. NATS would take its streams for orphans, and delete them.
func (o Options) claimStore() error {
	mode, file := "alone", filepath.Join(o.Dir, "mode")
	if len(o.Peers) > 0 {
		mode = "with --peers"
	}
	switch before, err := os.ReadFile(file); {
	case errors.Is(err, os.ErrNotExist) || err == nil && len(before) == 0: // a kill may leave it empty
		return os.WriteFile(file, []byte(mode), 0o600)
	case err == nil && string(before) != mode:
		return fmt.Errorf("%w: this data folder was made by a node that ran %s, and would be lost if opened otherwise; start it as "+
			"before, save each job with `weir backup`, and submit them with --restore to nodes with new data folders", ErrOptions, before)
	default:
		return err
	}
}

func (o Options) serverOptions() (*server.Options, error) {
	settings := &server.Options{
		ServerName: o.Name, NoSigs: true, DontListen: o.Listen == "", Authorization: o.secret("nats client"),
		JetStream: true, StoreDir: o.Dir, DisableJetStreamBanner: true,
		// By default JetStream syncs every two minutes, and gives space back only then.
		SyncAlways: true, SyncInterval: 10 * time.Second,
		// By default it takes the disk's free space at its start for a lasting limit.
		JetStreamMaxStore: 1 << 60,
	}
	var err error
	if o.Listen == "" {
		if len(o.Peers) > 0 {
			err = fmt.Errorf("%w: --peers needs --listen, the address at which the peers reach this node", ErrOptions)
		}
		return settings, err
	}
	if settings.Host, settings.Port, err = splitAddress(o.Listen); err != nil {
		return nil, err
	}
	settings.ClientAdvertise = o.Advertise
	if o.TLSCert != "" {
		if settings.TLSConfig, err = server.GenTLSConfig(&server.TLSConfigOpts{CertFile: o.TLSCert, KeyFile: o.TLSKey, CaFile: o.TLSCA}); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrOptions, err)
		}
		settings.TLSConfig.RootCAs, settings.TLSTimeout = settings.TLSConfig.ClientCAs, 5
	}
	if len(o.Peers) == 0 {
		return settings, nil
	}
	routes := &settings.Cluster
	*routes = server.ClusterOpts{
		Name: "weir", Host: settings.Host, Port: settings.Port + routeOffset, Username: "weir", Password: o.secret("nats route"),
		// A route to a node that has been cut off is given up in seconds, and made again when it is back.
		PingInterval: 2 * time.Second, MaxPingsOut: 3, ConnectRetries: 10,
	}
	if settings.TLSConfig != nil {
		routes.TLSConfig, routes.TLSTimeout = settings.TLSConfig.Clone(), 5
		routes.TLSConfig.ClientAuth = tls.NoClientCert
	}
	if o.Advertise != "" {
		if routes.Advertise, err = routeAddress(o.Advertise); err != nil {
			return nil, err
		}
	}
	for _, peer := range o.Peers {
		address, err := routeAddress(peer)
		if err != nil {
			return nil, err
		}
		settings.Routes = append(settings.Routes, &url.URL{Scheme: "nats-route", Host: address, User: url.UserPassword(routes.Username, routes.Password)})
	}
	return settings, nil
}

func (o Options) nameTaken() error {
	return fmt.Errorf("%w: another node is already called %q; give this one another --name", ErrOptions, o.Name)
}

// peersKnowName reports whether a live node has this one's name. It is asked before the embedded server starts, since
// JetStream would take two servers with one name for the same voter.
func (o Options) peersKnowName() bool {
	const patience = 2 * time.Second
	var urls []string
	for _, peer := range o.Peers {
		if host, port, err := splitAddress(peer); err == nil {
			urls = append(urls, net.JoinHostPort(host, strconv.Itoa(port)))
		}
	}
	if len(urls) == 0 {
		return false
	}
	o.URL = strings.Join(urls, ",")
	conn, err := nats.Connect(o.URL, append(o.clientTLS(), o.login(), nats.NoReconnect(), nats.Timeout(patience))...)
	if err != nil {
		return false // the cluster may not have started yet
	}
	defer conn.Close()
	if conn.ConnectedServerName() == o.Name {
		return true
	}
	_, err = conn.Request(nameSubject+KeyPart(o.Name), nil, patience)
	return err == nil
}

// login does nothing if the URL has a user in it.
func (o Options) login() nats.Option {
	switch {
	case o.Creds != "":
		return nats.UserCredentials(o.Creds)
	case strings.Contains(o.URL, "@"):
		return func(*nats.Options) error { return nil }
	}
	return nats.Token(o.secret("nats client"))
}

func (o Options) clientTLS() (settings []nats.Option) {
	if o.TLSCA != "" {
		settings = append(settings, nats.RootCAs(o.TLSCA))
	}
	if o.TLSCert != "" && (o.TLSCA != "" || strings.HasPrefix(o.URL, "tls://")) {
		settings = append(settings, nats.ClientCert(o.TLSCert, o.TLSKey))
	}
	return settings
}

// connect tries for ever, unless the server refuses this node: closed is then given the reason.
func (o Options) connect(embedded *embedded, closed func(error)) (*nats.Conn, error) {
	settings := []nats.Option{
		o.login(), nats.Name("weir " + o.Name), nats.MaxReconnects(-1), nats.ReconnectWait(250 * time.Millisecond), nats.RetryOnFailedConnect(true),
		nats.ReconnectJitter(100*time.Millisecond, 100*time.Millisecond), nats.PingInterval(time.Second), nats.MaxPingsOutstanding(4),
		// What cannot be sent now must fail now, and not arrive in some later generation.
		nats.ReconnectBufSize(-1),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { o.Log.Warn("trouble with NATS", "error", err) }),
		nats.ClosedHandler(func(conn *nats.Conn) {
			if err := conn.LastError(); err != nil {
				closed(fmt.Errorf("NATS has turned this node away (does it have the cluster's WEIR_TOKEN, or the server's credentials?): %w", err))
			}
		}),
	}
	if embedded != nil {
		return nats.Connect("", append(settings, nats.InProcessServer(embedded), nats.IgnoreDiscoveredServers(), nats.PingInterval(time.Minute))...)
	}
	settings = append(settings, o.clientTLS()...)
	var lastTrouble string
	settings = append(settings, nats.ReconnectErrHandler(func(_ *nats.Conn, err error) {
		if err.Error() != lastTrouble {
			lastTrouble = err.Error()
			o.Log.Warn("cannot reach NATS, and trying again", "error", err)
		}
	}))
	conn, err := nats.Connect(o.URL, settings...)
	if malformed := new(url.Error); errors.As(err, &malformed) {
		return nil, fmt.Errorf("%w: --nats is not a URL such as nats://host:4222", ErrOptions) // the error would repeat its password
	}
	return conn, err
}
