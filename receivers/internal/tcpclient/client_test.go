package tcpclient

import (
	"testing"

	"github.com/weir/weir/plugin/spi"
)

func TestOnlyAFiniteRunLimitsSilenceByDefault(t *testing.T) {
	if conn := (Client{}).watch(nil, spi.Follow); conn != nil {
		t.Error("a followed server may not be silent")
	}
	if conn, _ := (Client{}).watch(nil, spi.Once).(*watchedConn); conn == nil || conn.stall != finiteStall {
		t.Error("a batch job waits for ever")
	}
}
