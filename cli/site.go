package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/server/datadir"
	"github.com/weir/weir/internal/server/web"
)

// siteFlags say where a process serves the dashboard, the API and the metrics, and to whom.
type siteFlags struct {
	tokenFlag
	http  string
	hosts []string
}

func (f *siteFlags) register(command *cobra.Command, whenOff string) {
	f.tokenFlag.register(command)
	set := command.Flags()
	set.StringVar(&f.http, "http", "", "serve the dashboard, the API and /metrics at this `address`; port 0 picks one (default 127.0.0.1:4040, or the next free port"+whenOff+")")
	set.StringSliceVar(&f.hosts, "http-host", nil, "a public DNS `name` under which browsers or Prometheus reach that address")
}

// site is a [web.Site] that is being served.
type site struct {
	*web.Server
	pages *web.Site
	// dashboard is url with a one-time code.
	url, dashboard string
	addressFile    string
}

// openSite serves on a listener, and records its address in dir.
func (f *siteFlags) openSite(
	listener net.Listener, service control.Service, signOuts control.SignOuts, token string, certificate *tls.Certificate,
	dir string, log *slog.Logger,
) (*site, error) {
	bound := listener.Addr().(*net.TCPAddr)
	s := &site{url: apiURL(f.http, bound, certificate), addressFile: filepath.Join(dir, addressName)}
	if err := replaceWithLine(s.addressFile, s.url); err != nil {
		return nil, err
	}
	if certificate == nil && !bound.IP.IsLoopback() {
		log.Warn("the API is open to the network without TLS, so the token and jobs' secrets travel in the clear; use a proxy that adds TLS, or a node's --tls-cert")
	}
	written, _, _ := net.SplitHostPort(f.http)
	machine, _ := os.Hostname()
	s.pages = web.NewSite(service, signOuts, token, append([]string{written, machine}, f.hosts...), log)
	s.Server, s.dashboard = web.Serve(listener, s.pages, certificate, log), s.pages.DashboardAddress(s.url)
	return s, nil
}

// announce is not subject to the level of the log, since nothing else leads to the dashboard. Others may read
// systemd's journal, so it gets no code. A desktop's terminal may have inherited that variable.
func (s *site) announce(command *cobra.Command) {
	if os.Getenv("JOURNAL_STREAM") != "" && !isTerminal(os.Stderr) {
		command.PrintErrln("Dashboard:", s.url, "(`weir dashboard` prints an address that signs in)")
		return
	}
	command.PrintErrln("Dashboard:", s.dashboard)
}

func (s *site) close() error {
	// Another program may get the port next, and clients must not send it the token.
	_ = os.Remove(s.addressFile)
	return s.Close()
}

func dashboardCommand() *cobra.Command {
	var flags clientFlags
	command := &cobra.Command{
		Use: "dashboard [JOB.yaml]", Short: "Print a new address that opens the dashboard of a running job, or of a node", Args: cobra.MaximumNArgs(1),
		RunE: action(func(command *cobra.Command, args []string) error {
			if len(args) == 1 && flags.server == "" {
				if err := flags.aimAtRun(args[0]); err != nil {
					return err
				}
			}
			client, err := flags.connect()
			if err != nil {
				return err
			}
			address, err := client.DashboardAddress(command.Context())
			if err == nil {
				_, err = fmt.Fprintln(command.OutOrStdout(), address)
			}
			return flags.explain(err)
		}),
	}
	flags.register(command)
	return command
}

// aimAtRun points the client at the `weir run` of a job file, unless the job is a node's.
func (f *clientFlags) aimAtRun(path string) error {
	if !isJobFile(path) && f.knowsNode() {
		return nil
	}
	name, err := jobName(path)
	if err != nil {
		return err
	}
	dir := jobDir(f.data, path, name)
	switch running := datadir.IsRunning(dir); {
	case !running && f.knowsNode():
		return nil
	case !running:
		return fmt.Errorf("job %q is not running with its state in %s; `weir run %s` starts it", name, dir, path)
	}
	if f.data, f.server = filepath.Dir(dir), readLine(filepath.Join(dir, addressName)); f.server == "" {
		return errors.New("the job serves no dashboard; start it with --http")
	}
	return nil
}
