package cli

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/server/web"
)

const defaultServer = "http://127.0.0.1:4040"

// clientFlags say how to reach a node.
type clientFlags struct {
	tokenFlag
	data, server, tlsCA string
	// tokenSource is where the token that was sent came from.
	tokenSource string
}

func (f *clientFlags) register(command *cobra.Command) {
	f.tokenFlag.register(command)
	set := command.Flags()
	set.StringVar(&f.data, "data", "", "the data `folder` (default .weir: a node's is in the working folder, and that of \"weir run\" beside the job file)")
	set.StringVar(&f.server, "server", "", "the `URL` of a node's API (default that of the node in the data folder, or "+defaultServer+")")
	set.StringVar(&f.tlsCA, "tls-ca", "", "trust the certificate authorities in this PEM `file`, not the system's")
}

func (f *clientFlags) nodeFile(name string) string {
	return filepath.Join(cmp.Or(f.data, defaultData), name)
}

// address is that of --server or of the data folder's node, or empty.
func (f *clientFlags) address() string {
	if f.server != "" {
		return f.server
	}
	return readLine(f.nodeFile(addressName))
}

// readLine returns what a file of one line holds, or nothing if there is no such file.
func readLine(path string) string {
	data, _ := os.ReadFile(path)
	return strings.TrimSpace(string(data))
}

func (f *clientFlags) knowsNode() bool { return f.address() != "" }

func (f *clientFlags) connect() (*web.Client, error) {
	address := f.address()
	// Whatever listens at the default address is not this folder's node: it neither gets its token nor stands in for it.
	if address == "" && (f.data != "" || !f.tokenGiven()) {
		return nil, fmt.Errorf("no node runs in %s; start one with `weir node`, name its folder with --data, or give --server and %s",
			cmp.Or(f.data, defaultData), tokenVariable)
	}
	token, source, err := f.readToken(f.nodeFile(tokenName))
	if errors.Is(err, fs.ErrNotExist) && !f.tokenGiven() {
		return nil, misuse{fmt.Errorf("the node needs its token; set %s or --token-file", tokenVariable)}
	}
	if err != nil {
		return nil, err
	}
	f.tokenSource = source
	roots, err := readAuthorities(f.tlsCA)
	if err != nil {
		return nil, misuse{fmt.Errorf("--tls-ca: %w", err)}
	}
	client, err := web.NewClient(cmp.Or(address, defaultServer), token, roots)
	if err != nil {
		return nil, misuse{err}
	}
	return client, nil
}

// readAuthorities returns nil if there is no file.
func readAuthorities(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(data) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return roots, nil
}

// explain adds to a client's error what only the command line knows.
func (f *clientFlags) explain(err error) error {
	if errors.Is(err, web.ErrToken) {
		return fmt.Errorf("%w in %s; give the one that the node was started with, or that it keeps in its data folder", err, f.tokenSource)
	}
	return err
}

// calling makes a command act on a node.
func calling(command *cobra.Command, act func(ctx context.Context, client *web.Client, args []string) error) *cobra.Command {
	var flags clientFlags
	flags.register(command)
	command.RunE = action(func(command *cobra.Command, args []string) error {
		client, err := flags.connect()
		if err != nil {
			return err
		}
		return flags.explain(act(command.Context(), client, args))
	})
	return command
}
