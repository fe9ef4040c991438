// Package hive talks to HiveServer2, and to Spark's Thrift server, for the hive receiver and sink. It carries no promise
// to other modules.
package hive

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/plugin/spi"
)

// Options say how a step reaches the server.
type Options struct {
	DSN string `weir:"dsn,required,secret" doc:"The server, as hive://user:password@host:10000/database or a jdbc:hive2:// URL."`
	clients.Certificates
}

// Server is a checked address with its credentials.
type Server struct {
	// Database is the one in which statements run.
	Database string

	address, user, password string
	secure, noSASL          bool
	certificates            clients.Certificates
}

// Plan checks the options. Its errors never repeat the dsn.
func (o Options) Plan() (*Server, error) {
	s, err := parseDSN(o.DSN)
	if err != nil {
		return nil, errors.Join(&spi.OptionError{Option: "dsn", Err: err}, o.Check())
	}
	s.certificates, s.secure = o.Certificates, s.secure || o.Given()
	return s, o.Check()
}

var errForm = errors.New("write it as hive://user:password@host:10000/database, with %XX for any of @ : / ? # % in the password")

func parseDSN(dsn string) (*Server, error) {
	var settings []string
	if rest, jdbc := strings.CutPrefix(dsn, "jdbc:hive2://"); jdbc {
		settings = strings.Split(rest, ";")
		dsn, settings = "hive://"+settings[0], settings[1:]
	}
	u, err := url.Parse(dsn)
	if err != nil || u.Scheme != "hive" && u.Scheme != "hive2" || u.Hostname() == "" || u.Fragment != "" || strings.ContainsAny(u.Path, "@;") {
		return nil, errForm
	}
	if strings.Contains(u.Host, ",") {
		return nil, errors.New("name one server; finding one through ZooKeeper is not supported")
	}
	s := &Server{
		address: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "10000")), user: u.User.Username(),
		Database: cmp.Or(strings.Trim(u.Path, "/"), "default"),
	}
	s.password, _ = u.User.Password()
	for setting := range strings.SplitSeq(u.RawQuery, "&") {
		if setting, err = url.QueryUnescape(setting); err != nil {
			return nil, errForm
		}
		settings = append(settings, setting)
	}
	for _, setting := range settings {
		if err := s.set(setting); err != nil {
			return nil, err
		}
	}
	return s, CheckName(s.Database)
}

func (s *Server) set(setting string) error {
	name, value, _ := strings.Cut(setting, "=")
	switch lower := strings.ToLower(setting); {
	case name == "user":
		s.user = value
	case name == "password":
		s.password = value
	case lower == "ssl=true":
		s.secure = true
	case lower == "auth=nosasl":
		s.noSASL = true
	case name == "principal":
		return errors.New("weir cannot sign in with Kerberos; use a server that takes a user and a password")
	case lower == "transportmode=http":
		return errors.New("weir speaks the binary transport, not http; it is usually on port 10000")
	case lower != "" && lower != "ssl=false" && lower != "transportmode=binary" && lower != "auth=none" && lower != "auth=ldap":
		return errors.New("it has a setting that weir does not know; those are user, password, ssl=true and auth=noSasl")
	}
	return nil
}

// String names the server and database, without secrets.
func (s *Server) String() string { return "hive://" + s.address + "/" + s.Database }

// Reach says where in a cluster the server can be used.
func (s *Server) Reach() spi.Reach { return s.certificates.Reach(s.address) }

// CheckName refuses a name that would not stay text in a statement. The server fills in ${variables} before it looks
// at quotes, and a name has no escapes.
func CheckName(name string) error {
	if name == "" || strings.Contains(name, "${") || strings.ContainsFunc(name, func(r rune) bool { return r < ' ' }) {
		return fmt.Errorf("%.60q cannot be a name in Hive: it is empty, or holds ${ or a control character", name)
	}
	return nil
}

// Name quotes a name that has passed [CheckName].
func Name(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// Literal quotes text.
func Literal(text string) string {
	quoted := []byte{'\''}
	for _, c := range []byte(text) {
		if c < ' ' || strings.IndexByte("'\\$;", c) >= 0 {
			quoted = fmt.Appendf(quoted, `\%03o`, c)
		} else {
			quoted = append(quoted, c)
		}
	}
	return string(append(quoted, '\''))
}
