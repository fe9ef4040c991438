package plugin_test

import (
	"errors"
	"fmt"
	"math/rand"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/plugin"
	"github.com/weir/weir/plugin/plugintest"
)

// obedient does what each record says.
type obedient struct{}

func (*obedient) Receive(a *plugin.Actor[int], r plugin.Record) error {
	switch name := r.Text("name"); r.Text("do") {
	case "put":
		a.State++
		a.EmitAs(name, plugin.Field("name", name), plugin.Field("n", a.State))
	case "remove":
		a.Remove(name)
	case "delete":
		a.Delete()
	case "panic":
		a.State += 1000
		a.EmitAs("lost")
		panic("told to")
	case "time":
		a.SetTimer(a.Now().Add(time.Second))
	default:
		return errors.New("unknown order")
	}
	return nil
}

func (*obedient) Timer(*plugin.Actor[int]) error { panic("bad timer") }

type firsts struct{ plugin.Events }

func (*firsts) Receive(a *plugin.Actor[struct{}], r plugin.Record) error {
	if _, err := r.Float("n"); err != nil || !a.IsNew() {
		return err
	}
	a.Emit(plugin.Field("key", a.Key()), plugin.Field("at", a.Now()))
	return nil
}

func init() {
	plugin.RegisterActor[obedient, int]("obedient", "")
	plugin.RegisterActor[Visits, int]("forgetful", "Forgets a key that goes quiet.")
	plugin.RegisterActor[firsts, struct{}]("firsts", "")
}

func TestAnActorsTableFollowsItsCallsAcrossBatchesPanicsAndRestarts(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	rig := plugintest.New(t, "obedient: key")
	states, rows, dead := map[int]int{}, map[int]map[string]int{}, 0
	orders := slices.Concat(slices.Repeat([]string{"put", "put", "remove"}, 40), []string{"delete", "panic", "other"})
	for range 60 {
		var batch []string
		for range random.Intn(400) {
			key, do, name := random.Intn(5), orders[random.Intn(len(orders))], strings.Repeat("x", random.Intn(30))
			batch = append(batch, fmt.Sprintf(`{"key":%d,"do":%q,"name":%q}`, key, do, name))
			switch do {
			case "put":
				if states[key]++; rows[key] == nil {
					rows[key] = map[string]int{}
				}
				rows[key][name] = states[key]
			case "remove":
				delete(rows[key], name)
			case "delete":
				states[key], rows[key] = 0, nil
			default:
				dead++
			}
		}
		if rig.Send(batch...); random.Intn(3) == 0 {
			rig.Restart()
		}
		var want []string
		for key, named := range rows {
			for name, n := range named {
				want = append(want, fmt.Sprintf(`{"key":%d,"name":%q,"n":%d}`, key, name, n))
			}
		}
		if slices.Sort(want); !slices.Equal(rig.Rows(), want) {
			t.Fatalf("got %v\nwant %v", rig.Rows(), want)
		}
	}
	letters := rig.Dead()
	for _, letter := range letters {
		if strings.Contains(letter.Record, "panic") != strings.Contains(letter.Reason, "actor_test.go") {
			t.Errorf("wrong letter: %v", letter)
		}
	}
	if len(letters) != dead {
		t.Errorf("got %d dead letters, want %d", len(letters), dead)
	}
}

func TestATimerThatPanicsIsADeadLetterOfItsKey(t *testing.T) {
	rig := plugintest.New(t, "obedient: key")
	rig.Send(`{"key":1,"do":"time"}`)
	rig.Advance(time.Second)
	rig.Advance(time.Second)
	if dead := rig.Dead(); len(dead) != 1 || dead[0].Record != `{"key":1}` || !strings.Contains(dead[0].Reason, "timer: ") {
		t.Error(dead)
	}
}

func TestEventsArePlainRecordsAndABadRecordMakesNoKey(t *testing.T) {
	rig := plugintest.New(t, "firsts: [a, b]")
	rig.Send(`{"a":1,"b":"x"}`)
	rig.Send(`{"a":1,"b":"x","n":1}`, `{"a":1,"b":"x","n":2}`)
	want := []string{`{"a":1,"b":"x","key":[1,"x"],"at":"2025-01-01T00:00:00Z"}`}
	if got := rig.Records(); !slices.Equal(got, want) || len(rig.Rows()) > 0 || len(rig.Dead()) != 1 {
		t.Error(got)
	}
}

type keeping[S any] struct{}

func (*keeping[S]) Receive(*plugin.Actor[S], plugin.Record) error { return nil }

func wantRefused[S any](t *testing.T, reason string) {
	defer func() {
		if cause := fmt.Sprint(recover()); !strings.Contains(cause, reason) {
			t.Errorf("%T: %s", *new(S), cause)
		}
	}()
	plugin.RegisterActor[keeping[S], S]("keeping", "")
}

func TestStateThatWouldBeLostIsRefused(t *testing.T) {
	type count int
	type stamped struct {
		time.Time
		Count int
	}
	wantRefused[struct{ Seen []struct{ count } }](t, "the field count")
	wantRefused[struct{ _, total int }](t, "the field total")
	wantRefused[map[string]any](t, "come back as another type")
	wantRefused[*stamped](t, "give that field a name")
}

func TestEveryTimerFiresWhenMoreAreDueThanOneCallTakes(t *testing.T) {
	const keys = 70_000
	rig := plugintest.New(t, "forgetful: key")
	records := make([]string, keys)
	for i := range records {
		records[i] = fmt.Sprintf(`{"key":%d}`, i)
	}
	rig.Send(records...)
	before := len(rig.Rows())
	rig.Advance(2 * time.Hour)
	if after := len(rig.Rows()); before != keys || after != 0 {
		t.Errorf("got %d rows before the timers, and %d after", before, after)
	}
}
