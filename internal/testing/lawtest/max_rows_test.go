package lawtest

import (
	"slices"
	"testing"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/plugin/spi"
)

// newCrowdedJoin makes a join with a limit that a few frequent keys of one side pass.
func newCrowdedJoin(d dice) *randomJob {
	j := &randomJob{dice: d, zone: d.zone(), calendar: pick(d, calendars...), input: map[string][]string{}}
	limit := pick(d, 1, 3, 20, 64, 70, 130)
	side := func(records int) chain {
		return chain{
			feedStep(j.newFeed(records), "json"), timeStep("ms", timing{idle: ages, keep: ages}),
			setStep("crowd", binary(field("size"), "%", constant("2"))), selectStep([]string{"id", "crowd", "key"}),
		}
	}
	sides := []chain{side(40 + 4*limit), side(pick(d, 3, 6))}
	if d.oneIn(2) {
		slices.Reverse(sides)
	}
	key := pick(d, "crowd", "crowd", "crowd", "key")
	fields := []string{"id", "crowd", "key"}
	spec := join{
		with: sides[1], left: fields, right: fields, leftKey: key, rightKey: key, maxRows: limit,
		kind: pick(d, "inner", "left", "right", "full"),
	}
	switch d.IntN(4) {
	case 0:
		spec.window = pick(d, j.calendar.windows...)
	case 1:
		spec.within = pick(d, j.calendar.length/4, j.calendar.length)
	default:
		spec.window.all = true
	}
	j.steps = slices.Concat(sides[0], chain{joinStep(spec), tableStep("out")})
	return j
}

func TestSteppedJoinsRefuseTheSameRowsPastTheirLimitAsBatchJobs(t *testing.T) {
	forSeeds(t, 30, func(t *testing.T, d dice) {
		j := newCrowdedJoin(d)
		once := newRig(t, j.text())
		once.step(noon)
		for name, lines := range j.input {
			once.feed(name).add(lines...)
		}
		whole := once.start(once.withRandomSettings(d, actors.Config{Mode: spi.Once}))
		once.must(whole.end())

		l := &life{dice: d, rig: newRig(t, j.text()), job: j}
		l.step(noon)
		for range 2 + d.IntN(6) {
			l.send(4)
			if !d.oneIn(4) {
				l.running.endBatch(steppedBatch)
			}
			if d.oneIn(2) {
				l.kill()
			}
		}
		l.send(1)
		l.kill()
		l.must(l.start(spi.Drain))
		l.must(l.running.end())

		var want []row
		for _, line := range once.table("out").rows() {
			fields, _ := parseObject(line)
			want = append(want, row{fields: fields})
		}
		if problem := difference(l.table("out").rows(), want); problem != "" {
			t.Errorf("the table is not that of the batch job: %s", problem)
		}
		l.running.hasLetters(len(whole.letters()))
	})
}
