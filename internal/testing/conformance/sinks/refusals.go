package sinks

import (
	"fmt"

	"github.com/weir/weir/plugin/spi"
)

// fit and unfit make a record for an id that the destination takes, and one that it refuses.
func fit(id, n int) string         { return fmt.Sprintf(`{"id":%d,"n":%d,"word":"w"}`, id, n) }
func (r *rig) unfit(id int) string { return fmt.Sprintf(`{"id":%d,`, id) + r.target.Unfit[1:] }

// withdrawsRefusedResults has a result refused in a run that is killed at its first stage, then in one that is killed
// at its second, and so on.
func withdrawsRefusedResults(r *rig) {
	const mostStages = 6
	r.drain(fit(1, 1), fit(2, 1))
	for stages := 1; stages <= mostStages; stages++ {
		r.in.add(r.unfit(1), fit(2, stages))
		left := stages
		killed := r.start(spi.Drain, how{at: func(stage) error {
			left--
			if left == 0 {
				return errKilled
			}
			return nil
		}}).end()
		r.drain()
		other := fmt.Sprintf("2 %d w", stages)
		r.holds(other)
		r.hasLetters(stages)
		r.drain(fit(1, 1))
		r.holds("1 1 w", other)
		if !killed {
			break
		}
	}
	// A batch job replaces the rows of an earlier run, so it takes them away too.
	r.in.add(r.unfit(1), fit(2, 0))
	r.start(spi.Once, how{}).end()
	r.holds("2 0 w")
}

func keepsRowOfRefusedRecord(r *rig) {
	r.drain(fit(1, 1), fit(2, 1))
	r.drain(r.unfit(1), fit(2, 2), r.unfit(2))
	r.holds("1 1 w", "2 2 w")
	r.hasLetters(2)
}
