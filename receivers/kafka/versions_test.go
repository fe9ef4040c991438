package kafka_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// capped returns the option for a broker that is current in all but one request.
func capped(key kmsg.Key, version int16) kfake.Opt {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(key.Int16(), version)
	return kfake.MaxVersions(versions)
}

func TestBrokerThatOffersFetchByIDAndGivesNoIDsIsRead(t *testing.T) {
	const lastWithoutIDs = 9
	r := newRig(t, 2, capped(kmsg.Metadata, lastWithoutIDs))
	r.Put("t", 0, "a")
	r.Put("t", 1, "b")
	r.drain("topics: t")
	r.want("a", "b")
}

func TestBrokerThatOnlyListsSegmentsIsRefused(t *testing.T) {
	newRig(t, 1, capped(kmsg.ListOffsets, 0)).fails("topics: t", "older than Kafka 0.10.1")
}
