package kafka_test

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/clients/kafka"
	"github.com/weir/weir/plugin/spi"
)

// Kafka 0.9 takes the connection, and neither answers a request that it does not know nor hangs up.
func TestBrokerThatNeverAnswersMayBeTooOld(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	client, err := kafka.Cluster{Brokers: []string{listener.Addr().String()}}.Connect()
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	err = kafka.CheckVersion(ctx, client, kafka.Reading)
	if err == nil || spi.IsFatal(err) || !strings.Contains(err.Error(), "older than Kafka 0.10.1") {
		t.Errorf("got the error %v", err)
	}
}
