// Package sqltest gives tests a database of their own on each real server, and reads it with that server's own
// command-line client.
package sqltest

import (
	"bytes"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
)

// Server is the name of a script in .ci/servers.
type Server string

// The servers.
const (
	MariaDB  Server = "mariadb"
	MySQL    Server = "mysql"
	Postgres Server = "postgres"
)

// Servers has them all.
var Servers = []Server{MariaDB, MySQL, Postgres}

// Step is the name of the sink and the receiver for the server.
func (s Server) Step() string {
	if s == Postgres {
		return "postgres"
	}
	return "mysql"
}

// Variable is the one that holds the server's address.
func (s Server) Variable() string { return "WEIR_TEST_" + strings.ToUpper(string(s)) }

// Each runs a test on a new database of each server, side by side.
func Each(t *testing.T, test func(t *testing.T, db *Database)) {
	t.Parallel()
	for _, server := range Servers {
		t.Run(string(server), func(t *testing.T) {
			t.Parallel()
			test(t, server.New(t))
		})
	}
}

// Database is an empty database, or in PostgreSQL a schema.
type Database struct {
	Server
	Address url.URL
	t       testing.TB
	client  string
}

// New makes a database that lasts until the end of the test, which it skips if the server is not running.
func (s Server) New(t testing.TB) *Database {
	t.Helper()
	shared := s.At(t, testserver.Address(t, s.Variable()))
	name, db := testserver.Name(), *shared
	shared.Exec("CREATE SCHEMA " + name + db.Pick(" CHARACTER SET utf8mb4", ""))
	drop := "DROP SCHEMA " + name
	if s == Postgres {
		db.Address.RawQuery, drop = "options=-csearch_path%3D"+name, drop+" CASCADE"
	} else {
		db.Address.Path = "/" + name
	}
	t.Cleanup(func() { shared.Exec(drop) })
	return &db
}

// Private is a server that one test has to itself.
type Private struct {
	*Database
	// Folder has the server's files.
	Folder string
	// Stop kills it, as the end of the test does.
	Stop func()
}

// Start starts a server for this test alone. env has more variables for its script.
func (s Server) Start(t testing.TB, env ...string) *Private {
	t.Helper()
	testserver.Address(t, s.Variable())
	_, here, _, _ := runtime.Caller(0)
	path, state := filepath.Join(here, "../../../../../.ci/servers", string(s)), t.TempDir()
	script := func(verb string) string {
		const printVariable = `set -e; variables=$("$0" "$1"); eval "$variables"; echo "${!2:-}"`
		var problems bytes.Buffer
		command := exec.Command("bash", "-c", printVariable, path, verb, s.Variable())
		command.Env, command.Stderr = slices.Concat(os.Environ(), env, []string{"WEIR_CI_STATE=" + state}), &problems
		output, err := command.Output()
		if err != nil {
			t.Fatalf("%s %s: %v: %s", s, verb, err, &problems)
		}
		return strings.TrimSpace(string(output))
	}
	stop := func() { script("stop") }
	t.Cleanup(stop)
	return &Private{Database: s.At(t, script("start")), Folder: filepath.Join(state, string(s)), Stop: stop}
}

// At returns the database at a dsn.
func (s Server) At(t testing.TB, dsn string) *Database {
	t.Helper()
	address, err := url.Parse(dsn)
	if err != nil {
		t.Fatal(err)
	}
	return &Database{Server: s, Address: *address, t: t, client: testserver.Address(t, s.Variable()+"_CLIENT")}
}

// DSN is for a step's option.
func (db *Database) DSN() string { return db.Address.String() }

// Proxied returns a proxy and a dsn that leads through it, without TLS so that it can see requests.
func (db *Database) Proxied() (*testserver.Proxy, string) {
	proxy, address := testserver.NewProxy(db.t, db.Address.Host), db.Address
	if address.Host = proxy.Address(); db.Server == Postgres {
		address.RawQuery = strings.TrimPrefix(address.RawQuery+"&sslmode=disable", "&")
	} else {
		address.RawQuery = "tls=false"
	}
	return proxy, address.String()
}

// Pick returns the text that suits the server.
func (db *Database) Pick(mysql, postgres string) string {
	if db.Server == Postgres {
		return postgres
	}
	return mysql
}

// Client returns the command that runs the statements on its standard input.
func (db *Database) Client() *exec.Cmd {
	if db.Server == Postgres {
		client := exec.Command(db.client, "-X", "-q", "-v", "ON_ERROR_STOP=1", db.DSN())
		client.Env = append(os.Environ(), "PGSSLMODE=disable") // tests start it thousands of times
		return client
	}
	return exec.Command(db.client, "--no-defaults", "--batch", "--unbuffered", "--skip-column-names", "--default-character-set=utf8mb4", "--local-infile",
		"-h"+db.Address.Hostname(), "-P"+db.Address.Port(), "-u"+db.Address.User.Username(), db.Address.Path[1:])
}

func (db *Database) run(script string) (string, error) {
	var problems bytes.Buffer
	client := db.Client()
	client.Stdin, client.Stderr = strings.NewReader(script), &problems
	output, err := client.Output()
	if err != nil {
		return "", fmt.Errorf("%.200s: %w: %s", script, err, &problems)
	}
	return string(output), nil
}

// Exec runs statements, and fails the test if one fails.
func (db *Database) Exec(statements ...string) {
	db.t.Helper()
	if _, err := db.run(strings.Join(statements, ";\n") + ";\n"); err != nil {
		db.t.Fatal(err)
	}
}

// Read returns a query's rows in order of their text, with | between values and a null as NULL. Tabs, line ends and
// backslashes in values are escaped. A table that is missing has no rows.
func (db *Database) Read(query string) ([]string, error) {
	output, err := db.run(db.Pick(query, "COPY ("+query+") TO STDOUT") + ";\n")
	if err != nil && !strings.Contains(err.Error(), db.Pick("ERROR 1146", `ERROR:  relation "`)) {
		return nil, err
	}
	var rows []string
	for line := range strings.Lines(output) {
		values := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i, value := range values {
			if value == `\N` {
				values[i] = "NULL"
			}
		}
		rows = append(rows, strings.Join(values, "|"))
	}
	slices.Sort(rows)
	return rows, nil
}

// Want fails the test unless a query has these rows, in any order.
func (db *Database) Want(query string, want ...string) {
	db.t.Helper()
	got, err := db.Read(query)
	if err != nil || !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		db.t.Fatalf("%s gave %.200q (error %v), want %.200q", query, got, err, want)
	}
}
