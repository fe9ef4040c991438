package transforms

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// fakeTable is a receiver of JSON objects, one in each chunk. With no rows set it cannot be opened.
type fakeTable struct {
	fields []string
	rows   atomic.Pointer[[]string]
	opens  atomic.Int32
	// outages is how many of the first opens fail.
	outages int32
}

func newFakeTable(rows ...string) *fakeTable {
	table := &fakeTable{}
	table.rows.Store(&rows)
	return table
}

func (f *fakeTable) steps() spi.Steps { return spi.Steps{{Name: "fake", Options: f}} }

func (f *fakeTable) PlanReceiver(*spi.Planner) (spi.ReceiverPlan, error) {
	decoding := spi.Decoding{Fields: f.fields, NewDecoder: func(spi.Projection) spi.Decoder { return &fakeTableDecoder{} }}
	return spi.ReceiverPlan{Source: "users", Reading: &spi.Reading{Decoding: decoding}, Open: f.open}, nil
}

func (f *fakeTable) open(context.Context, *spi.ReceiverEnv) (spi.Reader, error) {
	if f.opens.Add(1) <= f.outages {
		return nil, errors.New("connection refused")
	}
	rows := f.rows.Load()
	if rows == nil {
		return nil, spi.Fatal(errors.New("it does not exist"))
	}
	return &fakeTableReader{rows: *rows}, nil
}

type fakeTableReader struct {
	rows []string
	line int
}

func (r *fakeTableReader) Read(_ context.Context, chunk *spi.Chunk) error {
	if r.line == len(r.rows) {
		return io.EOF
	}
	chunk.Data = append(chunk.Data, r.rows[r.line]...)
	r.line++
	chunk.Source, chunk.Line = "users.json", int64(r.line)
	return nil
}

func (*fakeTableReader) Wait(context.Context) {}
func (*fakeTableReader) Close() error         { return nil }

type fakeTableDecoder struct{ data []byte }

func (d *fakeTableDecoder) Start(data, _ []byte)           { d.data = data }
func (d *fakeTableDecoder) Record(int) (record.Value, int) { return record.Null(), 0 }

func (d *fakeTableDecoder) Next(reject func(int, []byte, error)) *record.Block {
	data := d.data
	if d.data = nil; data == nil {
		return nil
	}
	if _, err := record.ParseJSON(string(data)); err != nil {
		reject(0, data, errors.New("not JSON"))
		return nil
	}
	return blockOfObjects(string(data))
}

var byUser = spi.Pairs{{Left: "user", Right: "id"}}

func TestLookupAddsTheTablesFields(t *testing.T) {
	table := newFakeTable(`{"id":"7","name":"Ann"}`, `{"age":30,"id":8,"name":"Bo"}`, `{"id":7.0,"name":"Ann"}`)
	in := blockOfObjects(`{"user":7,"name":"x"}`, `{"user":"007","name":"y"}`, `{"user":"8","name":"z"}`)
	ann, bo := `0 {"user":7,"name":"x","name_right":"Ann","age":null}`, `2 {"user":"8","name":"z","name_right":"Bo","age":30}`
	expectRows(t, &Lookup{From: table.steps(), By: byUser, Kind: "inner"}, in, ann, bo)
	expectRows(t, &Lookup{From: table.steps(), By: byUser, Kind: "left"}, in,
		ann, `1 {"user":"007","name":"y","name_right":null,"age":null}`, bo)
}

func TestLookupRidesOutAnOutageOfItsTable(t *testing.T) {
	table := newFakeTable(`{"id":7,"name":"Ann"}`)
	table.outages = 2
	var health shownHealth
	env := &spi.TransformEnv{Log: slog.Default(), Outages: &health}
	mapper, err := mustPlan(t, &Lookup{From: table.steps(), By: byUser}).New(t.Context(), env)
	if err != nil {
		t.Fatal(err)
	}
	if got := transcribe(t, mapper, blockOfObjects(`{"user":7}`)); got[0] != `0 {"user":7,"name":"Ann"}` {
		t.Errorf("got %s", got)
	}
	if health.failures != 2 || health.present != nil {
		t.Errorf("it showed %d failures, and still shows %v", health.failures, health.present)
	}
}

// shownHealth is the status of a step.
type shownHealth struct {
	present  error
	failures int
}

func (h *shownHealth) Trouble(err error) {
	h.present = err
	if err != nil {
		h.failures++
	}
}

func (*shownHealth) Block() func() { return func() {} }

func TestLookupNamesItsFieldsWhereBothSidesAreKnown(t *testing.T) {
	step := &Lookup{From: (&fakeTable{fields: []string{"id", "name", "name_right"}}).steps(), By: byUser}
	plan, err := step.PlanTransform(&spi.Planner{Input: spi.Stream{Fields: []string{"user", "name"}}})
	if want := []string{"name_right_right", "name_right"}; err != nil || !plan.Known || !slices.Equal(plan.Writes, want) {
		t.Errorf("it writes %v (known %v, error %v), want %v", plan.Writes, plan.Known, err, want)
	}
}

func TestBadLookupTableIsFatal(t *testing.T) {
	for want, table := range map[string]*fakeTable{
		"table users: it does not exist":        {},
		"users.json:2: not JSON":                newFakeTable(`{"id":1}`, `{`),
		"users.json:2: the key [1] comes again": newFakeTable(`{"id":1,"v":1}`, `{"id":1,"v":2}`),
		`no field "id"; did you mean "ID"`:      newFakeTable(`{"ID":1}`, `{"ID":2}`),
	} {
		_, err := mustPlan(t, &Lookup{From: table.steps(), By: byUser}).New(t.Context(), &spi.TransformEnv{Log: slog.Default()})
		if !spi.IsFatal(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want a fatal error with %q", err, want)
		}
	}
}

func TestLookupRefreshesOneTableUntilItsLastMapperEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var health shownHealth
		env := &spi.TransformEnv{Log: slog.Default(), Outages: &health}
		table := newFakeTable(`{"id":1,"v":"old"}`)
		plan := mustPlan(t, &Lookup{From: table.steps(), By: byUser, Refresh: time.Minute})
		firstLife, endFirst := context.WithCancel(t.Context())
		secondLife, endSecond := context.WithCancel(t.Context())
		_, _ = plan.New(firstLife, &spi.TransformEnv{Log: env.Log, Outages: new(shownHealth)})
		mapper, _ := plan.New(secondLife, env)
		afterAMinute := func(opens int32, want string) {
			t.Helper()
			time.Sleep(time.Minute)
			synctest.Wait()
			got := transcribe(t, mapper, blockOfObjects(`{"user":1}`))[0]
			if !strings.Contains(got, want) || table.opens.Load() != opens {
				t.Errorf("got %s after %d reads; want %s after %d", got, table.opens.Load(), want, opens)
			}
		}
		endFirst()
		table.rows.Store(nil)
		afterAMinute(2, "old")
		if health.present == nil || !strings.Contains(health.present.Error(), "does not exist") {
			t.Errorf("the status shows %v", health.present)
		}
		table.rows.Store(&[]string{`{"id":1,"v":"new"}`})
		afterAMinute(3, "new")
		endSecond()
		afterAMinute(3, "new")

		table.rows.Store(&[]string{`{"id":1,"v":"restarted"}`})
		mapper, _ = plan.New(t.Context(), env)
		afterAMinute(5, "restarted")
		if health.present != nil {
			t.Errorf("the status still shows %v", health.present)
		}
	})
}

func TestLookupMatchesSpelledNumbersAndNoNull(t *testing.T) {
	table := newFakeTable(`{"id":null,"v":"a"}`, `{"id":null,"v":"b"}`, `{"id":"","v":"empty"}`, `{"id":"1.0","v":"1.0"}`, `{"id":"1","v":"1"}`,
		`{"id":"2.50","v":"2.50"}`, `{"id":3,"v":"three"}`, `{"id":"007","v":"bond"}`, `{"id":"TRUE","v":"yes"}`,
		`{"id":"4.0","v":"x"}`, `{"id":"4.00","v":"y"}`, `{"id":"5.1","v":"5.1"}`, `{"id":"5.10","v":"5.10"}`)
	mapper := mustStart(t, &Lookup{From: table.steps(), By: spi.Pairs{{Left: "k", Right: "id"}}})
	for key, want := range map[string]string{
		`null`: `null`, `""`: `"empty"`, `1`: `"1"`, `"1.0"`: `"1.0"`, `"1.00"`: `null`, `2.5`: `"2.50"`, `"2.5"`: `null`, `"3.00"`: `"three"`,
		`7`: `null`, `true`: `"yes"`, `"true"`: `null`, `5.10`: `"5.10"`, `5.100`: `"5.1"`,
	} {
		if got := transcribe(t, mapper, blockOfObjects(`{"k":`+key+`}`)); got[0] != `0 {"k":`+key+`,"v":`+want+`}` {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if got := transcribe(t, mapper, blockOfObjects(`{"k":4}`)); len(got) != 1 || !strings.Contains(got[0], "several ways") {
		t.Errorf("a key with two rows gives %s", got)
	}
}
