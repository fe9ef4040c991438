package redis

import (
	"encoding/json"
	"net/url"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
)

// cli is a server as redis-cli sees it.
type cli struct {
	t         testing.TB
	url, host string
}

// shared returns the server that all tests use, and a name under which this one may write there.
func shared(t testing.TB) (cli, string) {
	text := testserver.Address(t, "WEIR_TEST_REDIS")
	address, err := url.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	c, name := cli{t, text, address.Host}, testserver.Name()
	t.Cleanup(func() { c.unlink("*" + name + "*") })
	return c, name
}

// unlink deletes the keys that match a pattern, all at once.
func (c cli) unlink(pattern string) {
	c.run("eval", "for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('UNLINK', key) end", "0", pattern)
}

// private is a server that a test may restart or configure.
type private struct {
	cli
	arguments []string
	process   *exec.Cmd
}

func startPrivate(t *testing.T, arguments ...string) *private {
	testserver.Address(t, "WEIR_TEST_REDIS")
	port := strconv.Itoa(testserver.FreePort(t))
	p := &private{
		cli:       cli{t, "redis://127.0.0.1:" + port, "127.0.0.1:" + port},
		arguments: append([]string{"--bind", "127.0.0.1", "--port", port, "--dir", t.TempDir(), "--save", ""}, arguments...),
	}
	p.start()
	t.Cleanup(p.kill)
	return p
}

func (p *private) start() {
	p.process = exec.Command("redis-server", p.arguments...)
	if err := p.process.Start(); err != nil {
		p.t.Fatal(err)
	}
	testserver.Wait(p.t, "Redis to start", func() bool {
		out, _ := exec.Command("redis-cli", "-u", p.url, "ping").Output()
		return strings.Contains(string(out), "PONG")
	})
}

func (p *private) kill() {
	_ = p.process.Process.Kill()
	_ = p.process.Wait()
}

func (c cli) run(arguments ...string) string {
	c.t.Helper()
	out, err := exec.Command("redis-cli", append([]string{"-e", "-u", c.url}, arguments...)...).CombinedOutput()
	if err != nil {
		c.t.Fatalf("redis-cli %q: %v: %s", arguments, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (c cli) pairs(arguments ...string) map[string]string {
	c.t.Helper()
	var list []string
	if err := json.Unmarshal([]byte(c.run(append([]string{"-2", "--json"}, arguments...)...)), &list); err != nil {
		c.t.Fatal(err)
	}
	pairs := map[string]string{}
	for i := 0; i < len(list); i += 2 {
		pairs[list[i]] = list[i+1]
	}
	return pairs
}

func (c cli) hash(name string) map[string]string { return c.pairs("hgetall", name) }

// under returns the keys that have a prefix, without it.
func (c cli) under(prefix string) map[string]string {
	return c.pairs("eval", `local all = {}
		for _, key in ipairs(redis.call('KEYS', ARGV[1] .. '*')) do
			table.insert(all, key:sub(#ARGV[1] + 1))
			table.insert(all, redis.call('GET', key))
		end
		return all`, "0", prefix)
}
