package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/server/node"
)

type nodeFlags struct {
	processFlags
	siteFlags
	options node.Options
}

func nodeCommand() *cobra.Command {
	var flags nodeFlags
	command := &cobra.Command{
		Use: "node", Short: "Run a node that takes jobs, alone or in a cluster", Args: noArguments,
		Example: `  weir node                                                 # alone
  weir node --listen a:4222                                 # others may join it
  weir node --nats nats://a:4222                            # joins that node, or your own NATS
  weir node --listen a:4222 --peers b:4222,c:4222           # one of three, any of which may be lost

Nodes of a cluster share one token, in ` + tokenVariable + ` or --token-file.`,
		RunE: action(func(command *cobra.Command, _ []string) error { return flags.run(command) }),
	}
	flags.processFlags.register(command)
	flags.siteFlags.register(command, "")
	set, o := command.Flags(), &flags.options
	set.StringVar(&o.Name, "name", "", "the node's `name`, which no other in its cluster has")
	set.StringVar(&o.Dir, "data", defaultData, "the `folder` that holds the node's state")
	set.StringVar(&o.Listen, "listen", "", "let others join the embedded NATS at this `address`; peers use its port + 2000, and a bare port is on loopback")
	set.StringVar(&o.Advertise, "advertise", "", "the `address` at which others reach this node, if it is not that of --listen")
	set.StringSliceVar(&o.Peers, "peers", nil, "replicate the embedded NATS with the nodes that have these --listen `addresses`")
	set.StringVar(&o.NATS, "nats", "", "join a node or your own NATS at these `URLs`, separated by commas")
	set.StringVar(&o.NATSCreds, "nats-creds", "", "the credentials `file` for your own NATS")
	set.IntVar(&o.Replicas, "replicas", 0, "how many copies of the jobs' state NATS keeps (default to suit the cluster)")
	set.StringVar(&o.TLSCert, "tls-cert", "", "serve NATS and the API over TLS, with the certificate in this PEM `file`")
	set.StringVar(&o.TLSKey, "tls-key", "", "the PEM `file` of the certificate's key")
	set.StringVar(&o.TLSCA, "tls-ca", "", "trust the certificate authorities in this PEM `file`, not the system's")
	command.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	return command
}

func (f *nodeFlags) run(command *cobra.Command) error {
	signals := catchSignals()
	o := &f.options
	o.Log, o.Cores, o.Memory = f.logger(command), int(f.cores), int64(f.memory)
	o.Dir, o.Listen = cmp.Or(o.Dir, defaultData), onLoopback(o.Listen)
	o.Plugins = pluginsOf(command)
	for i, peer := range o.Peers {
		o.Peers[i] = onLoopback(peer)
	}
	stopProfile, err := f.tuneProcess()
	if err != nil {
		return err
	}
	defer stopProfile()

	stopping, stop := context.WithCancel(command.Context())
	defer stop()
	ended := make(chan error, 2)
	go func() { ended <- f.serve(stopping, command) }()
	go func() {
		<-signals
		o.Log.Info(stoppingNotice)
		stop()
		<-signals
		ended <- errors.New("ended at once, by a second signal")
	}()
	return <-ended
}

// serve runs the node and its API until stopping is done, or either fails.
func (f *nodeFlags) serve(stopping context.Context, command *cobra.Command) error {
	if err := f.chooseToken(); err != nil {
		return err
	}
	certificate, err := f.certificate()
	if err != nil {
		return err
	}
	listener, err := listenHTTP(f.http)
	if err != nil {
		return err
	}
	defer listener.Close()

	// A signal cuts start-up short, but a node that has started leaves in order.
	starting, abandon := context.WithCancel(context.WithoutCancel(stopping))
	defer abandon()
	started := context.AfterFunc(stopping, abandon)
	n, err := node.Start(starting, f.options)
	if interrupted := !started(); err != nil && interrupted {
		return nil
	} else if err != nil {
		return err
	}
	return cmp.Or(f.serveAPI(stopping, command, n, listener, certificate), n.Close())
}

func (f *nodeFlags) serveAPI(stopping context.Context, command *cobra.Command, n *node.Node, listener net.Listener, certificate *tls.Certificate) error {
	o := &f.options
	site, err := f.openSite(listener, n, n.SignOuts(), o.Token, certificate, o.Dir, o.Log)
	if err != nil {
		return err
	}
	site.announce(command)
	o.Log.Info("listening", "url", site.url, "node", n.Name(), "data", o.Dir)
	select {
	case <-stopping.Done():
	case <-n.Done():
	case err = <-site.Failed():
	}
	return cmp.Or(err, site.close())
}

func (f *nodeFlags) chooseToken() (err error) {
	o := &f.options
	if !f.tokenGiven() && (o.Listen != "" || len(o.Peers) > 0 || o.NATS != "") {
		return misuse{fmt.Errorf("the nodes of a cluster share a token; %s, and give it to each in %s or --token-file", makeAToken, tokenVariable)}
	}
	o.Token, err = f.serverToken(o.Dir)
	return err
}

// certificate returns nil without --tls-cert.
func (f *nodeFlags) certificate() (*tls.Certificate, error) {
	if f.options.TLSCert == "" {
		return nil, nil
	}
	certificate, err := tls.LoadX509KeyPair(f.options.TLSCert, f.options.TLSKey)
	if err != nil {
		return nil, misuse{fmt.Errorf("--tls-cert and --tls-key: %w", err)}
	}
	return &certificate, nil
}
