package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

const soakJob = `
batch: 200ms
steps:
  - files: {path: in/app.log*, format: json}
  - fork:
      records:
        - select: n
        - files: {path: out, format: lines, roll: 1s}
      totals:
        - sum: {of: n, by: key, over: all, as: value}
        - http: $SERVICE/totals
      visits:
        - count: {by: visit, over: all, ttl: 2s, as: value}
        - http: $SERVICE/visits
      timed:
        - time: {field: at, disorder: 1s, idle: 2s, keep: 30s}
        - fork:
            sliding:
              - count: {by: key, over: 4s, every: 2s, as: value}
              - http: $SERVICE/sliding
            sessions:
              - count: {by: visit, gap: 5s, as: value}
              - http: $SERVICE/sessions
`

// TestSoakEndsExactAndStaysFlat runs one job for WEIR_TEST_SOAK (such as 30m) on a log that is rotated and compressed,
// with outages of its sinks throughout. Times of frequent kills alternate with long ones of none, in which a leak would
// show. WEIR_TEST_SEED gives the order of faults, and -v shows the figures.
func TestSoakEndsExactAndStaysFlat(t *testing.T) {
	t.Parallel()
	length := soakLength(t)
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("WEIR_TEST_SEED"), "1"), 10, 64)
	must(t, err)
	s := &soak{t: t, random: rand.New(rand.NewPCG(seed, 0)), service: newTableService(t), pace: min(length/10, 8*time.Second)}
	s.job = newJob(t, soakJob, "SERVICE=http://"+s.service.proxy.Address(), vitalsVariable+"=1")
	s.log = &rotatingLog{job: s.job, random: s.random}
	s.process = s.job.run()

	s.killOften(length / 10)
	first := s.leaveRunning(length * 35 / 100)
	s.killOften(length / 10)
	second := s.leaveRunning(length * 35 / 100)
	s.killOften(length / 10)
	s.wantExact()
	t.Logf("exact after %s: %d records, %d kills, %d outages, %d rotations; %d requests came again",
		length, s.log.written, s.kills, s.outages, s.log.rotations, s.service.repeats)

	// Until the first windows are dropped, state rightly grows.
	wantFlat(t, first, second, length >= 10*time.Minute)
}

type soak struct {
	t       *testing.T
	random  *rand.Rand
	job     *job
	process *process
	log     *rotatingLog
	service *tableService
	// pace is the usual time between two faults of a kind.
	pace           time.Duration
	down           bool
	kills, outages int
}

const soakStep = 100 * time.Millisecond

// sometimes is true once in about that long.
func (s *soak) sometimes(every time.Duration) bool {
	return s.random.Int64N(int64(every)) < int64(soakStep)
}

// pass feeds the job and troubles its sinks for a while, and calls also at each step.
func (s *soak) pass(length time.Duration, also func()) {
	for began := time.Now(); time.Since(began) < length; time.Sleep(soakStep) {
		if !s.process.running() || strings.Contains(s.process.stderr.String(), "restarting") {
			s.t.Fatalf("a failure of its own in %s", s.process)
		}
		s.log.write()
		s.log.collect()
		if s.sometimes(s.pace) {
			s.log.rotate()
		}
		switch {
		case s.down && s.sometimes(s.pace/2):
			s.down = false
			s.service.proxy.Up()
		case !s.down && s.sometimes(3*s.pace):
			s.down = true
			s.outages++
			s.service.proxy.Down()
		case s.sometimes(s.pace):
			s.service.proxy.LoseReply()
		}
		also()
	}
}

func (s *soak) restart() {
	s.process.kill()
	s.kills++
	s.log.write()
	if s.random.IntN(2) == 0 {
		s.log.rotate()
	}
	s.process = s.job.weir("run")
}

func (s *soak) killOften(length time.Duration) {
	s.restart()
	s.pass(length, func() {
		if s.sometimes(s.pace / 2) {
			s.restart()
		}
	})
}

// leaveRunning returns the vitals of one process, taken at even steps.
func (s *soak) leaveRunning(length time.Duration) (samples []vitals) {
	const count = 60
	s.process.awaitLog(logRunning)
	var last time.Time
	s.pass(length, func() {
		if time.Since(last) >= length/count {
			samples, last = append(samples, s.process.vitals(s.job.path(".weir"))), time.Now()
		}
	})
	return samples
}

func (s *soak) wantExact() {
	s.service.proxy.Up()
	s.process.awaitLog(logRunning)
	s.process.await(func() error {
		if s.log.collect(); s.log.collected < s.log.written {
			return fmt.Errorf("%d of %d records have come out", s.log.collected, s.log.written)
		}
		return s.service.allVisitsExpired(s.log.written / visitLength)
	})
	s.process.signal(syscall.SIGTERM)
	s.process.exits(0)
	s.job.drain().exits(0)
	s.log.collect()
	s.job.wantLetters(0)
	for path, want := range s.log.expected() {
		wantRows(s.t, s.service.rows(path), spellTable(want)...)
	}
}
