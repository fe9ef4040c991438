package kafka_test

import (
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
)

func TestMain(m *testing.M) {
	// The tests mostly wait for brokers. In the long run the real brokers, in Java, keep the cores busy.
	testserver.RunAtOnce(testserver.Effort(8, 2))
	m.Run()
}
