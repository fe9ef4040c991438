package reducers

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
)

// Format 1 did not save a reducer's options, only its Computes and Parts. This file parses those back into option
// structs. They are enough to name the step's rows again, which an edit needs in order to retract them.

var (
	quotedText    = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	spelledWindow = `(?:over all|per batch|over (\S+) every (\S+) in (\S+)(?: of event time)?|` +
		`within (\S+), in event time: \w+)$`
	spelledGrouping = regexp.MustCompile(`^by \[(.*)()\] ` + spelledWindow)
	spelledJoin     = regexp.MustCompile(`^outer \[false false\] by \[\[(.*)\] \[(.*)\]\] ` + spelledWindow)
)

// formerStep reads the window from a match of spelledGrouping or spelledJoin, which number their groups alike.
func formerStep(computes string, found []string) (window Window, former keyed.FormerStep) {
	over, _ := time.ParseDuration(found[3])
	every, _ := time.ParseDuration(found[4])
	window = Window{Over: Over(over), Every: every}
	if strings.HasSuffix(computes, "over all") {
		window.Over = All
	}
	if strings.HasSuffix(computes, "of event time") || strings.HasSuffix(computes, "in event time: true") {
		former.Clock = spi.EventTime
	}
	former.Zone = found[5]
	return window, former
}

func unquoteAll(list string) (texts []string) {
	for _, quoted := range quotedText.FindAllString(list, -1) {
		text, _ := strconv.Unquote(quoted) // %q wrote it
		texts = append(texts, text)
	}
	return texts
}

// Former implements [keyed.Recoverable] for the aggregations. A result is named after its function.
func (Window) Former(computes string, parts []string) (former keyed.FormerStep, ok bool) {
	found := spelledGrouping.FindStringSubmatch(computes)
	if found == nil {
		return former, false
	}
	step := &Aggregate{By: unquoteAll(found[1])}
	step.Window, former = formerStep(computes, found)
	for _, call := range parts {
		name, _, _ := strings.Cut(call, "(")
		if len(parts) > 1 {
			name = call
		}
		step.Into = append(step.Into, spi.Assignment{Name: name, Value: spi.Expression(call)})
	}
	former.Name, former.Options = "aggregate", step
	return former, true
}

// Former implements [keyed.Recoverable] for an inner join.
func (*Join) Former(computes string, _ []string) (former keyed.FormerStep, ok bool) {
	found := spelledJoin.FindStringSubmatch(computes)
	if found == nil {
		return former, false
	}
	window, former := formerStep(computes, found)
	step := &Join{Over: window.Over, Every: window.Every, MaxRows: 1}
	if within, err := time.ParseDuration(found[6]); err == nil {
		step.Within = &within
	}
	right := unquoteAll(found[2])
	for i, left := range unquoteAll(found[1]) {
		step.By = append(step.By, spi.Pair{Left: left, Right: right[i]})
	}
	former.Name, former.Options = "join", step
	return former, true
}
