package nats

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

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/internal/testing/conformance/natsserver"
	"github.com/weir/weir/plugin/spi"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func file(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestWaysToLogIn(t *testing.T) {
	operator, account, user := must(nkeys.CreateOperator()), must(nkeys.CreateAccount()), must(nkeys.CreateUser())
	accounts := &server.MemAccResolver{}
	_ = accounts.Store(must(account.PublicKey()), must(jwt.NewAccountClaims(must(account.PublicKey())).Encode(operator)))
	creds := must(jwt.FormatUserConfig(must(jwt.NewUserClaims(must(user.PublicKey())).Encode(account)), must(user.Seed())))

	https := httptest.NewTLSServer(nil) // for its certificate
	https.Close()
	own := https.TLS.Certificates[0]
	authority := file(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: own.Certificate[0]}))
	key := file(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(own.PrivateKey))}))

	for name, c := range map[string]struct {
		demand    func(*server.Options)
		good, bad Options
		fatal     bool
	}{
		"password": {
			func(o *server.Options) { o.Username, o.Password = "ada", "hunter2" },
			Options{User: "ada", Password: "hunter2"}, Options{User: "ada", Password: "hunter22"}, true,
		},
		"token": {func(o *server.Options) { o.Authorization = "hunter2" }, Options{Token: "hunter2"}, Options{}, true},
		"nkey": {
			func(o *server.Options) { o.Nkeys = []*server.NkeyUser{{Nkey: must(user.PublicKey())}} },
			Options{NKeyFile: file(t, must(user.Seed()))}, Options{NKeyFile: file(t, []byte("hunter2"))}, true,
		},
		"creds": {
			func(o *server.Options) {
				o.JetStream, o.TrustedKeys, o.AccountResolver = false, []string{must(operator.PublicKey())}, accounts
			},
			Options{CredsFile: file(t, creds)}, Options{CredsFile: filepath.Join(t.TempDir(), "missing")}, true,
		},
		"tls": {
			func(o *server.Options) {
				o.TLSConfig, o.TLSTimeout = &tls.Config{Certificates: []tls.Certificate{own}, ClientAuth: tls.RequireAnyClientCert}, 60
			},
			Options{Certificates: clients.Certificates{CAFile: authority, CertFile: authority, KeyFile: key}}, Options{}, false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := natsserver.New(t, c.demand, func(o *server.Options) { o.AuthTimeout = 60 })
			s.Start()
			c.good.URL, c.bad.URL = []string{s.Address}, []string{s.Address}
			conn, err := must(c.good.Plan()).Connect(t.Context())
			s.Must(err)
			s.Must(conn.Close())
			_, err = must(c.bad.Plan()).Connect(t.Context())
			if err == nil || spi.IsFatal(err) != c.fatal || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("got %v, which is fatal: %t", err, spi.IsFatal(err))
			}
		})
	}
}

func TestNamesAndErrorsHoldNoSecrets(t *testing.T) {
	s := must(Options{URL: []string{"tls://ada:hunter2@b:1", "hunter2@a:2"}}.Plan())
	if s.Name != "nats://a:2,b:1" || s.Reach != spi.EveryNode {
		t.Errorf("got %+v", s)
	}
	if _, err := (Options{URL: []string{"nats://ada:hunter2/x@a"}}).Plan(); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestSubjects(t *testing.T) {
	for subject, want := range map[string]string{"a.b": "true true", "a.*.>": "false true", "a.>.b": "false false", "a..b": "false false", "a\r\nPUB b": "false false"} {
		if got := fmt.Sprint(CheckSubject(subject, false) == nil, CheckSubject(subject, true) == nil); got != want {
			t.Errorf("%q without and with wildcards: got %s, want %s", subject, got, want)
		}
	}
}
