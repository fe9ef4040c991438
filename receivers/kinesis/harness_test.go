package kinesis_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/internal/clients/aws"
	suite "github.com/weir/weir/internal/testing/conformance/receivers"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
	_ "github.com/weir/weir/receivers/kinesis"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_PROFILE": "",
	} {
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// meddler changes the answer to an operation, and returns the name of an error to give in its place, if any.
type meddler func(operation string, answer map[string]any) (failure string)

// stream is one of kinesalite's, with a job that reads it through a front that can meddle.
type stream struct {
	t      testing.TB
	name   *string
	client *kinesis.Client
	front  *httptest.Server
	meddle atomic.Pointer[meddler]
	// Unlike the service, kinesalite lets an empty read pass over a write that is under way, so they take turns.
	writing sync.RWMutex

	dir string
	out *suite.Output
}

func newStream(t testing.TB, shards int32) *stream {
	server := testserver.Address(t, "WEIR_TEST_KINESIS")
	s := &stream{t: t, name: new(testserver.Name()), dir: t.TempDir(), out: &suite.Output{}, client: clientOf(t, server)}
	s.front = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := s.relay(w, r, server); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
		}
	}))
	t.Cleanup(func() {
		s.front.Close()
		s.delete()
	})
	s.create(shards)
	return s
}

func configOf(t testing.TB, endpoint string, transport func(*http.Transport)) sdk.Config {
	account := clients.AWS{Endpoint: endpoint, Region: "us-east-1", AccessKey: "dummy", SecretKey: "dummy"}
	config, err := aws.Config(t.Context(), account, transport)
	must(t, err)
	return config
}

func clientOf(t testing.TB, endpoint string) *kinesis.Client {
	// A request would fail on an idle connection that kinesalite is just closing.
	return kinesis.NewFromConfig(configOf(t, endpoint, func(t *http.Transport) { t.DisableKeepAlives = true }))
}

func (s *stream) relay(w http.ResponseWriter, r *http.Request, server string) error {
	s.writing.RLock()
	defer s.writing.RUnlock()
	request, err := http.NewRequestWithContext(r.Context(), r.Method, server, r.Body)
	if err != nil {
		return err
	}
	request.Header, request.ContentLength = r.Header, r.ContentLength
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if meddle := s.meddle.Load(); err == nil && meddle != nil && response.StatusCode == http.StatusOK {
		var answer map[string]any
		if err := json.NewDecoder(bytes.NewReader(body)).Decode(&answer); err != nil {
			return err
		}
		_, operation, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
		if failure := (*meddle)(operation, answer); failure != "" {
			answer, response.StatusCode = map[string]any{"__type": failure}, http.StatusBadRequest
		}
		body, err = json.Marshal(answer)
	}
	if err == nil {
		w.WriteHeader(response.StatusCode)
		_, _ = w.Write(body)
	}
	return err
}

func (s *stream) setMeddler(m meddler) { s.meddle.Store(&m) }

func (s *stream) create(shards int32) {
	_, err := s.client.CreateStream(s.t.Context(), &kinesis.CreateStreamInput{StreamName: s.name, ShardCount: &shards})
	must(s.t, err)
	s.awaitActive()
}

func (s *stream) status() types.StreamStatus {
	answer, err := s.client.DescribeStreamSummary(context.Background(), &kinesis.DescribeStreamSummaryInput{StreamName: s.name})
	if err != nil {
		return ""
	}
	return answer.StreamDescriptionSummary.StreamStatus
}

func (s *stream) awaitActive() {
	testserver.Wait(s.t, "an active stream", func() bool { return s.status() == types.StreamStatusActive })
}

func (s *stream) delete() {
	_, _ = s.client.DeleteStream(context.Background(), &kinesis.DeleteStreamInput{StreamName: s.name})
	testserver.Wait(s.t, "the stream to go", func() bool { return s.status() == "" })
}

// send uses each message's first character as its partition key.
func (s *stream) send(ctx context.Context, messages [][]byte) (sent int) {
	s.writing.Lock()
	defer s.writing.Unlock()
	time.Sleep(2 * time.Millisecond) // kinesalite's iterators count in milliseconds
	// After a lost reply, the library's retry would put the same records twice.
	once := func(o *kinesis.Options) { o.RetryMaxAttempts = 1 }
	for sent < len(messages) {
		input, size := &kinesis.PutRecordsInput{StreamName: s.name}, 0
		for _, message := range messages[sent:] {
			if size += len(message); len(input.Records) == 500 || size > 4<<20 {
				break
			}
			input.Records = append(input.Records, types.PutRecordsRequestEntry{Data: message, PartitionKey: new(fmt.Sprintf("k%.1x", message))})
		}
		if answer, err := s.client.PutRecords(ctx, input, once); err != nil || *answer.FailedRecordCount > 0 {
			break
		}
		sent += len(input.Records)
	}
	return sent
}

func (s *stream) put(lines ...string) {
	s.t.Helper()
	var messages [][]byte
	for _, line := range lines {
		messages = append(messages, []byte(line))
	}
	if s.send(s.t.Context(), messages) < len(lines) {
		s.t.Fatal("the stream did not take all records")
	}
}

func (s *stream) options(endpoint string) string {
	return fmt.Sprintf("stream: %s, endpoint: %q, access_key: dummy, secret_key: dummy, poll: 50ms", *s.name, endpoint)
}

func (s *stream) start(mode spi.Mode, more ...string) *suite.Running {
	s.t.Helper()
	options := strings.Join(append(more, s.options(s.front.URL)), ", ")
	return suite.Start(s.t, s.dir, "batch: 20ms\nsteps:\n  - kinesis: {"+options+"}\n  - json_lines\n", actors.Config{Mode: mode, Stdout: s.out})
}

func (s *stream) drain(more ...string) {
	s.t.Helper()
	must(s.t, s.start(spi.Drain, more...).End())
}

func (s *stream) fails(texts ...string) {
	s.t.Helper()
	err := s.start(spi.Drain).End()
	for _, text := range texts {
		if !strings.Contains(fmt.Sprint(err), text) {
			s.t.Fatalf("got the error %v, want one with %q", err, text)
		}
	}
}

// lines returns the lines of all rows so far, in order.
func (s *stream) lines() (lines []string) {
	for _, text := range s.out.Rows() {
		var row struct{ Line string }
		must(s.t, json.Unmarshal([]byte(text), &row))
		lines = append(lines, row.Line)
	}
	return lines
}

func (s *stream) want(want ...string) {
	s.t.Helper()
	if got := s.lines(); !slices.Equal(got, want) {
		s.t.Fatalf("got %q, want %q", got, want)
	}
}

func (s *stream) await(job *suite.Running, count int) {
	s.t.Helper()
	job.Await(func() string { return suite.Unless(len(s.out.Rows()) >= count, fmt.Sprint("got only ", s.lines())) })
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
