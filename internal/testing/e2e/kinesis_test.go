//go:build unix

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/testing/testserver"
)

// shortPages stands before kinesalite. It limits each page to 80 records, and throttles one request for a page in nine.
func shortPages(t *testing.T, server string) string {
	target, err := url.Parse(server)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{DisableKeepAlives: true}
	var requests atomic.Int32
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.Header.Get("X-Amz-Target"), ".GetRecords") {
			if requests.Add(1)%9 == 0 {
				http.Error(w, `{"__type":"ProvisionedThroughputExceededException"}`, http.StatusBadRequest)
				return
			}
			body, _ := io.ReadAll(r.Body)
			body = bytes.Replace(body, []byte("{"), []byte(`{"Limit":80,`), 1)
			r.Body = io.NopCloser(bytes.NewReader(body))
			r.ContentLength = int64(len(body))
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	return front.URL
}

func TestKinesisIsFetchedByAllNodesWithEachKeyInOrder(t *testing.T) {
	server := testserver.Address(t, "WEIR_TEST_KINESIS")
	t.Parallel()
	const keys, perShardSet = 8, 1000
	client := kinesis.New(kinesis.Options{
		BaseEndpoint: &server, Region: "us-east-1", Credentials: credentials.NewStaticCredentialsProvider("dummy", "dummy", ""),
		HTTPClient: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, Retryer: aws.NopRetryer{},
	})
	stream := new(testserver.Name())
	t.Cleanup(func() {
		_, _ = client.DeleteStream(context.Background(), &kinesis.DeleteStreamInput{StreamName: stream})
	})
	sent := 0
	fill := func(_ any, err error) {
		must(t, err)
		waiter := kinesis.NewStreamExistsWaiter(client, func(o *kinesis.StreamExistsWaiterOptions) { o.MinDelay = 20 * time.Millisecond })
		must(t, waiter.Wait(t.Context(), &kinesis.DescribeStreamInput{StreamName: stream}, patience))
		time.Sleep(1100 * time.Millisecond) // kinesalite dates new shards a second ahead
		for range perShardSet / 500 {
			input := &kinesis.PutRecordsInput{StreamName: stream}
			for range 500 {
				data := fmt.Appendf(nil, `{"n":%d,"pad":"%01000d"}`, sent, 0)
				input.Records = append(input.Records, types.PutRecordsRequestEntry{Data: data, PartitionKey: new(fmt.Sprint(sent % keys))})
				sent++
			}
			_, err := client.PutRecords(t.Context(), input)
			must(t, err)
		}
	}
	shard := func(n int) *string { return new(fmt.Sprintf("shardId-%012d", n)) }
	fill(client.CreateStream(t.Context(), &kinesis.CreateStreamInput{StreamName: stream, ShardCount: new(int32(1))}))
	fill(client.SplitShard(t.Context(), &kinesis.SplitShardInput{
		StreamName: stream, ShardToSplit: shard(0), NewStartingHashKey: new("170141183460469231731687303715884105728"),
	}))
	fill(client.MergeShards(t.Context(), &kinesis.MergeShardsInput{StreamName: stream, ShardToMerge: shard(1), AdjacentShardToMerge: shard(2)}))

	f := newFleet(t, fmt.Sprintf(`
batch: 50ms
steps:
  - kinesis: {stream: %s, endpoint: %q, access_key: dummy, secret_key: dummy, format: json, meta: true, node: any}
  - select: [n, _key]
  - files: {path: out, roll: 0s}
`, *stream, shortPages(t, server)))
	f.env = append(f.env, "AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE="+os.DevNull, "AWS_SHARED_CREDENTIALS_FILE="+os.DevNull, "AWS_PROFILE=")
	first := f.startOne()
	second := f.addGuest()
	second.flags = append(second.flags, "--log-level=debug")
	second.start()
	f.awaitMembers()
	first.weir("submit", "job.yaml").exits(0)
	hasRead := func(records int) {
		f.awaitJob("demo", "far enough", func(info control.JobInfo) bool { return len(info.Steps) > 0 && int(info.Steps[0].In) >= records })
	}
	second.awaitLog("reading ranges")
	hasRead(perShardSet + 1)
	second.crash()
	hasRead(sent)
	first.weir("stop", "demo").exits(0)

	type row struct {
		N   int
		Key int `json:"_key,string"`
	}
	rows := decode[row](t, strings.Join(f.parts("out"), ""))
	var counts [keys]int
	for _, got := range rows {
		if want := counts[got.Key]*keys + got.Key; got.N != want {
			t.Fatalf("key %d has record %d where %d is due", got.Key, got.N, want)
		}
		counts[got.Key]++
	}
	if len(rows) != sent {
		t.Errorf("got %d rows of %d", len(rows), sent)
	}
}
