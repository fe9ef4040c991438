package kafka

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/plugin/spi"
)

// Use is something that weir does with a broker, and that the oldest brokers cannot serve. It is known by a version of
// a request, since brokers do not tell their release.
type Use struct {
	key     kmsg.Key
	version int16
	refusal string
}

// The uses.
var (
	// Reading asks for single offsets, and relies on a fetch to bring a record of any size.
	Reading = Use{kmsg.ListOffsets, 1, "the broker is older than Kafka 0.10.1, which is the oldest that weir reads"}
	// Writing needs transactions.
	Writing = Use{kmsg.InitProducerID, 0, "the broker is older than Kafka 0.11, or has no transactions, which weir needs to write"}
)

// CheckVersion returns a [spi.Fatal] error if the brokers are too old for a use.
func CheckVersion(ctx context.Context, client *kgo.Client, use Use) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	request := kmsg.NewPtrApiVersionsRequest()
	response, err := request.RequestWith(ctx, client)
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
		// Such a broker cannot be told from one that is stalled, so the error is not fatal.
		return fmt.Errorf("%w; a broker that takes connections and never answers may be older than Kafka 0.10.1, "+
			"the oldest that weir knows", err)
	}
	if err != nil {
		return err
	}
	for _, offered := range response.ApiKeys {
		if offered.ApiKey == use.key.Int16() && offered.MaxVersion >= use.version {
			return nil
		}
	}
	return spi.Fatal(fmt.Errorf("%s; upgrade it", use.refusal))
}
