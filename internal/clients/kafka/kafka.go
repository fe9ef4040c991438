// Package kafka holds what the kafka receiver and sink share: the way to the brokers, and reading a partition's log.
package kafka

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/plugin/spi"
)

const (
	// Timeout is how long a request may take, with the client's own retries.
	Timeout = 15 * time.Second
	// MarkerTopic is where sinks note by default what they have written.
	MarkerTopic = "weir-markers"

	zooKeeperPort = "2181"
	// largestBatch bounds what one compressed batch may grow to.
	largestBatch = 256 << 20
)

// Cluster are the options that lead to the brokers.
type Cluster struct {
	Brokers  []string `weir:"brokers" default:"localhost:9092" doc:"Some of the brokers as host:port, from which the rest are found."`
	TLS      bool     `weir:"tls" doc:"Whether to connect over TLS, which any certificate option also turns on."`
	SASL     string   `weir:"sasl" oneof:"plain,scram-sha-256,scram-sha-512" doc:"The SASL mechanism by which user logs in."`
	User     string   `weir:"user" doc:"The user, for SASL."`
	Password string   `weir:"password,secret" doc:"The user's password."`
	clients.Certificates
}

// Check is for a Plan method.
func (c Cluster) Check() error {
	problems := []error{c.Certificates.Check()}
	for _, broker := range c.Brokers {
		problems = append(problems, checkBroker(broker))
	}
	switch {
	case c.SASL == "" && c.User+c.Password != "":
		problems = append(problems, spi.BadOption("sasl", "a user and password need a mechanism: plain, scram-sha-256 or scram-sha-512"))
	case c.SASL != "" && (c.User == "" || c.Password == ""):
		problems = append(problems, spi.BadOption("sasl", "it needs a user and a password"))
	}
	return errors.Join(problems...)
}

func checkBroker(broker string) error {
	if strings.Contains(broker, "@") {
		return spi.BadOption("brokers", "write each as host:port, and give a login in sasl, user and password")
	}
	address, _, _ := strings.Cut(broker, "/")
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port = address, "9092"
	}
	if port == zooKeeperPort {
		return spi.BadOption("brokers", "%q looks like ZooKeeper; give the Kafka brokers themselves, as in bootstrap.servers, such as %s",
			broker, net.JoinHostPort(host, "9092"))
	}
	if number, bad := strconv.ParseUint(port, 10, 16); bad != nil || number == 0 || host == "" || address != broker ||
		err != nil && strings.Contains(host, ":") {
		return spi.BadOption("brokers", "%q is not an address such as localhost:9092; for TLS, set `tls: true`", broker)
	}
	return nil
}

// CheckTopic checks the name that an option gives to a topic.
func CheckTopic(option, name string) error {
	if !regexp.MustCompile(`^[\w.-]{1,249}$`).MatchString(name) || name == "." || name == ".." {
		return spi.BadOption(option, "%q cannot be a topic, whose name is up to 249 letters, digits, dots, dashes and underscores", name)
	}
	return nil
}

// String names the brokers.
func (c Cluster) String() string { return strings.Join(c.Brokers, ",") }

// Reach returns where a step with these options can run.
func (c Cluster) Reach() spi.Reach { return c.Certificates.Reach(c.Brokers...) }

// Connect makes a client, which dials when it is first used. Its errors are [spi.Fatal].
func (c Cluster) Connect(more ...kgo.Opt) (*kgo.Client, error) {
	options := []kgo.Opt{
		kgo.SeedBrokers(c.Brokers...), kgo.ClientID("weir"), kgo.DisableClientMetrics(), kgo.MaxDecompressBatchBytes(largestBatch),
		// Only a passing fault is retried here. A longer one must reach the job's status.
		kgo.RequestRetries(4), kgo.RetryBackoffFn(func(tries int) time.Duration { return time.Duration(min(tries, 10)) * 100 * time.Millisecond }),
		kgo.DialTimeout(5 * time.Second), kgo.MetadataMinAge(time.Second),
	}
	if c.TLS || c.Given() {
		config, err := c.Config()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	if c.SASL != "" {
		options = append(options, kgo.SASL(c.mechanism()))
	}
	client, err := kgo.NewClient(append(options, more...)...)
	if err != nil {
		return nil, spi.Fatal(err)
	}
	return client, nil
}

func (c Cluster) mechanism() sasl.Mechanism {
	switch login := (scram.Auth{User: c.User, Pass: c.Password}); c.SASL {
	case "scram-sha-256":
		return login.AsSha256Mechanism()
	case "scram-sha-512":
		return login.AsSha512Mechanism()
	}
	return plain.Auth{User: c.User, Pass: c.Password}.AsMechanism()
}

// Explain names the brokers in an error of first contact, adds the way on, and marks what no retry can mend.
func (c Cluster) Explain(err error) error {
	err = fmt.Errorf("kafka at %s: %w", c, err)
	switch {
	case Is(err, kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState):
		return spi.Fatal(fmt.Errorf("%w; check `sasl`, `user` and `password`", err))
	case IsDenied(err):
		return spi.Fatal(fmt.Errorf("%w; grant this user the access in the cluster's ACLs", err))
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return spi.Fatal(fmt.Errorf("%w; give the brokers' authority in `ca_file`, and call them by the names in their certificates", err))
	case hungUp(err):
		return fmt.Errorf("%w; if it keeps hanging up, check `tls`, `cert_file`, `sasl`, `user` and `password`, "+
			"and that this is a broker of Kafka 0.10.1 or later, and not ZooKeeper", err)
	}
	return err
}

// hungUp reports whether a server took the connection and then ended it, with or without a TLS alert. The client has no
// type for an alert that comes on a connection in the clear.
func hungUp(err error) bool {
	if failed, found := errors.AsType[*net.OpError](err); found {
		return failed.Op != "dial" && !failed.Timeout()
	}
	return errors.Is(err, io.EOF) || strings.Contains(err.Error(), "tls alert")
}

// Is reports whether err is one of these answers.
func Is(err error, answers ...*kerr.Error) bool {
	for _, answer := range answers {
		if errors.Is(err, answer) {
			return true
		}
	}
	return false
}

// IsDenied reports whether the cluster's ACLs forbid what was asked.
func IsDenied(err error) bool {
	return Is(err, kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed,
		kerr.TransactionalIDAuthorizationFailed)
}
