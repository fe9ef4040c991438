//go:build unix

package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"
)

// network is the proxies between nodes. As a real partition does, it holds bytes back and closes nothing.
type network struct {
	t testing.TB
	// isolated is the name of the node that is cut off, or empty.
	isolated atomic.Value
}

func newNetwork(t testing.TB) *network {
	n := &network{t: t}
	n.isolated.Store("")
	return n
}

// greeting is how a node names itself when it opens a route or a client's connection.
var greeting = regexp.MustCompile(`"(?:server_name":"|name":"weir )(\w+)"`)

// forward passes connections on to an address of the named node.
func (n *network) forward(from, to, owner string) {
	listener, err := net.Listen("tcp", from)
	must(n.t, err)
	context.AfterFunc(n.t.Context(), func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go n.carry(conn, to, owner)
		}
	}()
}

func (n *network) carry(in net.Conn, to, owner string) {
	defer in.Close()
	out, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	var caller atomic.Value
	cut := func() bool {
		isolated := n.isolated.Load()
		return (isolated == owner || isolated == caller.Load()) && n.t.Context().Err() == nil
	}
	pump := func(dst, src net.Conn) {
		defer dst.Close()
		buffer := make([]byte, 64<<10)
		for {
			size, err := src.Read(buffer)
			if src == in && caller.Load() == nil {
				if name := greeting.FindSubmatch(buffer[:size]); name != nil {
					caller.Store(string(name[1]))
				}
			}
			for cut() {
				time.Sleep(20 * time.Millisecond)
			}
			if _, writeErr := dst.Write(buffer[:size]); err != nil || writeErr != nil {
				return
			}
		}
	}
	go pump(out, in)
	pump(in, out)
}

// natsConfigVariable makes the test binary act as nats-server, with the configuration file that it names.
const natsConfigVariable = "E2E_NATS_CONFIG"

func init() {
	file := os.Getenv(natsConfigVariable)
	if file == "" {
		return
	}
	options, err := natsserver.ProcessConfigFile(file)
	if err != nil {
		log.Fatal(err)
	}
	s, err := natsserver.NewServer(options)
	if err != nil {
		log.Fatal(err)
	}
	s.ConfigureLogger()
	s.Start()
	exitWithParent(os.Getenv(lifelineVariable))
}

// natsServer is a NATS of the user's own.
type natsServer struct {
	*process
	fleet *fleet
	url   string
	// flags are those with which a node joins it.
	flags []string
}

const natsPassword = "open-sesame"

// withExternalNATS starts a server that asks for a password or, if the fleet has TLS, for a credentials file.
func (f *fleet) withExternalNATS() *fleet {
	listen, proxy := natsAddress(f.t), natsAddress(f.t)
	f.network.forward(proxy, listen, "nats")
	s := &natsServer{fleet: f, url: "nats://weir:" + natsPassword + "@" + proxy}
	access := fmt.Sprintf("authorization {user: weir, password: %q}", natsPassword)
	if a := f.authority; a != nil {
		s.url, s.flags = "tls://"+proxy, []string{"--nats-creds", f.path("../user.creds")}
		access = fmt.Sprintf("tls {cert_file: %q, key_file: %q, timeout: 30}\n%s", a.cert, a.key, f.issueCredentials("../user.creds"))
	}
	s.flags = append(s.flags, "--nats", s.url)
	f.write("../nats.conf", fmt.Sprintf("listen: %q\njetstream {store_dir: %q}\n%s\n", listen, f.path("../nats"), access))
	f.external = s
	s.start()
	return f
}

func (s *natsServer) start() {
	f := s.fleet
	s.process = newProcess(f.t, f.dir, []string{natsConfigVariable + "=" + f.path("../nats.conf")}).start()
	s.awaitLog("Server is ready")
}

// issueCredentials writes a user's credentials file, and returns the configuration of a server that accepts it.
func (f *fleet) issueCredentials(file string) string {
	newKey := func(kind nkeys.PrefixByte) (nkeys.KeyPair, string) {
		pair, err := nkeys.CreatePair(kind)
		must(f.t, err)
		public, err := pair.PublicKey()
		must(f.t, err)
		return pair, public
	}
	sign := func(claims jwt.Claims, by nkeys.KeyPair) string {
		signed, err := claims.Encode(by)
		must(f.t, err)
		return signed
	}
	operator, operatorID := newKey(nkeys.PrefixByteOperator)
	_, systemID := newKey(nkeys.PrefixByteAccount)
	account, accountID := newKey(nkeys.PrefixByteAccount)
	user, userID := newKey(nkeys.PrefixByteUser)
	seed, err := user.Seed()
	must(f.t, err)
	credentials, err := jwt.FormatUserConfig(sign(jwt.NewUserClaims(userID), account), seed)
	must(f.t, err)
	f.write(file, string(credentials))
	accountClaims := jwt.NewAccountClaims(accountID)
	accountClaims.Limits.DiskStorage, accountClaims.Limits.Streams = jwt.NoLimit, jwt.NoLimit
	return fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload {%s: %q, %s: %q}",
		sign(jwt.NewOperatorClaims(operatorID), operator), systemID,
		systemID, sign(jwt.NewAccountClaims(systemID), operator), accountID, sign(accountClaims, operator))
}

// authority is a private certificate authority, with the files of one certificate for loopback.
type authority struct {
	ca, cert, key string
	roots         *x509.CertPool
}

func (f *fleet) withTLS() *fleet {
	save := func(name, kind string, der []byte, err error) string {
		must(f.t, err)
		f.write(name, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
		return f.path(name)
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(f.t, err)
	rootKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(f.t, err)
	tomorrow := time.Now().Add(24 * time.Hour)
	root := &x509.Certificate{Subject: pkix.Name{CommonName: "root"}, NotAfter: tomorrow, IsCA: true, BasicConstraintsValid: true}
	leaf := &x509.Certificate{Subject: pkix.Name{CommonName: "node"}, NotAfter: tomorrow, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	a := &authority{roots: x509.NewCertPool()}
	der, err := x509.CreateCertificate(rand.Reader, root, root, rootKey.Public(), rootKey)
	a.ca = save("../ca.pem", "CERTIFICATE", der, err)
	der, err = x509.CreateCertificate(rand.Reader, leaf, root, key.Public(), rootKey)
	a.cert = save("../cert.pem", "CERTIFICATE", der, err)
	der, err = x509.MarshalPKCS8PrivateKey(key)
	a.key = save("../key.pem", "PRIVATE KEY", der, err)
	a.roots.AppendCertsFromPEM([]byte(f.read("../ca.pem")))
	f.authority = a
	return f
}

// request calls the node's API with a token of the test's choosing, or none.
func (m *member) request(ctx context.Context, method, path, token string) (status int, body string, err error) {
	request, err := http.NewRequestWithContext(ctx, method, m.url()+path, nil)
	must(m.t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: m.fleet.roots(), MinVersion: tls.VersionTLS12}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), err
}
