package kafka_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/weir/weir/internal/testing/testserver/kafkatest"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/kafka"
)

func TestBadOptionsSayTheWayOn(t *testing.T) {
	for want, spoil := range map[string]func(*kafka.Receiver){
		"looks like ZooKeeper; give the Kafka brokers themselves, as in bootstrap.servers, such as localhost:9092": func(r *kafka.Receiver) {
			r.Brokers = []string{"localhost:2181"}
		},
		"looks like ZooKeeper":   func(r *kafka.Receiver) { r.Brokers = []string{"localhost:2181/kafka"} },
		"`tls: true`":            func(r *kafka.Receiver) { r.Brokers = []string{"SSL://localhost:9093"} },
		"give a login in sasl":   func(r *kafka.Receiver) { r.Brokers = []string{"me:secret@localhost"} },
		"need a mechanism":       func(r *kafka.Receiver) { r.User, r.Password = "me", "secret" },
		"name the topics":        func(r *kafka.Receiver) { r.Topics = nil },
		"in `pattern`":           func(r *kafka.Receiver) { r.Topics = []string{"logs-*"} },
		"cannot be a topic":      func(r *kafka.Receiver) { r.Topics = []string{"a/b"} },
		"pattern: error parsing": func(r *kafka.Receiver) { r.Pattern = "a)(b" },
		"name it in `group`":     func(r *kafka.Receiver) { r.Start = "group" },
		"or a time such as":      func(r *kafka.Receiver) { r.Start = "smallest" },
	} {
		step := usual("localhost", "[::1]:9092")
		_, err := step.PlanReceiver(&spi.Planner{Zone: time.UTC})
		must(t, err)
		spoil(step)
		_, err = step.PlanReceiver(&spi.Planner{Zone: time.UTC})
		if wantError(t, err, want); strings.Contains(err.Error(), "secret") {
			t.Errorf("the password is in %q", err)
		}
	}
}

func TestTLSAndEverySASLMechanism(t *testing.T) {
	t.Parallel()
	// This server is only for its certificate, which is for 127.0.0.1.
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	authority := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}), 0o600))
	c := kafkatest.Start(t, kfake.SeedTopics(1, "t"), kfake.TLS(&tls.Config{Certificates: donor.TLS.Certificates}), kfake.EnableSASL(),
		kfake.Superuser("PLAIN", "me", "secret"), kfake.Superuser("SCRAM-SHA-256", "me", "secret"), kfake.Superuser("SCRAM-SHA-512", "me", "secret"))
	roots := x509.NewCertPool()
	roots.AddCert(donor.Certificate())
	producer := c.Client(kgo.DialTLSConfig(&tls.Config{RootCAs: roots}), kgo.SASL(plain.Auth{User: "me", Pass: "secret"}.AsMechanism()))
	must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Value: []byte("a")}).FirstErr())
	login := func(mechanism string) string {
		return fmt.Sprintf("topics: t, ca_file: %q, user: me, password: secret, sasl: %s", authority, mechanism)
	}
	for _, mechanism := range []string{"plain", "scram-sha-256", "scram-sha-512"} {
		r := rigOn(t, c)
		r.drain(login(mechanism))
		r.want("a")
	}
	rigOn(t, c).fails("topics: t, tls: true", "`ca_file`")

	// The simulation hangs up on a wrong password, where a broker answers.
	c.ControlKey(kmsg.SASLAuthenticate.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		response.ErrorCode = kerr.SaslAuthenticationFailed.Code
		return response, nil, true
	})
	rigOn(t, c).fails(login("plain"), "check `sasl`, `user` and `password`")
}
