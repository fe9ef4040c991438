// Package clients holds what the connectors to other systems share, with a package below it for each system that has
// both a receiver and a sink.
package clients

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/weir/weir/plugin/spi"
)

// GreetingTimeout bounds the cheap request with which a connector starts. Later requests may have far longer, so this
// is what makes a server that takes connections and then hangs show soon as an outage.
const GreetingTimeout = 20 * time.Second

// Certificates are the options of a step that may connect over TLS.
type Certificates struct {
	CAFile   string `weir:"ca_file,path" doc:"A PEM file of the authorities to trust, in place of the system's."`
	CertFile string `weir:"cert_file,path" doc:"A PEM file with our own certificate."`
	KeyFile  string `weir:"key_file,path" doc:"A PEM file with the private key of cert_file."`
}

// Given reports whether any is set.
func (c Certificates) Given() bool { return c != Certificates{} }

// Check is for a Plan method.
func (c Certificates) Check() error {
	if (c.CertFile == "") != (c.KeyFile == "") {
		return spi.BadOption("cert_file", "cert_file and key_file go together")
	}
	return nil
}

// Config reads the files. Its errors are [spi.Fatal].
func (c Certificates) Config() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CAFile != "" {
		pem, err := os.ReadFile(c.CAFile)
		if err != nil {
			return nil, spi.Fatal(fmt.Errorf("ca_file: %w", err))
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, spi.Fatal(fmt.Errorf("ca_file: %s holds no certificate in PEM form", c.CAFile))
		}
	}
	if c.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
		if err != nil {
			return nil, spi.Fatal(fmt.Errorf("cert_file: %w", err))
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// Reach returns where a step can run that uses these certificates to talk to these hosts, each with or without a port.
func (c Certificates) Reach(hosts ...string) spi.Reach {
	for _, host := range hosts {
		if bare, _, err := net.SplitHostPort(host); err == nil {
			host = bare
		}
		if host == "" || host == "localhost" || net.ParseIP(host).IsLoopback() || c.Given() {
			return spi.OneNode
		}
	}
	return spi.EveryNode
}
