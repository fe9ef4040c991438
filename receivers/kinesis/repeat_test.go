package kinesis_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/weir/weir/internal/testing/testserver"
)

// lateWriter does to one request what a busy machine does now and then: the goroutine that has written the request's
// body does not run again until the caller begins to read the answer.
type lateWriter struct {
	sdk.HTTPClient
	dialed, asked sync.Once
	// These are closed when the answer is first read, and when the first connection is closed.
	reading, closed chan struct{}
}

func (l *lateWriter) dialWith(transport *http.Transport) {
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil {
			l.dialed.Do(func() { conn = lateConn{conn, l} })
		}
		return conn, err
	}
}

type lateConn struct {
	net.Conn
	late *lateWriter
}

func (c lateConn) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	if endsJSON := bytes.HasSuffix(data, []byte("}")); endsJSON {
		<-c.late.reading
	}
	return n, err
}

func (c lateConn) Close() error {
	defer close(c.late.closed)
	return c.Conn.Close()
}

func (l *lateWriter) Do(request *http.Request) (*http.Response, error) {
	first := false
	l.asked.Do(func() { first = true })
	if !first {
		return l.HTTPClient.Do(request)
	}
	written := make(chan error, 1)
	trace := &httptrace.ClientTrace{WroteRequest: func(info httptrace.WroteRequestInfo) { written <- info.Err }}
	answer, err := l.HTTPClient.Do(request.WithContext(httptrace.WithClientTrace(request.Context(), trace)))
	if err == nil {
		answer.Body = lateBody{answer.Body, sync.OnceFunc(func() {
			close(l.reading)
			if <-written != nil {
				<-l.closed
			}
		})}
	}
	return answer, err
}

type lateBody struct {
	io.ReadCloser
	letWriterRun func()
}

func (b lateBody) Read(p []byte) (int, error) {
	b.letWriterRun()
	return b.ReadCloser.Read(p)
}

// With the SDK's own HTTP client the answer is lost, and the retry stores every record again under a new sequence
// number, which no reader can tell from a new record. Once that case gives one copy, our client is no longer needed.
func TestAnAnswerThatOvertakesTheWriterOfItsRequestIsNotLost(t *testing.T) {
	t.Parallel()
	server := testserver.Address(t, "WEIR_TEST_KINESIS")
	const records = 100 // Their answer is longer than what net/http reads with the header.
	for client, copies := range map[string]int{"the SDK's": 2, "ours": 1} {
		s := newStream(t, 1)
		late := &lateWriter{reading: make(chan struct{}), closed: make(chan struct{})}
		config := configOf(t, server, late.dialWith)
		late.HTTPClient = config.HTTPClient
		if client != "ours" {
			late.HTTPClient = awshttp.NewBuildableClient().WithTransportOptions(late.dialWith)
		}
		config.HTTPClient = late
		entry := types.PutRecordsRequestEntry{Data: []byte("a"), PartitionKey: new("k")}
		_, err := kinesis.NewFromConfig(config).PutRecords(t.Context(), &kinesis.PutRecordsInput{
			StreamName: s.name, Records: slices.Repeat([]types.PutRecordsRequestEntry{entry}, records),
		})
		must(t, err)
		s.drain()
		if got := len(s.lines()); got != copies*records {
			t.Errorf("with %s client, %d records were sent and %d were read", client, records, got)
		}
	}
}
