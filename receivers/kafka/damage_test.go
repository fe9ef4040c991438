package kafka_test

import (
	"bytes"
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/testing/testserver/kafkatest"
)

// rotting is a broker's listener, whose answers have one word changed.
type rotting struct{ net.Listener }

func (l rotting) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return rottingConn{conn}, err
}

type rottingConn struct{ net.Conn }

func (c rottingConn) Write(data []byte) (int, error) {
	return c.Conn.Write(bytes.ReplaceAll(data, []byte("fragile"), []byte("damaged")))
}

func TestDamagedBatchStopsTheJobUnlessItSkipsThatAlone(t *testing.T) {
	t.Parallel()
	r := rigOn(t, kafkatest.Start(t, kfake.SeedTopics(1, "t"), kfake.ListenFn(func(network, address string) (net.Listener, error) {
		listener, err := net.Listen(network, address)
		return rotting{listener}, err
	})))
	client := r.Client(kgo.ProducerBatchCompression(kgo.NoCompression()))
	for _, value := range []string{"a", "fragile", "b"} {
		must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Value: []byte(value)}).FirstErr())
	}
	r.fails("topics: t", "offsets 1 to 1 cannot be unpacked", "crc", "`on_loss: skip`")
	r.drain("topics: t, on_loss: skip")
	r.want("a", "b")
}
