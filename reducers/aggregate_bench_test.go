package reducers_test

import (
	"fmt"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/engine/state"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers"
)

// benchStep is one router and one operator on real state, in arrival time. It is their shuffle and emitter too.
type benchStep struct {
	state    *state.State
	router   keyed.Router
	operator keyed.Operator
	now      int64
	rows     int

	bytes    []byte
	messages []keyed.Message
}

func newBenchStep(b *testing.B, step keyed.Reducer) *benchStep {
	plan, err := step.PlanReducer(&spi.Planner{Zone: time.UTC, Batch: time.Millisecond, Registry: spi.Default})
	if err != nil {
		b.Fatal(err)
	}
	s := &benchStep{state: state.New(state.Config{Writer: state.NewMemoryStorage()}), now: time.Date(2027, 1, 4, 0, 0, 0, 0, time.UTC).UnixNano()}
	s.state.SetNow(s.now)
	env := &keyed.ReducerEnv{Slots: []int{0}, Memory: 32 << 20, Progress: keyed.Progress{Now: s.now, Watermark: s.now, Expiry: s.now}}
	s.router, s.operator = plan.NewRouter(env, 0), plan.NewOperator(env, s.state, s)
	return s
}

func (s *benchStep) Send(key keyed.Key, payload []byte) {
	start := len(s.bytes)
	s.bytes = append(append(s.bytes, key.Text...), payload...)
	key.Text = record.View(s.bytes[start:][:len(key.Text)])
	s.messages = append(s.messages, keyed.Message{Key: key, Payload: s.bytes[start+len(key.Text):]})
}

func (*benchStep) Filter(int)                                {}
func (*benchStep) Expiry() int64                             { return math.MinInt64 }
func (*benchStep) AppendProvenance(dst []byte, _ int) []byte { return dst }
func (*benchStep) Order() keyed.Order                        { return keyed.Order{} }
func (s *benchStep) Emit(block *record.Block)                { s.rows += block.Len }
func (*benchStep) Forget(string, int64)                      {}
func (*benchStep) Filtered(int)                              {}
func (*benchStep) Reject(_ []byte, reason error)             { panic(reason) }

type benchShuffle struct{ *benchStep }

func (benchShuffle) Reject(_ int, reason error) { panic(reason) }

// benchRecords returns records that take turns among the keys.
func benchRecords(records, keys int) (blocks []*record.Block) {
	for i := range records {
		if i%record.BlockRows == 0 {
			blocks = append(blocks, &record.Block{Fields: []string{"key", "n"}, Columns: make([][]record.Value, 2)})
		}
		block := blocks[len(blocks)-1]
		block.Append(record.Text("key-"+strconv.Itoa(i%keys)), record.Int(int64(i*7919%1000)))
		block.Times = append(block.Times, 0)
	}
	return blocks
}

// feed routes, applies and commits records that arrive now.
func (s *benchStep) feed(blocks []*record.Block) {
	s.state.SetNow(s.now)
	for _, block := range blocks {
		for row := range block.Times {
			block.Times[row] = s.now
		}
		s.router.Route(block, benchShuffle{s})
	}
	s.router.Flush(benchShuffle{s})
	s.operator.Apply(0, s.messages)
	s.bytes, s.messages = s.bytes[:0], s.messages[:0]
	s.state.Commit()
}

func (s *benchStep) tick(after time.Duration) {
	s.now += int64(after)
	s.operator.Advance(keyed.Progress{Now: s.now, Watermark: s.now, Expiry: s.now, MayDrop: true})
	s.state.Commit()
}

func benchMeasure(window reducers.Window) reducers.Measure {
	return reducers.Measure{Of: "n", By: []string{"key"}, Window: window}
}

// BenchmarkSlidingWindow shows what a window's length costs once it is full. One operation is a day of slides, since
// the long window does part of its work once for each length.
func BenchmarkSlidingWindow(b *testing.B) {
	const every, slides, keys, records = 10 * time.Second, 8640, 200, 1000
	for _, function := range []string{"sum", "max"} {
		for _, over := range []time.Duration{time.Minute, 24 * time.Hour} {
			b.Run(fmt.Sprintf("%s/over=%s", function, over), func(b *testing.B) {
				measure := benchMeasure(reducers.Window{Over: reducers.Over(over), Every: every})
				s := newBenchStep(b, map[string]keyed.Reducer{"sum": &reducers.Sum{Measure: measure}, "max": &reducers.Max{Measure: measure}}[function])
				blocks := benchRecords(records, keys)
				var feeding, closing time.Duration
				day := func() {
					for range slides {
						began := time.Now()
						s.feed(blocks)
						fed := time.Now()
						s.tick(every)
						feeding, closing = feeding+fed.Sub(began), closing+time.Since(fed)
					}
				}
				day()
				day() // by now both stacks of every key have their full size
				feeding, closing, s.rows = 0, 0, 0
				for b.Loop() {
					day()
				}
				if s.rows != b.N*slides*keys {
					b.Fatalf("%d rows were emitted, want %d", s.rows, b.N*slides*keys)
				}
				b.ReportMetric(float64(feeding)/float64(b.N*slides*records), "ns/record")
				b.ReportMetric(float64(closing)/float64(s.rows), "ns/row")
			})
		}
	}
}

// BenchmarkQuietTick is a batch with no record and nothing due, against the number of keys and of open windows.
func BenchmarkQuietTick(b *testing.B) {
	const hour, month = time.Hour, 30 * 24 * time.Hour
	for _, kind := range []struct {
		name   string
		window reducers.Window
	}{
		{"ttl", reducers.Window{Over: reducers.All, TTL: 100 * month}},
		{"tumbling", reducers.Window{Over: reducers.Over(hour)}},
		{"sliding", reducers.Window{Over: reducers.Over(24 * hour), Every: hour}},
		{"sessions", reducers.Window{Gap: hour / 2}},
	} {
		for _, size := range []struct{ keys, windows int }{{1000, 1}, {1_000_000, 1}, {1000, 1000}} {
			b.Run(fmt.Sprintf("%s/keys=%d/windows=%d", kind.name, size.keys, size.windows), func(b *testing.B) {
				s := newBenchStep(b, &reducers.Sum{Measure: benchMeasure(kind.window)})
				start, blocks := s.now, benchRecords(size.keys, size.keys)
				// Records that are ahead of the watermark leave their windows open, as a slow partition does.
				for range size.windows {
					s.feed(blocks)
					s.now += int64(hour)
				}
				s.now = start
				s.tick(0)
				s.rows = 0
				for b.Loop() {
					s.tick(time.Nanosecond)
				}
				if s.rows > 0 || s.state.Entries() < int64(size.keys) {
					b.Fatalf("the ticks emitted %d rows, and left %d entries", s.rows, s.state.Entries())
				}
			})
		}
	}
}
