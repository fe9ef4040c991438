package e2e

import (
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
)

func TestDashboardShowsAFullDiskUntilThereIsRoom(t *testing.T) {
	testserver.Long(t, "keeps a browser busy")
	t.Parallel()
	needs(t, "chromium")
	d, j := smallDisk(t, 96), newJob(t, takingsJob+"stdout")
	b := openBrowser(t, printedAddress(j.weir("run", "--data", d.path, "--http", "127.0.0.1:"+freePort(t))))
	b.sees("#status", "Running")
	d.leave(0)
	j.write("in/1", sale("north", "1"))
	b.sees("#status", "Disk down")
	b.sees("#notices", "Disk has been down since", diskIsFull)
	b.sees("#health", "Disk holds the state", "Down")
	d.makeRoom()
	b.sees(".figures", "1 read")
	b.sees("#status", "Running")
	b.seesNo("#notices", "Disk")
}
