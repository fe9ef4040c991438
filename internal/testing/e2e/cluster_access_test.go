//go:build unix

package e2e

import (
	"bufio"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/weir/weir/internal/testing/testserver"
)

const otherToken = "the-token-of-another-cluster"

// connectToNATS logs in to the node's embedded NATS as another node does.
func (m *member) connectToNATS() *nats.Conn {
	mac := hmac.New(sha256.New, []byte(m.fleet.token))
	mac.Write([]byte("nats client"))
	conn, err := nats.Connect(m.listen, nats.Token(hex.EncodeToString(mac.Sum(nil))), nats.Timeout(patience))
	must(m.t, err)
	m.t.Cleanup(conn.Close)
	return conn
}

func TestClusterIsClosedWithoutItsToken(t *testing.T) {
	t.Parallel()
	f := newFleet(t, wordTotals).startThree()
	m := f.members[0]
	f.write("in/1", "confidential\n")
	m.weir("submit", "job.yaml").exits(0)
	f.awaitState("demo", total("confidential", 1))
	before := f.awaitJob("demo", "running", inState("running"))

	for _, token := range []string{"", otherToken} {
		for _, call := range []string{
			"GET nodes", "GET jobs", "GET jobs/demo", "GET jobs/demo/saved", "GET jobs/demo/state", "GET jobs/demo/dead",
			"GET jobs/demo/backup", "GET jobs/demo/output", "POST jobs", "POST jobs/demo/stop", "DELETE jobs/demo",
		} {
			method, path, _ := strings.Cut(call, " ")
			status, body, err := m.request(t.Context(), method, "/api/"+path, token)
			if status != http.StatusUnauthorized || strings.Contains(body, "confidential") {
				t.Errorf("%s gave %d %q %v", call, status, body, err)
			}
		}
	}
	f.write("other.token", otherToken)
	wrongToken := []string{"--token-file", f.path("other.token")}
	m.weir(append(wrongToken, "submit", "job.yaml")...).exits(1, "token")
	for _, token := range []string{"", otherToken, f.token} {
		if conn, err := nats.Connect(m.listen, nats.Token(token), nats.Timeout(patience)); !errors.Is(err, nats.ErrAuthorization) {
			conn.Close()
			t.Errorf("a NATS client that lacks the derived secret got %v", err)
		}
	}
	f.addGuest().launch(wrongToken...).exits(1, "WEIR_TOKEN")
	peer := f.addListening()
	peer.launch(append(wrongToken, "--peers", strings.Join(f.advertised(peer), ","))...).awaitLog("Authorization Violation")

	f.awaitMembers()
	if after := f.awaitJob("demo", "running", inState("running")); after.RunID != before.RunID {
		t.Error("the job was submitted again")
	}
	for _, secret := range []string{f.token, otherToken, "confidential"} {
		if strings.Contains(f.logs(), secret) {
			t.Errorf("%q is in a log", secret)
		}
	}
}

func TestTLSCoversTheAPIAndNATSClientsAndRoutes(t *testing.T) {
	t.Parallel()
	f := newFleet(t, threeBranches).withTLS().startThree()
	f.addGuest().start()
	tr := f.startTraffic()
	m := f.members[0]
	greeting, err := bufio.NewReader(dial(t, strings.TrimPrefix(m.listen, "127.0.0.1:"))).ReadString('\n')
	must(t, err)
	wantText(t, greeting, `"tls_required":true`)
	// A route begins with the handshake.
	route, err := tls.Dial("tcp", routeOf(m.listen), &tls.Config{RootCAs: f.roots(), MinVersion: tls.VersionTLS12})
	connected(t, route, err)
	newProcess(t, f.dir, f.env, "jobs", "--server", m.url()).start().exits(1, "certificate")
	newProcess(t, f.dir, f.env, "jobs", "--server", "http://"+m.http).start().exits(1)
	tr.wantLaw()
}

func TestClusterOnExternalNATSWithCredentialsAndTLS(t *testing.T) {
	t.Parallel()
	f := newFleet(t, threeBranches).withTLS().withExternalNATS().startThree()
	f.add("--nats", f.external.url).launch().exits(1, "credentials")
	tr := f.startTraffic()
	tr.killAndRestartAtOnce(tr.coordinator())
	tr.wantLaw()
}

func TestSecondNodeWithOneNameIsRefused(t *testing.T) {
	testserver.Long(t, "waits out a lease")
	t.Parallel()
	f := newFleet(t, threeBranches).startThree()
	tr := f.startTraffic()
	f.addGuest().launch("--name", "n2").exits(2, `already called "n2"`, "--name")
	peer := f.addListening()
	peer.launch("--name", "n2", "--peers", strings.Join(f.advertised(peer), ",")).exits(2, `already called "n2"`, "--name")
	f.awaitSpread()
	tr.awaitFlow("the refusals")
	tr.wantLaw()
}

func TestLoneNodesFolderIsNotOpenedWithPeers(t *testing.T) {
	t.Parallel()
	f := newFleet(t, wordTotals)
	m := f.startOne()
	f.write("in/1", "a\n")
	m.weir("submit", "job.yaml").exits(0)
	f.awaitState("demo", total("a", 1))
	m.leave()
	peer := natsAddress(t)
	serve(t, strings.TrimPrefix(routeOf(peer), "127.0.0.1:"))
	m.launch("--peers", peer).exits(2, "ran alone", "weir backup")
	f.write("in/1", "")
	f.write("in/2", "b\n")
	m.start()
	f.awaitState("demo", total("a", 1), total("b", 1))
}
