package kafkatest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gofrs/flock"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/weir/weir/internal/testing/testserver"
)

// Real is a cluster that a script in .ci/servers has started. Tests share it, so each names its own topics.
type Real struct {
	Brokers
	// Addresses has every broker's, from node 1 on.
	Addresses []string
	// Dir is the folder of the current Kafka, which holds cert.pem and key.pem.
	Dir string

	javaClient string
}

// Current returns the three brokers of a current Kafka. A parallel test must say so first, since this takes a lock.
func Current(t testing.TB) *Real { return current(t, (*flock.Flock).RLock) }

func current(t testing.TB, take func(*flock.Flock) error) *Real {
	t.Helper()
	c := newReal(t, "WEIR_TEST_KAFKA", "WEIR_TEST_KAFKA_CLIENT")
	c.Dir = testserver.Address(t, "WEIR_TEST_KAFKA_DIR")
	lock := flock.New(filepath.Join(c.Dir, "tests.lock"))
	c.must(take(lock))
	t.Cleanup(func() { c.must(lock.Unlock()) })
	return c
}

// Old returns the one broker of Kafka 0.11, 0.10.1 or 0.10.0.
func Old(t testing.TB, version string) *Real {
	t.Helper()
	return newReal(t, "WEIR_TEST_KAFKA_"+strings.ReplaceAll(version, ".", "_"), "WEIR_TEST_KAFKA_OLD_CLIENT")
}

func newReal(t testing.TB, brokers, javaClient string) *Real {
	t.Helper()
	addresses := strings.Split(testserver.Address(t, brokers), ",")
	return &Real{
		Brokers: Brokers{Address: addresses[0], t: t}, Addresses: addresses, javaClient: testserver.Address(t, javaClient),
	}
}

// OnEachReal runs parallel subtests on the current Kafka, on 0.11, and on any more old versions.
func OnEachReal(t *testing.T, test func(t *testing.T, c *Real), more ...string) {
	t.Run("current", func(t *testing.T) {
		t.Parallel()
		test(t, Current(t))
	})
	for _, version := range append(more, "0.11") {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			test(t, Old(t, version))
		})
	}
}

// Record is one that the Java client has read.
type Record struct {
	Partition  int
	Key, Value []byte
}

func (c *Real) askJava(action string, query url.Values, body string) ([]byte, error) {
	query.Set("brokers", strings.Join(c.Addresses, ","))
	client := http.Client{Timeout: testserver.Patience}
	response, err := client.Post("http://"+c.javaClient+"/"+action+"?"+query.Encode(), "text/plain", strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the Java client: %s", answer)
	}
	return answer, err
}

// Read returns a topic's committed records as Kafka's Java consumer gives them. See [Brokers.Settle].
func (c *Real) Read(topic string) (records []Record, err error) {
	answer, err := c.askJava("read", url.Values{"topic": {topic}}, "")
	for decoder := json.NewDecoder(bytes.NewReader(answer)); err == nil && decoder.More(); {
		var record Record
		err = decoder.Decode(&record)
		records = append(records, record)
	}
	return records, err
}

// Values returns the values that [Real.Read] gives.
func (c *Real) Values(topic string) (values []string, err error) {
	records, err := c.Read(topic)
	for _, record := range records {
		values = append(values, string(record.Value))
	}
	return values, err
}

// Write writes lines with Kafka's Java producer. Any text before a tab is the record's key.
func (c *Real) Write(topic, compression string, lines ...string) {
	c.t.Helper()
	_, err := c.askJava("write", url.Values{"topic": {topic}, "compression": {compression}}, strings.Join(lines, "\n"))
	c.must(err)
}

// Tool runs one of the current Kafka's commands, by its class under org.apache.kafka.tools, and returns what it prints.
func (c *Real) Tool(class, input string, args ...string) string {
	c.t.Helper()
	jars := filepath.Join(testserver.Address(c.t, "WEIR_TEST_KAFKA_JARS"), "*")
	java := []string{
		"-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-cp", jars, "org.apache.kafka.tools." + class, "--bootstrap-server", c.Address,
	}
	command := exec.CommandContext(c.t.Context(), "java", append(java, args...)...)
	command.Stdin = strings.NewReader(input)
	output, err := command.CombinedOutput()
	if err != nil {
		c.t.Fatalf("%s: %v\n%s", class, err, output)
	}
	return string(output)
}

// Allow grants something to the user guest of the current Kafka, who logs in by SCRAM-SHA-512 and starts with no rights.
func (c *Real) Allow(acls *kadm.ACLBuilder) {
	c.t.Helper()
	created, err := c.Admin().CreateACLs(c.t.Context(), acls.Allow("User:guest").ResourcePatternType(kadm.ACLPatternPrefixed))
	c.must(err)
	c.must(created[0].Err)
	// Each broker takes the cluster's changes in order, so one that knows of a later topic knows of the grant.
	c.NewTopic(1)
}
