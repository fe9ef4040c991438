package kinesis

import (
	"context"
	"errors"
	"fmt"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	smithy "github.com/aws/smithy-go/middleware"
	"github.com/cenkalti/backoff/v5"

	"github.com/weir/weir/internal/clients/aws"
	"github.com/weir/weir/plugin/spi"
)

const (
	callTimeout = 30 * time.Second
	// throttlePatience outlasts the 5 seconds for which the service refuses a shard after a full answer.
	throttlePatience = time.Minute
)

// service is one stream.
type service struct {
	settings
	client *kinesis.Client
}

func connect(ctx context.Context, planned settings) (service, error) {
	config, err := aws.Config(ctx, planned.account)
	if err != nil {
		return service{}, err
	}
	if config.Region == "" {
		return service{}, spi.Fatal(errors.New("the stream's region is not known; give `region`, or set AWS_REGION"))
	}
	// Throttling is retried by call, and all else by the engine.
	return service{planned, kinesis.NewFromConfig(config, func(o *kinesis.Options) { o.Retryer = sdk.NopRetryer{} })}, nil
}

// call makes a request, again and again while it is throttled. All readers of a stream share its limits.
func call[T any](ctx context.Context, request func(ctx context.Context) (T, error)) (T, error) {
	waits := backoff.NewExponentialBackOff()
	waits.InitialInterval, waits.MaxInterval = 300*time.Millisecond, 5*time.Second
	return backoff.Retry(ctx, func() (T, error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		answer, err := request(ctx)
		if isThrottled(err) {
			return answer, err
		}
		return answer, backoff.Permanent(err)
	}, backoff.WithBackOff(waits), backoff.WithMaxElapsedTime(throttlePatience))
}

func isThrottled(err error) bool {
	switch aws.Code(err) {
	case "ProvisionedThroughputExceededException", "LimitExceededException", "KMSThrottlingException", "ThrottlingException":
		return true
	}
	return false
}

// answer is the service's to a request for a shard's records.
type answer struct {
	*kinesis.GetRecordsOutput
	size pageSize
	// unpacked is set if the records are in a range. Records then has only the last one, without its data.
	unpacked spi.Range
}

type pageSize struct{ Records, Bytes int }

// isSmall reports whether an answer is well below the limits of 10,000 records and 10 MiB, and so was not cut short.
func (s pageSize) isSmall() bool { return s.Records < 5000 && s.Bytes < 4<<20 }

func (s service) getPage(ctx context.Context, iterator *string) (*answer, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	output, err := s.client.GetRecords(ctx, &kinesis.GetRecordsInput{ShardIterator: iterator, StreamARN: s.arn})
	if err != nil {
		return nil, err
	}
	got := &answer{GetRecordsOutput: output, size: pageSize{Records: len(output.Records)}}
	for i := range output.Records {
		got.size.Bytes += len(output.Records[i].Data)
	}
	return got, nil
}

// summary is what matters of a stream's description.
type summary struct {
	created   time.Time
	retention time.Duration
	// now is the service's time of the description, to within a second, and before is no earlier than that time.
	now, before time.Time
}

func (s service) describe(ctx context.Context) (summary, error) {
	answer, err := call(ctx, func(ctx context.Context) (*kinesis.DescribeStreamSummaryOutput, error) {
		return s.client.DescribeStreamSummary(ctx, &kinesis.DescribeStreamSummaryInput{StreamName: s.name, StreamARN: s.arn})
	})
	if err != nil {
		return summary{}, err
	}
	stream := answer.StreamDescriptionSummary
	if stream == nil || stream.StreamStatus == types.StreamStatusCreating {
		return summary{}, errors.New("it is still being created")
	}
	now := serviceTime(answer.ResultMetadata)
	return summary{
		created: sdk.ToTime(stream.StreamCreationTimestamp), retention: time.Duration(sdk.ToInt32(stream.RetentionPeriodHours)) * time.Hour,
		now: now, before: now.Add(time.Second),
	}, nil
}

// serviceTime is our own time if the date of an answer agrees with it. Records are stamped by the service's clock.
func serviceTime(answer smithy.Metadata) time.Time {
	now := time.Now()
	if date, dated := middleware.GetServerTime(answer); dated && (now.Before(date) || now.After(date.Add(time.Second))) {
		return date
	}
	return now
}

func (s service) listShards(ctx context.Context) (shards []types.Shard, err error) {
	for input := (&kinesis.ListShardsInput{StreamName: s.name, StreamARN: s.arn}); ; {
		answer, err := call(ctx, func(ctx context.Context) (*kinesis.ListShardsOutput, error) { return s.client.ListShards(ctx, input) })
		if err != nil {
			return nil, err
		}
		if shards = append(shards, answer.Shards...); answer.NextToken == nil {
			return shards, nil
		}
		input = &kinesis.ListShardsInput{NextToken: answer.NextToken, StreamARN: s.arn}
	}
}

// explain names the stream in an error. first says that it is one of first contact.
func (s service) explain(err error, first bool, mode spi.Mode) error {
	err = fmt.Errorf("stream %s: %w", s.Stream, err)
	switch {
	case first && aws.IsDenied(err):
		return spi.Fatal(fmt.Errorf("%w; check the keys, and allow them kinesis:DescribeStreamSummary, ListShards, GetShardIterator and GetRecords", err))
	case first && mode != spi.Follow && aws.Code(err) == "ResourceNotFoundException":
		return spi.Fatal(fmt.Errorf("%w; check `stream` and `region`", err))
	}
	return err
}
