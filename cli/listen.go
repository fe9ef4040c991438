package cli

import (
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
)

const (
	loopback    = "127.0.0.1"
	defaultPort = 4040
)

// onLoopback completes a bare port, and leaves any other address as it is.
func onLoopback(address string) string {
	if _, err := strconv.ParseUint(address, 10, 16); err == nil {
		return net.JoinHostPort(loopback, address)
	}
	return address
}

// listenHTTP opens the address of --http.
func listenHTTP(address string) (listener net.Listener, err error) {
	if address == "" {
		const tries = 100
		for port := defaultPort; port < defaultPort+tries && listener == nil; port++ {
			listener, err = net.Listen("tcp", net.JoinHostPort(loopback, strconv.Itoa(port)))
		}
		return listener, err
	}
	address = onLoopback(address)
	_, port, _ := net.SplitHostPort(address)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return nil, misuse{fmt.Errorf("--http: %q is not an address; write HOST:PORT, or a port alone", address)}
	}
	if listener, err = net.Listen("tcp", address); err != nil {
		return nil, fmt.Errorf("--http: %w", err)
	}
	return listener, nil
}

// apiURL is where a client on this machine reaches the API, given --http and what it was bound to.
func apiURL(address string, bound *net.TCPAddr, certificate *tls.Certificate) string {
	scheme := "http"
	host, _, _ := net.SplitHostPort(address)
	if host == "" || bound.IP.IsUnspecified() {
		host = loopback
	}
	if certificate != nil {
		scheme = "https"
		// A client insists on a name that the certificate has.
		if leaf := certificate.Leaf; leaf != nil && leaf.VerifyHostname(host) != nil {
			exact := slices.IndexFunc(leaf.DNSNames, func(name string) bool { return !strings.Contains(name, "*") })
			if host == loopback && leaf.VerifyHostname("localhost") == nil {
				host = "localhost"
			} else if bound.IP.IsUnspecified() && exact >= 0 {
				host = leaf.DNSNames[exact]
			}
		}
	}
	return scheme + "://" + net.JoinHostPort(host, strconv.Itoa(bound.Port))
}
