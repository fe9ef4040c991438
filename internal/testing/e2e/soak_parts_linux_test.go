package e2e

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/testserver"
)

// visitLength is the number of records that share a key which is never used again.
const visitLength = 10

// rotatingLog writes numbered records as an application under logrotate would, and checks that each comes out once.
type rotatingLog struct {
	job    *job
	random *rand.Rand
	// times has each record's time in milliseconds, and seen whether it has come out.
	times []int64
	seen  []bool
	// written counts records, and all below collected have come out.
	written, collected, rotations int
	// ends has the number of records written at each rotation whose file is still there, the newest first.
	ends []int
}

func (l *rotatingLog) write() {
	const visits, latest = 5, 3000
	var text []byte
	for range visits * visitLength {
		n, at := l.written, time.Now().UnixMilli()-l.random.Int64N(latest)
		text = fmt.Appendf(text, `{"n":%d,"key":%d,"visit":%d,"at":%d}`+"\n", n, n%keys, n/visitLength, at)
		l.times, l.seen, l.written = append(l.times, at), append(l.seen, false), n+1
	}
	l.job.append("in/app.log", string(text))
}

// rotate shifts the names up, compresses all but the newest, and deletes old files once they are read.
func (l *rotatingLog) rotate() {
	const kept = 3
	t := l.job.t
	name := func(age int) string { return l.job.path(fmt.Sprintf("in/app.log.%d", age)) }
	for ; len(l.ends) > kept && l.ends[len(l.ends)-1] <= l.collected; l.ends = l.ends[:len(l.ends)-1] {
		must(t, os.Remove(name(len(l.ends))+".gz"))
	}
	for age := len(l.ends); age > 1; age-- {
		must(t, os.Rename(name(age)+".gz", name(age+1)+".gz"))
	}
	if len(l.ends) > 0 {
		file, err := os.Create(name(2) + ".gz")
		must(t, err)
		packed := gzip.NewWriter(file)
		send(t, packed, l.job.read("in/app.log.1"))
		must(t, errors.Join(packed.Close(), file.Close(), os.Remove(name(1))))
	}
	must(t, os.Rename(l.job.path("in/app.log"), name(1)))
	l.job.append("in/app.log", "")
	l.ends, l.rotations = append([]int{l.written}, l.ends...), l.rotations+1
}

// collect takes away the finished files of the sink.
func (l *rotatingLog) collect() {
	t := l.job.t
	parts, _ := filepath.Glob(l.job.path("out/part-*"))
	for _, part := range parts {
		for _, line := range lines(l.job.read("out/" + filepath.Base(part))) {
			n, err := strconv.Atoi(line)
			if must(t, err); l.seen[n] {
				t.Fatalf("record %d came out twice", n)
			}
			l.seen[n] = true
		}
		must(t, os.Remove(part))
	}
	for l.collected < l.written && l.seen[l.collected] {
		l.collected++
	}
}

// rowName is the identity of a row of the soak's job, with times in milliseconds.
type rowName struct{ key, start int64 }

// expected works out the tables that the job must leave.
func (l *rotatingLog) expected() map[string]map[rowName]int64 {
	const slide = 2000
	totals, sliding, sessions := map[rowName]int64{}, map[rowName]int64{}, map[rowName]int64{}
	var first int64
	for n, at := range l.times {
		key := int64(n % keys)
		totals[rowName{key: key}] += int64(n)
		sliding[rowName{key, at - at%slide}]++
		sliding[rowName{key, at - at%slide - slide}]++
		if n%visitLength == 0 || at < first {
			first = at
		}
		if (n+1)%visitLength == 0 {
			sessions[rowName{int64(n / visitLength), first}] = visitLength
		}
	}
	return map[string]map[rowName]int64{"/totals": totals, "/sliding": sliding, "/sessions": sessions}
}

func spellTable(table map[rowName]int64) (rows []string) {
	for name, value := range table {
		rows = append(rows, fmt.Sprintf("%+v: %d", name, value))
	}
	return rows
}

// tableService is a web service behind a fault proxy. It keeps a table at each path, and remembers idempotency keys.
type tableService struct {
	proxy *testserver.Proxy

	mu      sync.Mutex
	tables  map[string]map[rowName]int64
	handled map[string]bool
	repeats int
	// expired adds up what each visit's row held when it was removed.
	expired map[int64]int64
}

func newTableService(t testing.TB) *tableService {
	s := &tableService{tables: map[string]map[rowName]int64{}, handled: map[string]bool{}, expired: map[int64]int64{}}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.proxy = testserver.NewProxy(t, server.Listener.Addr().String())
	return s
}

func (s *tableService) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	path, key := r.URL.Path, r.URL.Path+r.Header.Get("Idempotency-Key")
	if s.handled[key] {
		s.repeats++
		return
	}
	if s.handled[key] = true; s.tables[path] == nil {
		s.tables[path] = map[rowName]int64{}
	}
	for _, line := range lines(string(body)) {
		var row struct {
			Key, Visit, Value int64
			Start             time.Time `json:"window_start"`
			Deleted           bool      `json:"_deleted"`
		}
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		name := rowName{row.Key + row.Visit, max(row.Start.UnixMilli(), 0)}
		if !row.Deleted {
			s.tables[path][name] = row.Value
			continue
		}
		if path == "/visits" {
			s.expired[name.key] += s.tables[path][name]
		}
		delete(s.tables[path], name)
	}
}

func (s *tableService) rows(path string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return spellTable(s.tables[path])
}

func (s *tableService) allVisitsExpired(visits int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for visit := range int64(visits) {
		if s.expired[visit] != visitLength {
			return fmt.Errorf("visit %d expired with %d records, want %d", visit, s.expired[visit], visitLength)
		}
	}
	if left := len(s.tables["/visits"]); left > 0 {
		return fmt.Errorf("%d visits have not expired", left)
	}
	return nil
}
