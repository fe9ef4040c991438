package tcpclient

import (
	"testing"

	"github.com/weir/weir/plugin"
)

func TestOnlyAFiniteRunLimitsSilenceByDefault(t *testing.T) {
	if conn := (Client{}).watch(nil, plugin.Follow); conn != nil {
		t.Error("a followed server may not be silent")
	}
	if conn, _ := (Client{}).watch(nil, plugin.Once).(*watchedConn); conn == nil || conn.stall != finiteStall {
		t.Error("a batch job waits for ever")
	}
}
