package query

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

const tableRows = 5000

// table gives its rows in another order at each run if it is shuffled, and breaks off while failures remain.
type table struct {
	runs, failures int
	shuffled       bool
}

func (tb *table) run(_ context.Context, result *Result) error {
	tb.runs++
	if err := result.Columns([]string{"n", "padding"}); err != nil {
		return err
	}
	padding := record.Text(strings.Repeat("x", 500))
	for n := range tableRows {
		if n == tableRows/2 && tb.failures > 0 {
			tb.failures--
			return errors.New("connection reset")
		}
		if tb.shuffled {
			n = (n + 7*tb.runs) % tableRows
		}
		if err := result.Add([]record.Value{record.Int(int64(n)), padding}); err != nil {
			return err
		}
	}
	return nil
}

type job struct {
	table
	env  spi.ReceiverEnv
	seen map[int64]int
}

func newJob(dir string, tb table) *job {
	return &job{tb, spi.ReceiverEnv{Dir: dir, Log: slog.New(slog.DiscardHandler), Positions: map[string][]byte{}}, map[int64]int{}}
}

// step opens a reader, commits one chunk, and closes it.
func (j *job) step() error {
	plan, _ := Source{Query: "SELECT", Run: j.run}.Plan()
	r, err := plan.Open(context.Background(), &j.env)
	if err != nil {
		return err
	}
	defer r.Close()
	var chunk spi.Chunk
	if err := r.Read(context.Background(), &chunk); err != nil {
		return err
	}
	decoder := plan.Reading.NewDecoder(spi.Projection{All: true})
	decoder.Start(chunk.Data, nil)
	for block := decoder.Next(nil); block != nil; block = decoder.Next(nil) {
		for _, v := range block.Columns[0] {
			n, _ := v.AsInt()
			j.seen[n]++
		}
	}
	j.env.Positions[split] = chunk.Positions[0].Value
	r.(spi.Acknowledger).Committed(chunk.Positions)
	return nil
}

func (j *job) finish(t *testing.T) {
	t.Helper()
	for err := error(nil); !errors.Is(err, io.EOF); {
		if err = j.step(); spi.IsFatal(err) {
			t.Fatal(err)
		}
	}
	for n := range int64(tableRows) {
		if j.seen[n] != 1 {
			t.Fatalf("row %d came %d times", n, j.seen[n])
		}
	}
}

func TestRowsOfNoOrderComeOnceAcrossRestartsAndBrokenConnections(t *testing.T) {
	j := newJob(filepath.Join(t.TempDir(), "own"), table{shuffled: true, failures: 2})
	j.finish(t)
	if left, _ := os.ReadDir(j.env.Dir); j.runs != 3 || len(left) > 0 {
		t.Errorf("the query ran %d times and left %v", j.runs, left)
	}
}

func TestLostResultIsFetchedAgainAndVerified(t *testing.T) {
	for name, lose := range map[string]func(string) error{"removed": os.Remove, "cut": func(path string) error { return os.Truncate(path, 1<<20) }} {
		for _, shuffled := range []bool{false, true} {
			t.Run(fmt.Sprint(name, shuffled), func(t *testing.T) {
				j := newJob(t.TempDir(), table{shuffled: shuffled})
				if err := errors.Join(j.step(), lose(filepath.Join(j.env.Dir, fileName))); err != nil {
					t.Fatal(err)
				}
				if !shuffled {
					j.finish(t)
				} else if err := j.step(); !spi.IsFatal(err) || !strings.Contains(err.Error(), "--reset") {
					t.Errorf("another result gave %v", err)
				}
			})
		}
	}
}

func TestRunWithNoFolderLeavesNoFile(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	newJob("", table{failures: 1}).finish(t)
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func TestRepeatedColumnNameIsRefused(t *testing.T) {
	if err := newResult(io.Discard).Columns([]string{"id", "id"}); !spi.IsFatal(err) {
		t.Errorf("got %v", err)
	}
}

func TestServersTextBecomesTypedValues(t *testing.T) {
	for _, c := range []struct {
		kind       Type
		text, want string
	}{
		{Number, "123456789012345678901234567890.50", "123456789012345678901234567890.50"},
		{Number, "NaN", `"NaN"`},
		{Bool, "t", "true"},
		{Clock, "2020-01-31 23:59:59.5", `"2020-01-31T22:59:59.5Z"`},
		{Clock, "9999-12-31 00:00:00", `"9999-12-31 00:00:00"`},
		{Instant, "2020-01-31 08:00:00+08", `"2020-01-31T00:00:00Z"`},
		{Instant, "2020-01-31 05:30:00.25+05:30", `"2020-01-31T00:00:00.25Z"`},
		{JSON, `{"a": [1.0]}`, `{"a":[1.0]}`},
		{Text, "\xff\x00", `"\\xff00"`},
	} {
		if got := c.kind.Parse(c.text, time.FixedZone("", 3600)).String(); got != c.want {
			t.Errorf("%q gave %s, want %s", c.text, got, c.want)
		}
	}
}

func TestTheServersTypesArePassedOn(t *testing.T) {
	plan, _ := Source{Query: "SELECT", Run: func(_ context.Context, result *Result) error {
		result.Declare("id", "INT8")
		result.Declare("price", "NUMERIC")
		result.Declare("shape", "POLYGON")
		return result.Columns([]string{"id", "price", "shape"})
	}}.Plan()
	r, err := plan.Open(t.Context(), &newJob(t.TempDir(), table{}).env)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	_ = r.Read(t.Context(), new(spi.Chunk)) // the result has no rows
	types := plan.Reading.Types
	if got := [3]string{types.Of("id"), types.Of("price"), types.Of("shape")}; got != [3]string{"bigint", "decimal", ""} {
		t.Fatal(got)
	}
}
