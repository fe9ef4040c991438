package redis

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	st "github.com/weir/weir/sinks/internal/sinktest"
)

func counting(t testing.TB, sink Sink, instance string) *st.Job {
	return st.New(t, &sink, st.Totals("word"), instance)
}

func totals(count int, words ...string) *record.Block {
	var rows []string
	for _, word := range words {
		rows = append(rows, fmt.Sprintf(`{"word":%q,"count":%d}`, word, count))
	}
	return st.Rows(rows...)
}

func TestKeysOfSeveralFieldsStayApart(t *testing.T) {
	c, name := shared(t)
	j := st.New(t, &Sink{URL: c.url, Hash: name}, st.Totals("a", "b"), "one")
	j.Write(st.Rows(`{"a":"x|y","b":"z","count":1}`, `{"a":"x","b":"y|z","count":2}`, `{"a":null,"b":"","count":3}`, `{"a":"","b":null,"count":4}`))
	st.Same(t, c.hash(name), map[string]int{`x\|y|z`: 1, `x|y\|z`: 2, `\N|`: 3, `|\N`: 4})
}

func TestRecordsOfUnknownFieldsAreAlwaysObjects(t *testing.T) {
	c, name := shared(t)
	j := st.New(t, &Sink{URL: c.url, Hash: name, Key: []string{"id"}}, spi.Stream{}, "one")
	j.Write(st.Rows(`{"id":1,"a":"x"}`), st.Rows(`{"id":2,"a":null,"b":[1.50]}`))
	st.Same(t, c.hash(name), map[string]string{"1": `{"a":"x"}`, "2": `{"a":null,"b":[1.50]}`})
}

func TestDeliveriesLongerThanLuasStack(t *testing.T) {
	c, name := shared(t)
	var words []string
	for i := range 9001 {
		words = append(words, strconv.Itoa(i))
	}
	for _, sink := range []Sink{{Hash: name}, {Prefix: name + ":"}, {Prefix: name + "-", TTL: time.Hour}} {
		sink.URL = c.url
		j, removed := counting(t, sink, "one"), totals(1, words[2:]...)
		removed.Removed = true
		read := func() map[string]string {
			if sink.Hash != "" {
				return c.hash(name)
			}
			return c.under(sink.Prefix)
		}
		j.Write(totals(1, words...))
		st.Same(t, len(read()), len(words))
		j.Write(removed, totals(2, "1", "2"))
		st.Same(t, read(), map[string]int{"0": 1, "1": 2, "2": 2})
	}
}

func TestRowsExpireAndMarkersDoNot(t *testing.T) {
	c, name := shared(t)
	j := counting(t, Sink{URL: c.url, Prefix: name, TTL: time.Hour}, "one")
	j.Write(totals(1, "a"))
	if left, _ := strconv.Atoi(c.run("ttl", name+"a")); left < 3000 || left > 3600 {
		t.Errorf("the key has %d seconds left", left)
	}
	st.Same(t, c.run("ttl", "weir:prefix:{"+name+"}"), -1)
}

func TestKeysOfAnotherTypeAreLeftAlone(t *testing.T) {
	c, name := shared(t)
	c.run("rpush", name+"b", "theirs")
	j := counting(t, Sink{URL: c.url, Prefix: name}, "one")
	j.Write(totals(1, "a", "b", "c"))
	st.Same(t, len(j.Refused), 1)
	st.Holds(t, j.Refused[0], name+"b", "holds a list")
	j.Write(st.Removed(`{"word":"a"}`, `{"word":"b"}`))
	st.Same(t, c.run("mget", name+"a", name+"c")+c.run("lindex", name+"b", "0"), "1theirs")

	counting(t, Sink{URL: c.url, Hash: name + "b"}, "one").Fails(true, totals(1, "a"), "holds a list, not a hash")
}

func TestAnEarlierInstanceCannotTakeOverAgain(t *testing.T) {
	c, name := shared(t)
	sink := Sink{URL: c.url, Hash: name}
	old, other := counting(t, sink, "old"), counting(t, sink, "other")
	other.Planner.Job = "another"
	old.Write(totals(9, "a"))
	other.Write(totals(5, "b"))
	counting(t, sink, "new").Write(totals(1, "a"))
	old.Fails(true, totals(10, "a"), "taken over")
	old.Env.Durable = 0
	old.Fails(true, totals(10, "a"), "taken over")
	other.Write(totals(6, "b"))
	st.Same(t, c.hash(name), map[string]int{"a": 1, "b": 6})
	st.Same(t, c.hash("weir:hash:{" + name + "}")["at:old"], "")
}

func TestAWriterThatIsOvertakenAfterItsCheckWritesNothing(t *testing.T) {
	c, name := shared(t)
	sink := Sink{URL: c.url, Hash: name}
	old, next := counting(t, sink, "old"), counting(t, sink, "new")
	old.Env.Refuse = func(context.Context, []spi.RefusedRow) error {
		next.Write(totals(1, "a"))
		return nil
	}
	old.Fails(true, totals(9, "a", "b"), "taken over")
	st.Same(t, c.hash(name), map[string]int{"a": 1})
}

func TestABatchJobLeavesNoMarker(t *testing.T) {
	c, name := shared(t)
	j := counting(t, Sink{URL: c.url, Hash: name}, "one")
	j.Planner.Once = true
	j.Write(totals(1, "a"))
	plan, _ := j.Sink.PlanSink(&j.Planner)
	st.Same(t, plan.After(t.Context(), &j.Env), nil)
	st.Same(t, c.run("keys", "*"+name+"*"), name)
}

func TestAFullServerTakesNoPartOfADelivery(t *testing.T) {
	p := startPrivate(t, "--maxmemory", "1gb", "--maxmemory-policy", "volatile-lru")
	j := counting(t, Sink{URL: p.url}, "one")
	j.Write(totals(1, "a", "b"))
	p.run("config", "set", "maxmemory", "1")
	err := j.Try(st.Removed(`{"word":"a"}`), totals(2, "b"))
	st.Same(t, spi.IsFatal(err), false)
	st.Holds(t, fmt.Sprint(err), "once Redis has room")
	st.Same(t, p.hash("job"), map[string]int{"a": 1, "b": 1})
	st.Same(t, j.Log.String(), "")

	p.run("config", "set", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
	j.Write(st.Removed(`{"word":"a"}`), totals(2, "b"))
	st.Same(t, p.hash("job"), map[string]int{"b": 2})
	st.Holds(t, j.Log.String(), "noeviction")
}

func TestLoginsAndRights(t *testing.T) {
	p := startPrivate(t)
	p.run("acl", "setuser", "ada", "on", ">hunter2", "~job", "~weir:*", "+eval", "+@transaction", "+@read", "+@write")
	p.run("acl", "setuser", "cy", "on", ">hunter2", "~*", "+@all", "-@transaction")
	p.run("acl", "setuser", "bo", "on", ">hunter2", "~job", "+@all")
	counting(t, Sink{URL: "ada:hunter2@" + p.host}, "one").Write(totals(1, "a"))
	counting(t, Sink{URL: p.url, User: "ada", Password: "hunter22"}, "two").Fails(true, totals(1, "a"), "check user and password")
	counting(t, Sink{URL: p.url, User: "bo", Password: "hunter2"}, "two").Fails(true, totals(1, "a"), "weir:*")
	counting(t, Sink{URL: p.url, User: "cy", Password: "hunter2"}, "two").Fails(true, totals(1, "a"), "transactions")
	counting(t, Sink{URL: p.url + "/99"}, "two").Fails(true, totals(1, "a"), "database number")
}

func TestTLSIsVerified(t *testing.T) {
	c, name := shared(t)
	url, folder := testserver.Address(t, "WEIR_TEST_REDISS"), testserver.Address(t, "WEIR_TEST_REDIS_TLS")
	certificates := clients.Certificates{CertFile: folder + "/client.pem", KeyFile: folder + "/client.key"}
	sink := Sink{URL: url, Hash: name, Certificates: certificates}
	counting(t, sink, "one").Fails(false, totals(1, "a"), "unknown authority")
	sink.CAFile = folder + "/ca.pem"
	counting(t, sink, "one").Write(totals(1, "a"))
	st.Same(t, c.hash(name), map[string]int{"a": 1})
	sink.URL = strings.Replace(url, "127.0.0.1", "localhost", 1)
	counting(t, sink, "one").Fails(false, totals(2, "a"), "x509", "localhost")
}

func TestClusters(t *testing.T) {
	var nodes []*private
	var bus string
	for range 2 {
		bus = strconv.Itoa(testserver.FreePort(t))
		nodes = append(nodes, startPrivate(t, "--cluster-enabled", "yes", "--cluster-port", bus))
	}
	empty, owner := nodes[0], nodes[1]
	owner.run("cluster", "addslotsrange", "0", "16383")
	empty.run("cluster", "meet", "127.0.0.1", strings.TrimPrefix(owner.host, "127.0.0.1:"), bus)
	for _, node := range nodes {
		testserver.Wait(t, "the cluster to form", func() bool { return strings.Contains(node.run("cluster", "info"), "cluster_state:ok") })
	}
	counting(t, Sink{URL: empty.url}, "one").Write(totals(1, "a", "b"))
	st.Same(t, owner.hash("job"), map[string]int{"a": 1, "b": 1})
	counting(t, Sink{URL: empty.url, Prefix: "w:{counts}:"}, "one").Write(totals(2, "a", "b"))
	st.Same(t, owner.run("mget", "w:{counts}:a", "w:{counts}:b"), "2\n2")
	counting(t, Sink{URL: empty.url, Prefix: "counts:"}, "one").Fails(true, totals(1, "a", "b"), "{counts}:")
}

func TestBadOptions(t *testing.T) {
	for want, s := range map[string]Sink{
		"hash is given too": {Hash: "a", Prefix: "b"}, "needs prefix": {TTL: time.Second}, "own key": {Prefix: "weir:"},
		"punctuation": {URL: "redis://ada:hunter2/x@localhost"},
	} {
		_, err := s.PlanSink(&spi.Planner{Job: "job"})
		st.Holds(t, fmt.Sprint(err), want)
	}
}

func TestAResultThatIsTooLongTakesItsOldVersionAway(t *testing.T) {
	c, name := shared(t)
	defer func(limit int) { longestString = limit }(longestString)
	longestString = 100
	long := `{"word":"a","count":"` + strings.Repeat("9", 101) + `"}`
	for input, want := range map[*spi.Stream]map[string]int{
		new(st.Totals("word")):              {"b": 1},
		{Fields: []string{"word", "count"}}: {"a": 1, "b": 1},
	} {
		hash := fmt.Sprint(name, input.Identified)
		j, refused := st.New(t, &Sink{URL: c.url, Hash: hash, Key: []string{"word"}}, *input, "one"), st.Rows(long)
		if input.Identified {
			refused.IDs = []string{"a"}
		}
		j.Write(totals(1, "a", "b"))
		j.Write(refused)
		st.Same(t, c.hash(hash), want)
	}
}
