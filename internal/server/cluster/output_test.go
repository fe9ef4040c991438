package cluster

import (
	"bytes"
	"testing"

	"github.com/weir/weir/internal/server/control"
)

func TestOutputKnowsEachSinksLastWholeDelivery(t *testing.T) {
	c := alone(t)
	first := c.Output(t.Context(), "state", "run", false)
	large := bytes.Repeat([]byte("row\n"), c.partBytes()/2)
	must(t, first.WriteDelivery("a", 7, large))
	must(t, first.WriteDelivery("b", 9, []byte("other\n")))
	// The node dies after the first part of the next delivery.
	torn := outputPart{sink: "a", sequence: 8, writer: first.next.writer, number: first.next.number, first: true}
	must(t, c.putData(t.Context(), first.prefix+torn.subject(), []byte("to")))

	second := c.Output(t.Context(), "state", "run", false)
	for sink, want := range map[string]uint64{"a": 7, "b": 9, "c": 0} {
		if got, err := second.Last(sink); got != want || err != nil {
			t.Errorf("the last delivery of %s is %d, with %v; want %d", sink, got, err, want)
		}
	}
	must(t, second.WriteDelivery("a", 8, []byte("torn\n")))
	var got []byte
	must(t, c.FollowOutput(t.Context(), "state", "run", func(output control.Output) error {
		got = append(got, output.Text...)
		return nil
	}, func() bool { return true }))
	if want := string(large) + "other\ntorn\n"; string(got) != want {
		t.Errorf("got %d bytes, want %d", len(got), len(want))
	}
}

func TestReaderOfAnEndlessOutputIsToldOfAGap(t *testing.T) {
	c := alone(t)
	output := c.Output(t.Context(), "state", "run", true)
	must(t, output.WriteDelivery("a", 1, []byte("row\n")))
	var read []control.Output
	must(t, c.FollowOutput(t.Context(), "state", "run", func(next control.Output) error {
		// The job runs far ahead while the reader is at the first write.
		for i := uint64(0); len(read) == 0 && i < keptOutput*3/2; i++ {
			must(t, output.WriteDelivery("a", 2+i, []byte("row\n")))
		}
		read = append(read, next)
		return nil
	}, func() bool { return true }))
	if len(read) <= keptOutput || read[1].Previous != 0 || read[2].Previous != read[1].Position {
		t.Errorf("read %d writes, of which the first are %v", len(read), read[:3])
	}
}
