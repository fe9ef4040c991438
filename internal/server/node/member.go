package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/gofrs/flock"

	"github.com/weir/weir/internal/program"
	"github.com/weir/weir/internal/server/cluster"
	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/plugin/spi"
)

// Options set up a node. Those about NATS are described by [cluster.Options].
type Options struct {
	Name, Dir              string
	Listen, Advertise      string
	Peers                  []string
	NATS, NATSCreds        string
	Replicas               int
	TLSCert, TLSKey, TLSCA string
	Token                  string
	// Cores is how many this node gives each job, and Memory each job's budget here.
	Cores  int
	Memory int64
	Log    *slog.Logger
	// Plugins is the folder that was loaded into [spi.Default], or nil.
	Plugins *program.Folder
}

// Node is a member of a cluster, which may be of one. It implements [control.Service].
type Node struct {
	options Options
	cluster *cluster.Cluster
	lock    *flock.Flock
	keys    cluster.Keyring

	mu      sync.Mutex
	leading map[string]*leadership // by job
	working map[string]*work
	leaving bool
	// woken asks for another look at the jobs though the view has not changed.
	woken chan struct{}
	// answers has what was last read from the commits of jobs that have ended.
	answers answers
	// sightings has the last status of each job that runs.
	sightings sightings

	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup
}

// Start opens a node's data folder and connects it. It may return before the cluster has formed.
func Start(_ context.Context, o Options) (*Node, error) {
	if o.NATS != "" && (o.Listen != "" || len(o.Peers) > 0) {
		return nil, control.BadRequest("--nats joins a NATS elsewhere, and --listen and --peers are for the embedded one")
	}
	if o.Replicas < 0 || o.Replicas > 5 || o.Replicas > 1 && o.NATS == "" && len(o.Peers) == 0 {
		return nil, control.BadRequest("--replicas is %d; NATS keeps 1 to 5 copies, and more than one only with --peers or --nats", o.Replicas)
	}
	dir, err := filepath.Abs(o.Dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return nil, err
	}
	o.Dir, o.Name, o.Cores = dir, cmp.Or(o.Name, lastName(dir), defaultName(dir)), cmp.Or(o.Cores, runtime.GOMAXPROCS(0))
	if !nodeName.MatchString(o.Name) || utf8.RuneCountInString(o.Name) > 100 || o.Name == spi.AnyNode {
		return nil, control.BadRequest("--name is %q; a node's name is up to 100 letters, digits, - and _, and is not %q", o.Name, spi.AnyNode)
	}
	n := &Node{
		options: o, lock: flock.New(filepath.Join(dir, "node.lock")), woken: make(chan struct{}, 1),
		leading: map[string]*leadership{}, working: map[string]*work{},
	}
	if locked, err := n.lock.TryLock(); !locked {
		return nil, cmp.Or(err, fmt.Errorf("another node is running with the data folder %s", dir))
	}
	if err := n.join(); err != nil {
		return nil, cmp.Or(usageError(err), n.lock.Unlock())
	}
	n.ctx, n.stop = context.WithCancel(context.Background())
	n.tasks.Go(n.followJobs)
	n.tasks.Go(n.watchJobs)
	n.tasks.Go(n.retryPlugins)
	n.tasks.Go(n.eraseOrphans)
	n.tasks.Go(n.encryptStoredJobs)
	return n, nil
}

// stateName is the folder of the node's copy of the jobs' state. `weir run` may share the data folder, and no job's name
// starts with a dot.
const stateName = ".state"

// The length is checked apart: a counted repeat of these classes takes megabytes to compile, at every start.
var nodeName = regexp.MustCompile(`^[\pL\pN_-]+$`)

// lastName is the name that a folder's node last ran with. Jobs know it by that, wherever the folder is now.
func lastName(dir string) string {
	name, _ := os.ReadFile(filepath.Join(dir, "name")) // a new folder has none
	return string(name)
}

// defaultName is the same at every start, even after the folder was deleted, and differs between nodes on one machine.
func defaultName(dir string) string {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	sum := sha256.Sum256([]byte(dir))
	return fmt.Sprintf("%s-%x", cmp.Or(host, "node"), sum[:2])
}

func usageError(err error) error {
	if errors.Is(err, cluster.ErrOptions) {
		return control.BadRequest("%s", strings.TrimPrefix(err.Error(), cluster.ErrOptions.Error()+": "))
	}
	return err
}

func (n *Node) join() error {
	o, idFile := n.options, filepath.Join(n.options.Dir, "id")
	id, err := os.ReadFile(idFile)
	if len(id) == 0 {
		id = []byte(rand.Text())
		err = os.WriteFile(idFile, id, 0o600)
	}
	if err == nil && lastName(o.Dir) != o.Name {
		err = os.WriteFile(filepath.Join(o.Dir, "name"), []byte(o.Name), 0o600)
	}
	if err == nil {
		n.keys, err = cluster.OpenKeyring(filepath.Join(o.Dir, keysName), o.Token)
	}
	if err != nil {
		return err
	}
	n.cluster, err = cluster.Join(cluster.Options{
		Name: o.Name, Dir: filepath.Join(o.Dir, "nats"), Listen: o.Listen, Advertise: o.Advertise, Peers: o.Peers,
		URL: o.NATS, Creds: o.NATSCreds, Replicas: o.Replicas, TLSCert: o.TLSCert, TLSKey: o.TLSKey, TLSCA: o.TLSCA,
		Token: o.Token, Log: o.Log, StateDir: filepath.Join(o.Dir, stateName),
	}, cluster.Member{Folder: string(id), Cores: o.Cores, Has: abilities(spi.Default), Keys: n.keys.IDs()})
	if err != nil {
		return err
	}
	err = errors.Join(
		cluster.Serve(n.cluster, methodLaunch, n.serveLaunch),
		cluster.Serve(n.cluster, methodSpools, n.spoolsOf),
		cluster.Serve(n.cluster, methodUnread, n.unreadSpools),
		n.serveQuestions(),
	)
	if err != nil {
		n.cluster.Close()
	}
	return err
}

// Name returns the node's name.
func (n *Node) Name() string { return n.options.Name }

// Done is closed when the node cannot go on.
func (n *Node) Done() <-chan struct{} { return n.cluster.Done() }

// Healthy implements [control.Service].
func (n *Node) Healthy() error { return n.cluster.Healthy() }

// Traffic implements [control.Networked].
func (n *Node) Traffic() control.Traffic { return n.cluster.Traffic() }

// Close hands the node's work to the others, and leaves. It returns the reason if the node had failed, or if it
// leaves input behind in a spool.
func (n *Node) Close() error {
	hosts := n.hosts()
	if n.cluster.Err() == nil && n.cluster.InTouch() {
		n.handOver()
	}
	n.mu.Lock()
	n.leaving = true
	n.mu.Unlock()
	n.stop()
	n.tasks.Wait()
	n.announceStranded()
	n.cluster.Close()
	return errors.Join(usageError(n.cluster.Err()), strandedInput(hosts), n.lock.Unlock())
}

// handOver first gets what is spooled here committed, since no other node can read it.
func (n *Node) handOver() {
	n.cluster.StepDown()
	for _, host := range n.hosts() {
		host.StopListening()
	}
	waitUntil(10*time.Second, func() bool {
		return !slices.ContainsFunc(n.hosts(), hosted.Spooling) || !n.cluster.InTouch()
	})

	n.cluster.Describe(func(self *cluster.Member) { self.Leaving = true })
	n.mu.Lock()
	n.leaving = true
	n.mu.Unlock()
	for _, l := range n.leaderships() {
		l.leave()
	}
	waitUntil(3*time.Second, func() bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		for _, w := range n.working {
			if w.busy() {
				return false
			}
		}
		return len(n.leading) == 0
	})
}

func (n *Node) leaderships() []*leadership {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Values(n.leading))
}

func waitUntil(patience time.Duration, done func() bool) {
	for began := time.Now(); !done() && time.Since(began) < patience; {
		time.Sleep(10 * time.Millisecond)
	}
}
