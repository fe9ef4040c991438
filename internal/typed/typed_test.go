package typed

import (
	"fmt"
	"math"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/record"
)

type inner struct{ UserID uint64 }

type everything struct {
	Name string `json:"n"`
	inner
	HTTPStatus int16
	IDs        []int
	Ratio      float32
	OK         bool
	At         time.Time
	Peer       netip.Addr
	Maybe, Not *inner
	Tags       map[string][]string
	Skipped    int `json:"-"`
}

func decode[T any](t *testing.T, text string) (value T, err error) {
	t.Helper()
	codec, err := For[T]()
	v, parseErr := record.ParseJSON(text)
	if err != nil || parseErr != nil {
		t.Fatal(err, parseErr)
	}
	return value, codec.Decode(&Scratch{Zone: time.UTC}, v, &value)
}

func TestValuesComeBackAsTheyWent(t *testing.T) {
	const text = `{"n":"é","user_id":18446744073709551615,"http_status":-404,"ids":[1,2],"ratio":0.5,"ok":true,` +
		`"at":"2025-03-01T09:00:00Z","peer":"10.0.0.1","maybe":{"user_id":7},"not":null,"tags":{"a":["x"],"b":[]}}`
	want := everything{"é", inner{math.MaxUint64}, -404, []int{1, 2}, 0.5, true, time.Date(2025, 3, 1, 9, 0, 0, 0, time.UTC),
		netip.MustParseAddr("10.0.0.1"), &inner{7}, nil, map[string][]string{"a": {"x"}, "b": {}}, 0}
	codec, _ := For[everything]()
	if v, err := codec.Encode(&want); err != nil || string(v.AppendJSON(nil, time.UTC)) != text {
		t.Errorf("got %s, %v", v, err)
	}
	if got, err := decode[everything](t, text); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestValuesThatDoNotFitAreRefused(t *testing.T) {
	for _, field := range []string{
		`"user_id":-1`, `"http_status":40000`, `"http_status":1.5`, `"http_status":"x"`, `"http_status":9223372036854775808`, `"ids":1`,
		`"ratio":1e40`, `"ratio":true`, `"ok":1`, `"at":"soon"`, `"peer":"me"`, `"maybe":[]`, `"tags":{"a":1}`,
	} {
		name := strings.Split(field, `"`)[1]
		if _, err := decode[everything](t, "{"+field+"}"); err == nil || !strings.HasPrefix(err.Error(), name+": ") {
			t.Errorf("%s gave %v", field, err)
		}
	}
	if got, err := decode[[]int](t, `["7", 7.0, 7e2, null]`); err != nil || !slices.Equal(got, []int{7, 7, 700, 0}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestTypesThatNoRecordHoldsAreRefused(t *testing.T) {
	type tree struct{ Children []tree }
	problem := func(_ any, err error) string { return fmt.Sprint(err) }
	for want, got := range map[string]string{
		"holds itself":      problem(For[tree]()),
		"cannot hold":       problem(For[map[int]int]()),
		"no exported field": problem(For[struct{ x int }]()),
		"two fields":        problem(For[struct{ UserID, UserId int }]()),
		"has no fields":     problem(ForRecords[record.Value](false)),
	} {
		if !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTextOutlivesItsBlockAndRowsAllocateNothing(t *testing.T) {
	type row struct{ Text string }
	codec, _ := For[row]()
	reader, memory := codec.NewReader(time.UTC), []byte("rain")
	writer, write := codec.NewWriter(&reader.Scratch)
	reader.Start(&record.Block{Len: 1, Fields: []string{"text"}, Columns: [][]record.Value{{record.Text(record.View(memory))}}})
	var got row
	allocations := testing.AllocsPerRun(100, func() {
		_ = reader.Read(0, &got)
		write(got)
	})
	if clear(memory); got.Text != "rain" || allocations > 0 || writer.Len() != 101 {
		t.Errorf("got %q and %d rows, with %v allocations each", got.Text, writer.Len(), allocations)
	}
}
