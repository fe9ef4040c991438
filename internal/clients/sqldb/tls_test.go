package sqldb

import (
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/testserver/sqltest"
)

func systemOf(db *sqltest.Database) *System {
	return map[string]*System{"mysql": MySQL, "postgres": Postgres}[db.Step()]
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// strangeAuthority returns the file of an authority that has signed no server's certificate.
func strangeAuthority(t *testing.T) string {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	return writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
}

// outcome connects, and says "encrypted" or "plain" as the server sees it, or else why it could not.
func outcome(t *testing.T, db *sqltest.Database, address url.URL, certificates clients.Certificates) string {
	database, err := systemOf(db).Plan(Access{DSN: address.String(), Certificates: certificates})
	if err != nil {
		t.Fatal(err)
	}
	conn, err := database.Connect(t.Context())
	if err != nil {
		return fmt.Sprintf("rejected=%t: %v", FaultOf(err) == Rejected, err)
	}
	defer conn.Close()
	seen := "plain"
	query := db.Pick("SHOW STATUS LIKE 'Ssl_cipher'", "SELECT pid, cipher FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
	err = conn.Query(t.Context(), query, nil, Rows{Row: func(cells []Cell) error {
		if cells[1].Text != "" {
			seen = "encrypted"
		}
		return nil
	}})
	if err != nil {
		t.Fatal(err)
	}
	return seen
}

func TestTLSThatIsAskedForIsVerified(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		ca, stranger := filepath.Join(testserver.Address(t, db.Variable()+"_TLS"), "ca.pem"), strangeAuthority(t)
		require, skip := db.Pick("tls=true", "sslmode=require"), db.Pick("tls=skip-verify", "sslmode=skip-verify")
		prefer, disable := db.Pick("tls=preferred", "sslmode=prefer"), db.Pick("tls=false", "sslmode=disable")
		// The server's certificate names 127.0.0.1 alone.
		const named, unnamed, untrusted = "127.0.0.1", "localhost", "untrusted"
		type attempt struct{ host, query, ca, want string }
		attempts := []attempt{
			{named, "", "", "encrypted"},
			{named, prefer, "", "encrypted"},
			{named, disable, "", "plain"},
			{named, require, "", untrusted},
			{named, require, ca, "encrypted"},
			{named, require, stranger, untrusted},
			{unnamed, require, ca, untrusted},
			{named, "", ca, "encrypted"},
			{named, "", stranger, untrusted},
			{unnamed, "", ca, untrusted},
			{named, prefer, stranger, untrusted},
			{named, disable, ca, "encrypted"},
			{unnamed, skip, "", "encrypted"},
			{unnamed, skip, stranger, "encrypted"},
		}
		if db.Server == sqltest.Postgres {
			service := "service=shop&servicefile=" + url.QueryEscape(writeFile(t, "[shop]\nsslmode=require\n"))
			attempts = append(attempts,
				attempt{unnamed, "sslmode=verify-ca", ca, "encrypted"},
				attempt{named, "sslmode=verify-ca", stranger, untrusted},
				attempt{named, "sslrootcert=" + url.QueryEscape(ca), "", "encrypted"},
				attempt{named, "sslrootcert=" + url.QueryEscape(stranger), "", untrusted},
				attempt{named, "ssl=true", "", untrusted},
				attempt{named, service, "", untrusted})
		}
		for _, a := range attempts {
			address := db.Address
			address.Host, address.RawQuery = net.JoinHostPort(a.host, address.Port()), a.query
			got := outcome(t, db, address, clients.Certificates{CAFile: a.ca})
			if strings.HasPrefix(got, "rejected=true") && strings.Contains(got, "x509") && strings.Contains(got, skip) {
				got = untrusted
			}
			if got != a.want {
				t.Errorf("%+v: got %s", a, got)
			}
		}
	})
}

func TestClientCertificateLogsIn(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		folder := testserver.Address(t, db.Variable()+"_TLS")
		// PostgreSQL's script asks this role for a certificate.
		db.Exec(db.Pick("CREATE USER IF NOT EXISTS certified@'127.0.0.1' REQUIRE SUBJECT '/CN=certified'",
			"DROP ROLE IF EXISTS certified; CREATE ROLE certified LOGIN"))
		address := url.URL{
			Scheme: db.Address.Scheme, User: url.User("certified"), Host: db.Address.Host,
			Path: db.Pick("information_schema", "postgres"),
		}
		certificates := clients.Certificates{CAFile: filepath.Join(folder, "ca.pem")}
		if got := outcome(t, db, address, certificates); !strings.HasPrefix(got, "rejected=true") {
			t.Errorf("with no certificate: got %s", got)
		}
		certificates.CertFile = filepath.Join(folder, "client.pem")
		certificates.KeyFile = filepath.Join(folder, "client.key")
		if got := outcome(t, db, address, certificates); got != "encrypted" {
			t.Errorf("with a certificate: got %s", got)
		}
	})
}
