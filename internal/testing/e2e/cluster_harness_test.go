//go:build unix

package e2e

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/server/web"
)

// fleet is some nodes that share a token and a job's folder.
type fleet struct {
	*job
	token   string
	members []*member
	network *network
	// external is nil if NATS is embedded.
	external *natsServer
	// authority is nil without TLS.
	authority *authority
}

// member is a node, through all its restarts.
type member struct {
	*process
	fleet            *fleet
	name, data, http string
	// listen is the address of its embedded NATS, and advertise that of the proxy before it.
	listen, advertise string
	flags             []string
	// workDir, if set, is where the process runs.
	workDir string
	// away says that the test has ended, paused or cut off the node.
	away bool
	runs []*process
}

func newFleet(t *testing.T, yaml string) *fleet {
	token := rand.Text()
	f := &fleet{job: newJob(t, yaml, "WEIR_TOKEN="+token), token: token, network: newNetwork(t)}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(f.logs())
		}
	})
	return f
}

// logs returns the end of what all nodes have logged, in order of time.
func (f *fleet) logs() string {
	var all []string
	for _, m := range f.members {
		for _, run := range m.runs {
			for _, line := range lines(run.stderr.String()) {
				all = append(all, strings.Replace(line, " level=", " "+m.name+" ", 1))
			}
		}
	}
	slices.Sort(all)
	return strings.Join(all[max(0, len(all)-150):], "\n")
}

func routeOf(address string) string {
	host, port, _ := net.SplitHostPort(address)
	number, _ := strconv.Atoi(port)
	return net.JoinHostPort(host, strconv.Itoa(number+routeOffset))
}

// add prepares another node.
func (f *fleet) add(flags ...string) *member {
	name := fmt.Sprint("n", len(f.members)+1)
	m := &member{fleet: f, name: name, data: f.path("../" + name), http: "127.0.0.1:" + freePort(f.t), flags: flags, away: true}
	f.members = append(f.members, m)
	return m
}

// addListening prepares a node whose embedded NATS is reached through the fleet's network.
func (f *fleet) addListening() *member {
	m := f.add()
	m.listen, m.advertise = natsAddress(f.t), natsAddress(f.t)
	m.flags = []string{"--listen", m.listen, "--advertise", m.advertise}
	f.network.forward(m.advertise, m.listen, m.name)
	f.network.forward(routeOf(m.advertise), routeOf(m.listen), m.name)
	return m
}

// addGuest prepares a node that has no NATS of its own.
func (f *fleet) addGuest() *member {
	if f.external != nil {
		return f.add(f.external.flags...)
	}
	return f.add("--nats", strings.Join(f.advertised(nil), ","))
}

func (f *fleet) advertised(except *member) (addresses []string) {
	for _, m := range f.members {
		if m != except && m.advertise != "" {
			addresses = append(addresses, m.advertise)
		}
	}
	return addresses
}

// startThree forms a cluster, on the external NATS if there is one.
func (f *fleet) startThree() *fleet {
	for range 3 {
		if f.external != nil {
			f.addGuest()
		} else {
			f.addListening()
		}
	}
	for _, m := range f.members {
		if f.external == nil {
			m.flags = append(m.flags, "--peers", strings.Join(f.advertised(m), ","))
		}
		m.start()
	}
	f.awaitMembers()
	return f
}

// startOne starts a node that others may join.
func (f *fleet) startOne() *member {
	m := f.addListening().start()
	f.awaitMembers()
	return m
}

// launch starts the node's process, with flags that override its usual ones.
func (m *member) launch(flags ...string) *process {
	m.process = m.command(flags...).start()
	m.runs = append(m.runs, m.process)
	return m.process
}

func (m *member) command(flags ...string) *process {
	f := m.fleet
	usual := []string{"node", "--data", m.data, "--http", m.http, "--cores", "1"}
	if m.name != "" {
		usual = append(usual, "--name", m.name)
	}
	if a := f.authority; a != nil {
		usual = append(usual, "--tls-cert", a.cert, "--tls-key", a.key, "--tls-ca", a.ca)
	}
	return newProcess(f.t, cmp.Or(m.workDir, filepath.Dir(f.dir)), f.env, slices.Concat(usual, m.flags, flags)...)
}

func (m *member) start() *member {
	m.launch()
	m.away = false
	return m
}

func (m *member) leave() {
	m.t.Helper()
	m.away = true
	m.signal(syscall.SIGTERM)
	m.exits(0)
}

func (m *member) crash() {
	m.away = true
	m.kill()
}

func (m *member) url() string {
	if m.fleet.authority != nil {
		return "https://" + m.http
	}
	return "http://" + m.http
}

func (m *member) api() *web.Client {
	client, err := web.NewClient(m.url(), m.fleet.token, m.fleet.roots())
	must(m.t, err)
	return client
}

func (f *fleet) roots() *x509.CertPool {
	if f.authority == nil {
		return nil
	}
	return f.authority.roots
}

// weir starts a command that talks to the node.
func (m *member) weir(args ...string) *process {
	f := m.fleet
	if args = append(args, "--server", m.url()); f.authority != nil {
		args = append(args, "--tls-ca", f.authority.ca)
	}
	return newProcess(f.t, f.dir, f.env, args...).start()
}

func (f *fleet) present() []*member {
	return slices.DeleteFunc(slices.Clone(f.members), func(m *member) bool { return m.away })
}

// await polls until check returns nil. No node may exit meanwhile.
func (f *fleet) await(check func(ctx context.Context) error) {
	f.t.Helper()
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		for _, m := range f.present() {
			if !m.running() {
				f.t.Fatalf("%s has exited: %s", m.name, m.process)
			}
		}
		ctx, cancel := context.WithTimeout(f.t.Context(), patience/3)
		err := check(ctx)
		cancel()
		if err == nil {
			return
		}
		if time.Since(began) > patience {
			f.t.Fatal(err)
		}
	}
}

// awaitMembers waits until the nodes that are present are healthy, and each lists just those.
func (f *fleet) awaitMembers() {
	f.t.Helper()
	var want []string
	for _, m := range f.present() {
		want = append(want, m.name)
	}
	for _, m := range f.present() {
		f.await(func(ctx context.Context) error {
			if status, body, err := m.request(ctx, "GET", "/healthz", ""); status != 200 {
				return fmt.Errorf("%s is not healthy: %q %w", m.name, body, err)
			}
			nodes, err := m.api().Nodes(ctx)
			if err == nil && !slices.EqualFunc(nodes, want, func(n control.NodeInfo, name string) bool { return n.Name == name }) {
				err = fmt.Errorf("%s lists %v, want %v", m.name, nodes, want)
			}
			return err
		})
	}
}

// awaitSpread waits until every node that is present has a share of the work.
func (f *fleet) awaitSpread() {
	f.t.Helper()
	f.awaitMembers()
	f.await(func(ctx context.Context) error {
		nodes, err := f.present()[0].api().Nodes(ctx)
		if slices.ContainsFunc(nodes, func(n control.NodeInfo) bool { return n.KeyGroups == 0 }) {
			err = fmt.Errorf("a node has no key groups: %v", nodes)
		}
		return err
	})
}

func (f *fleet) awaitJob(name, what string, reached func(info control.JobInfo) bool) (info control.JobInfo) {
	f.t.Helper()
	f.await(func(ctx context.Context) (err error) {
		if info, err = f.present()[0].api().Job(ctx, name); err == nil && !reached(info) {
			err = fmt.Errorf("job %s is not %s: %+v", name, what, info)
		}
		return err
	})
	return info
}

// coordinator returns the node that coordinates the job "demo".
func (f *fleet) coordinator() (found *member) {
	f.t.Helper()
	f.awaitJob("demo", "coordinated", func(info control.JobInfo) bool {
		for _, m := range f.present() {
			if m.name == info.Node {
				found = m
			}
		}
		return found != nil
	})
	return found
}

// worker returns a node that does not.
func (f *fleet) worker() *member {
	coordinator := f.coordinator()
	return slices.DeleteFunc(f.present(), func(m *member) bool { return m == coordinator })[0]
}

// awaitState waits until `weir state` prints these rows, in any order.
func (f *fleet) awaitState(name string, want ...string) {
	f.t.Helper()
	slices.Sort(want)
	f.await(func(context.Context) error {
		p := f.present()[0].weir("state", name)
		if p.wait() != 0 || !slices.Equal(slices.Sorted(slices.Values(lines(p.stdout.String()))), want) {
			return fmt.Errorf("want the rows %s from %s", excerpt(asFile(want)), p)
		}
		return nil
	})
}
