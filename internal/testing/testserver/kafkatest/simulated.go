package kafkatest

import (
	"bytes"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/weir/weir/internal/testing/testserver"
)

// Cluster is some simulated brokers on loopback, which last until the end of the test.
type Cluster struct {
	*kfake.Cluster
	Brokers
	// Proxies stand before the brokers of a cluster from [StartBehindProxies].
	Proxies []*testserver.Proxy
}

// Start starts one broker, unless the options ask for more.
func Start(t testing.TB, options ...kfake.Opt) *Cluster { return new(Cluster).start(t, options) }

// StartBehindProxies is like [Start], with brokers that advertise the addresses of their proxies.
func StartBehindProxies(t testing.TB, options ...kfake.Opt) *Cluster {
	c := new(Cluster)
	return c.start(t, append(options, kfake.ListenFn(func(network, address string) (net.Listener, error) {
		listener, err := net.Listen(network, address)
		if err != nil {
			return nil, err
		}
		proxy := testserver.NewProxy(t, listener.Addr().String())
		c.Proxies = append(c.Proxies, proxy)
		advertised, err := net.ResolveTCPAddr(network, proxy.Address())
		return disguised{listener, advertised}, err
	})))
}

type disguised struct {
	net.Listener
	address net.Addr
}

func (d disguised) Addr() net.Addr { return d.address }

func (c *Cluster) start(t testing.TB, options []kfake.Opt) *Cluster {
	t.Helper()
	cluster, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(1)}, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	c.Cluster = cluster
	c.Brokers = Brokers{Address: cluster.ListenAddrs()[0], t: t}
	return c
}

// NeedKcat skips a test where kcat is not installed.
func NeedKcat(t testing.TB) {
	t.Helper()
	if _, err := exec.LookPath("kcat"); err != nil {
		t.Skip("needs kcat")
	}
}

// Kcat runs kcat, a client that shares no code with ours or the broker, and returns what it prints.
func (c *Cluster) Kcat(input string, args ...string) (string, error) {
	var complaints bytes.Buffer
	command := exec.CommandContext(c.t.Context(), "kcat", append([]string{"-b", c.Address}, args...)...)
	command.Stdin, command.Stderr = strings.NewReader(input), &complaints
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("kcat: %w: %s", err, &complaints)
	}
	return string(output), err
}

// Send writes each line of input with kcat.
func (c *Cluster) Send(topic, input string, args ...string) {
	c.t.Helper()
	NeedKcat(c.t)
	if _, err := c.Kcat(input, append([]string{"-P", "-t", topic}, args...)...); err != nil {
		c.t.Fatal(err)
	}
}

// Committed prints a topic's committed records with kcat, each in a format of kcat's and on a line of its own.
func (c *Cluster) Committed(topic, format string) (string, error) {
	if c.TopicInfo(topic) == nil {
		return "", nil
	}
	return c.Kcat("", "-C", "-t", topic, "-e", "-q", "-Z", "-f", format+`\n`, "-X", "fetch.wait.max.ms=10")
}
