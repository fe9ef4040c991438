package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
)

const (
	// vitalsVariable makes weir answer SIGUSR1 with a line in its log. Only a heap that has just been collected tells a
	// slow leak from garbage.
	vitalsVariable = "E2E_VITALS"
	vitalsLine     = "\nvitals "
)

func init() {
	if os.Getenv(vitalsVariable) == "" {
		return
	}
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGUSR1)
	go func() {
		for range asked {
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			fmt.Fprint(os.Stderr, vitalsLine, memory.HeapAlloc>>10, " ", runtime.NumGoroutine(), "\n")
		}
	}()
}

// vitals is what a process takes at one moment, in the order of vitalSigns.
type vitals [5]int64

// vitalSigns says how far each figure may rise. They all move with outages, and the heap and disk with compactions.
var vitalSigns = [len(vitals{})]struct {
	name  string
	slack int64
}{{"live heap, KiB", 2 << 10}, {"goroutines", 12}, {"resident, KiB", 16 << 10}, {"open files", 8}, {"data folder, KiB", 3 << 10}}

func (p *process) vitals(dataDir string) (v vitals) {
	p.t.Helper()
	before := len(p.stderr.String())
	p.signal(syscall.SIGUSR1)
	p.await(func() error {
		_, answer, found := strings.Cut(p.stderr.String()[before:], vitalsLine)
		if !found {
			return errors.New("no vitals")
		}
		_, err := fmt.Sscan(answer, &v[0], &v[1])
		return err
	})
	proc := fmt.Sprintf("/proc/%d/", p.cmd.Process.Pid)
	status, err := os.ReadFile(proc + "status")
	must(p.t, err)
	_, resident, _ := strings.Cut(string(status), "VmRSS:")
	_, err = fmt.Sscan(resident, &v[2])
	must(p.t, err)
	open, err := os.ReadDir(proc + "fd")
	must(p.t, err)
	v[3], v[4] = int64(len(open)), diskUse(dataDir)>>10
	return v
}

// diskUse leaves out the holes in files.
func diskUse(dir string) (size int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, gone error) error {
		if gone == nil {
			size += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return nil
	})
	return size
}

// wantFlat shows the median of each quarter of two processes' lives. If they were long enough to settle, the last
// quarter of each must be no higher than the earlier ones, and than those of the first.
func wantFlat(t *testing.T, first, second []vitals, settled bool) {
	t.Helper()
	if min(len(first), len(second)) < 4 && !settled {
		return
	}
	t.Logf("%-18s %-32s %s", "", "quarters of the first long run", "and of the second")
	for i, sign := range vitalSigns {
		a, b := quarters(first, i), quarters(second, i)
		t.Logf("%-18s %-32s %s", sign.name, fmt.Sprint(a), fmt.Sprint(b))
		rise := max(a[3]-max(a[0], a[1]), b[3]-max(b[0], b[1]), b[3]-slices.Max(a[:]))
		if settled && rise > sign.slack {
			t.Errorf("%s rose by %d", sign.name, rise)
		}
	}
}

func quarters(samples []vitals, sign int) (medians [4]int64) {
	for q := range medians {
		var values []int64
		for _, sample := range samples[q*len(samples)/4 : (q+1)*len(samples)/4] {
			values = append(values, sample[sign])
		}
		slices.Sort(values)
		medians[q] = values[len(values)/2]
	}
	return medians
}
