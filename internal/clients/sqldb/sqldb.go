// Package sqldb connects to MySQL, MariaDB and PostgreSQL, and exchanges values with them as text. It carries no promise
// to other modules.
package sqldb

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/plugin/spi"
)

const (
	connectTimeout = 15 * time.Second
	// probeAfter is how long a statement may give nothing before the server is asked whether it is still there.
	probeAfter = 10 * time.Second
	// skipVerify is the mode, in either dsn, that requires TLS and takes any certificate.
	skipVerify = "skip-verify"
)

// Access is the options that lead to a database.
type Access struct {
	DSN      string `weir:"dsn,required,secret" doc:"The database, as mysql://user:password@host:port/db or postgres://user:password@host:port/db."`
	Password string `weir:"password,secret" doc:"The password, in place of one in dsn, where its punctuation would need escapes."`
	clients.Certificates
}

// System is a family of servers.
type System struct {
	schemes []string
	port    string
	// tlsParameter is the one of a dsn that sets the mode of TLS.
	tlsParameter string
	check        func(address *url.URL) error
	// connect also returns the address that answered. Given that as only, it passes over the dsn's other hosts.
	connect func(ctx context.Context, d *Database, only string) (conn Conn, peer string, err error)
}

// Database is a checked [Access].
type Database struct {
	// Name is its address, without secrets.
	Name  string
	Reach spi.Reach
	// Writes says that only a server which takes writes will do, where the dsn leads to several.
	Writes bool

	system       *System
	address      *url.URL
	certificates clients.Certificates
	served       atomic.Bool

	connectTimeout, probeAfter time.Duration
}

// Plan checks the options. Its errors never quote the dsn, which may hold a password.
func (s *System) Plan(a Access) (*Database, error) {
	address, err := url.Parse(a.DSN)
	if err != nil || !slices.Contains(s.schemes, address.Scheme) || address.Opaque != "" ||
		strings.Contains(a.DSN, "#") || strings.Contains(address.Path, "@") || hasStrayAt(address) {
		return nil, spi.BadOption("dsn", "it must look like %s://user:password@host:%s/database; "+
			"give a password that holds punctuation in the password option", s.schemes[0], s.port)
	}
	if err := errors.Join(s.check(address), a.Check()); err != nil {
		return nil, err
	}
	if a.Password != "" {
		address.User = url.UserPassword(address.User.Username(), a.Password)
	}
	options := address.Query()
	host := cmp.Or(options.Get("socket"), options.Get("host"), s.hostPort(address))
	d := &Database{
		Name: s.schemes[0] + "://" + host + address.Path, Reach: a.Reach(host),
		system: s, address: address, certificates: a.Certificates, connectTimeout: connectTimeout, probeAfter: probeAfter,
	}
	if strings.HasPrefix(host, "/") || slices.ContainsFunc([]string{"sslrootcert", "sslcert", "passfile", "service"}, options.Has) {
		d.Reach = spi.OneNode
	}
	return d, nil
}

// hasStrayAt reports whether a question mark in a password has pushed the rest of the address into the query.
func hasStrayAt(address *url.URL) bool {
	return address.User == nil && address.Path == "" && strings.Contains(address.RawQuery, "@")
}

func (s *System) hostPort(address *url.URL) string {
	if strings.Contains(address.Host, ",") {
		return address.Host
	}
	return net.JoinHostPort(cmp.Or(address.Hostname(), "localhost"), cmp.Or(address.Port(), s.port))
}

// Connect opens a connection. Its statements may take as long as they like, so long as the server is alive.
func (d *Database) Connect(ctx context.Context) (Conn, error) {
	conn, peer, err := d.dial(ctx, "")
	if isUntrusted(err) {
		return nil, fmt.Errorf("%w; give the server's authority in ca_file and a host that its certificate names, "+
			"or put %s=%s in dsn to trust any server", err, d.system.tlsParameter, skipVerify)
	}
	if err != nil {
		return nil, err
	}
	return &watchedConn{Conn: conn, database: d, peer: peer}, nil
}

func (d *Database) dial(ctx context.Context, only string) (conn Conn, peer string, err error) {
	ctx, cancel := context.WithTimeout(ctx, d.connectTimeout)
	defer cancel()
	return d.system.connect(ctx, d, only)
}

// isUntrusted reports whether a server's certificate was turned down. Under verify-ca, x509's errors come unwrapped.
func isUntrusted(err error) bool {
	return errors.As(err, new(*tls.CertificateVerificationError)) ||
		errors.As(err, new(x509.UnknownAuthorityError)) || errors.As(err, new(x509.CertificateInvalidError))
}

// Judge marks an error as [spi.Fatal] if the server has turned down a request that never yet worked. Once one has,
// a refusal is likelier to pass, as when a password is being changed, and the job waits. Give it nil after a success.
func (d *Database) Judge(err error) error {
	if err == nil {
		d.served.Store(true)
	} else if FaultOf(err) != Passing && !d.served.Load() {
		return spi.Fatal(err)
	}
	return err
}

// Cell is a value as text.
type Cell struct {
	Text string
	Null bool
}

// Column describes a column of a result.
type Column struct {
	Name string
	// Type is the server's name for it, in capitals.
	Type string
}

// Rows takes a result.
type Rows struct {
	// Columns, if set, is called before any row.
	Columns func(columns []Column) error
	// Row's cells are valid during the call.
	Row func(cells []Cell) error
}

// Conn is one connection. A call ends with its context, and the connection is then of no more use.
type Conn interface {
	// Exec runs a statement with bound values. One with no values may be several, with semicolons between.
	Exec(ctx context.Context, statement string, values ...Cell) error
	// Query streams the result of one statement.
	Query(ctx context.Context, statement string, values []Cell, rows Rows) error
	Close() error
}

// Fault is what an error is about.
type Fault uint8

// The faults.
const (
	// Passing faults may go away: outages, deadlocks, full disks.
	Passing Fault = iota
	// Unfit means that a value does not suit its column.
	Unfit
	// Violation means that a row breaks a constraint, or that a trigger turned it down.
	Violation
	// Rejected means that the login or the statement is wrong, or not allowed.
	Rejected
)

// FaultOf classifies an error from this package.
func FaultOf(err error) Fault {
	if isUntrusted(err) {
		return Rejected
	}
	return max(mysqlFault(err), postgresFault(err))
}

// IsMissingTable reports whether a statement failed because a table that it needs is not there.
func IsMissingTable(err error) bool {
	return hasMySQLNumber(err, 1146) || hasPostgresCode(err, "42P01")
}

// faultOfState goes by the class of an SQLSTATE, which the standard defines.
func faultOfState(state string) Fault {
	switch state[:min(2, len(state))] {
	case "22":
		return Unfit
	case "21", "23", "27", "44", "45":
		return Violation
	case "0A", "28", "2B", "3D", "3F", "42":
		return Rejected
	}
	return Passing
}
