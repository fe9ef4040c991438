package kinesis_test

import (
	"context"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	suite "github.com/weir/weir/internal/testing/conformance/receivers"
	"github.com/weir/weir/internal/testing/testserver"
)

func TestKeepsItsPromise(t *testing.T) {
	testserver.Address(t, "WEIR_TEST_KINESIS")
	suite.Run(t, suite.Target{Row: "kinesis", Kind: suite.Stored, Buffers: 64 << 20, New: func(t testing.TB) suite.Source {
		s := newStream(t, 1)
		proxy := testserver.NewProxy(t, s.front.Listener.Addr().String())
		proxy.Down()
		return suite.Source{Step: "kinesis", Options: s.options("http://" + proxy.Address()), Start: proxy.Up, Stop: proxy.Down, Send: s.send}
	}})
}

func BenchmarkWordCount(b *testing.B) {
	server := testserver.Address(b, "WEIR_TEST_KINESIS")
	suite.Benchmark(b, suite.Target{Row: "kinesis", Kind: suite.Stored, BenchBytes: 8 << 20, New: func(t testing.TB) suite.Source {
		s := newStream(t, 1)
		return suite.Source{Step: "kinesis", Options: s.options(server), Send: s.send, Bare: s.readBare}
	}})
}

func (s *stream) readBare(ctx context.Context, n int, ready func()) error {
	ready()
	first, err := s.client.GetShardIterator(ctx, &kinesis.GetShardIteratorInput{
		StreamName: s.name, ShardId: shard(0), ShardIteratorType: types.ShardIteratorTypeTrimHorizon,
	})
	if err != nil {
		return err
	}
	for iterator := first.ShardIterator; n > 0; {
		answer, err := s.client.GetRecords(ctx, &kinesis.GetRecordsInput{ShardIterator: iterator})
		if err != nil {
			return err
		}
		iterator, n = answer.NextShardIterator, n-len(answer.Records)
	}
	return nil
}
