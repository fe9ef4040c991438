package cluster

import (
	"fmt"
	"strings"
	"testing"
)

func TestOutputIsPutTogetherFromWholeWritesEachOnce(t *testing.T) {
	// A message is its subject and its text. A write is shown as its text and the position of the write before it.
	for name, test := range map[string]struct{ messages, want string }{
		"parts": {"s.false.true.5.A.0=a s.false.false.5.A.1=b s.true.false.5.A.2=c s.true.true.6.A.3=d", "abc/0 d/3"},
		"a death in a write": {
			"s.true.true.5.A.0=a s.false.true.6.A.1=b s.false.true.6.B.0=b s.true.false.6.B.1=c", "a/0 bc/1",
		},
		"a node that had lost the job": {
			"s.false.true.5.A.0=a s.false.true.5.B.0=a s.true.false.5.A.1=b s.true.false.5.B.1=b " +
				"s.true.true.6.B.2=c s.true.true.6.A.2=c", "ab/0 c/3",
		},
		"two sinks":              {"s.true.true.5.A.0=a t.true.true.5.A.1=b _.true.true.0.A.2=c _.true.true.0.A.3=c", "a/0 b/1 c/2 c/3"},
		"a message stored twice": {"_.true.true.0.A.0=a _.true.true.0.A.0=a", "a/0"},
		"a deleted start":        {"s.true.false.5.A.7=a s.true.true.6.A.8=b", "b/0"},
		"a gap":                  {"s.true.true.4.A.0=a s.false.true.5.A.1=b s.true.false.8.A.9=c s.true.true.9.A.10=d", "a/0 d/0"},
		"an earlier version":     {"FIRST=a SECOND=b", "a/0 b/1"},
	} {
		writes := newAssembler()
		var got []string
		for i, message := range strings.Fields(test.messages) {
			subject, text, _ := strings.Cut(message, "=")
			part := parsePart(subject)
			if part.writer != "" && part.subject() != subject {
				t.Errorf("%s is written back as %s", subject, part.subject())
			}
			if output, whole := writes.add(part, uint64(i+1), []byte(text)); whole {
				got = append(got, fmt.Sprintf("%s/%d", output.Text, output.Previous))
			}
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s: got %v, want %s", name, got, test.want)
		}
	}
}
