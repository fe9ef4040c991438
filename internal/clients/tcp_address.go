package clients

import (
	"net"
	"strconv"
	"strings"

	"github.com/weir/weir/plugin/spi"
)

// TCPAddress checks an option's address, and fills in loopback where it has no host.
func TCPAddress(option, written string, lowestPort uint64) (string, error) {
	address := strings.TrimPrefix(written, "tcp://")
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, port, splitErr := net.SplitHostPort(address)
	number, portErr := strconv.ParseUint(port, 10, 16)
	if splitErr != nil || portErr != nil || number < lowestPort {
		return "", spi.BadOption(option, "%q is not host:port with a port from %d to 65535, such as localhost:9999", written, lowestPort)
	}
	if host == "" {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port), nil
}
