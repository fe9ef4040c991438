package reducers

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

func init() {
	operator.RegisterReducer[Top]("top", "Keeps the first rows of each window and group, and ranks them.")
}

// Top is the `top` step.
type Top struct {
	N     int      `weir:"n" default:"10" doc:"How many rows each window and group keeps."`
	Order []string `weir:"order,required" doc:"The fields to sort by, each with an optional desc, such as [count desc, word]."`
	By    []string `weir:"by" doc:"The fields that make a group."`
	Ties  bool     `weir:"ties" doc:"Gives rows that sort alike the same rank, and keeps all that tie for the last place."`
	Window
}

const topRankField = "rank"

type topPlan struct {
	zone       *time.Location
	n          int
	ties       bool
	sortBy     []string
	descending []bool
	window     windowing
	// ownWindow says that rows get this step's window in their identity and their fields.
	ownWindow bool
	output    spi.Stream
}

// PlanReducer implements [operator.Reducer].
func (s *Top) PlanReducer(p *spi.Planner) (operator.ReducerPlan, error) {
	t := &topPlan{zone: p.Zone, n: s.N, ties: s.Ties}
	var err error
	t.window, err = s.plan(p, p.Input)
	problems := []error{err, t.parseOrder(s.Order)}
	if s.N < 1 {
		problems = append(problems, spi.BadOption("n", "it must be 1 or more"))
	}
	if s.Gap > 0 {
		problems = append(problems, spi.BadOption("gap", "top makes no sessions; put `gap` on a reducer before it, whose sessions it follows"))
	}
	if err := errors.Join(problems...); err != nil {
		return operator.ReducerPlan{}, err
	}
	t.ownWindow = t.window.kind == windowTumbling || t.window.kind == windowSliding
	t.output = t.window.output(p.Input.By)
	t.output.Removes, t.output.Integers = !p.Once, append(slices.Clone(p.Input.Integers), topRankField)
	t.output.Numbers, t.output.Floats = p.Input.Numbers, p.Input.Floats
	t.output.ScaleOf = p.Input.ScaleOf
	t.output.Named = p.Input.Named && (!p.Input.Windowed || t.window.kind == windowInherited)
	t.output.Namesake = p.Input.Namesake // a ranked row's ID starts as its input's does
	if p.Input.Fields != nil {
		t.output.Fields, _ = t.layout(p.Input.Fields)
	}
	return operator.ReducerPlan{
		Reads: [2]spi.Reads{{Required: slices.Concat(s.By, t.sortBy)}}, Output: t.output, Clock: t.window.clock(), Keys: [2][]string{s.By},
		Computes: fmt.Sprintf("first %d in order %q descending %t ties %t by %q %s", s.N, t.sortBy, t.descending, s.Ties, s.By, t.window.computes),
		NewRouter: func(*operator.ReducerEnv, int) operator.Router {
			return t.newRouter(operator.NewKeyReader(s.By, p.Zone))
		},
		NewOperator: t.open, Replaces: true, SpanOf: t.window.spanOf(), Repeats: t.window.emit == emitAll,
	}, nil
}

func (t *topPlan) parseOrder(order []string) error {
	for _, term := range order {
		name, direction := strings.TrimSpace(term), ""
		if at := strings.LastIndexByte(name, ' '); at >= 0 {
			if word := strings.ToLower(name[at+1:]); word == "asc" || word == "desc" {
				name, direction = strings.TrimSpace(name[:at]), word
			}
		}
		t.sortBy, t.descending = append(t.sortBy, name), append(t.descending, direction == "desc")
	}
	if len(order) == 0 || slices.Contains(t.sortBy, "") {
		return spi.BadOption("order", "it must name the fields to sort by, such as [count desc, word]")
	}
	return nil
}

// layout returns the fields of a ranked row, and the place of each among the input's followed by the rank and the window.
func (t *topPlan) layout(input []string) (fields []string, sources []int) {
	names := append(slices.Clip(input), topRankField, windows.StartField, windows.EndField)
	var last []int
	for i, name := range input {
		if windows.IsField(name) {
			last = append(last, i)
		} else if name != topRankField {
			sources = append(sources, i)
		}
	}
	if t.ownWindow {
		last = []int{len(input) + 1, len(input) + 2}
	}
	sources = append(append(sources, len(input)), last...)
	for _, source := range sources {
		fields = append(fields, names[source])
	}
	return fields, sources
}

// A topEntry is a row's ID and the values that it is sorted by, each behind a length, and then the whole row. A plain
// record has an empty ID.
type topEntry []byte

func (e topEntry) parts() (id, sortValues, row []byte) {
	id, rest := cutSized(e)
	sortValues, row = cutSized(rest)
	return id, sortValues, row
}

// order puts nulls last in either direction.
func (t *topPlan) order(x, y record.Value, descending bool) int {
	if descending || x.IsNull() || y.IsNull() {
		return record.Compare(y, x, t.zone)
	}
	return record.Compare(x, y, t.zone)
}

// compareValues goes by `order` alone.
func (t *topPlan) compareValues(a, b topEntry) int {
	_, aValues, _ := a.parts()
	_, bValues, _ := b.parts()
	left, right := record.NewReader(aValues), record.NewReader(bValues)
	for _, descending := range t.descending {
		if order := t.order(left.Value(), right.Value(), descending); order != 0 {
			return order
		}
	}
	return 0
}

// compare gives 0 only for the same row, or for plain records that are alike. Where the identity is no key, content
// comes before it, since such IDs may depend on the order of arrival.
func (t *topPlan) compare(a, b topEntry) int {
	if order := t.compareValues(a, b); order != 0 {
		return order
	}
	aID, _, aRow := a.parts()
	bID, _, bRow := b.parts()
	if order := topCompareKeys(aID, bID, len(t.output.By)); order != 0 {
		return order
	}
	return cmp.Or(t.compareContent(aRow, bRow), bytes.Compare(aID, bID))
}

// topCompareKeys compares, as text, the fields of the keys with which two IDs start.
func topCompareKeys(a, b []byte, fields int) int {
	for ; fields > 0; fields-- {
		var x, y []byte
		x, a = topCutKeyField(a, fields == 1)
		y, b = topCutKeyField(b, fields == 1)
		if order := bytes.Compare(x, y); order != 0 {
			return order
		}
	}
	return 0
}

// topCutKeyField takes all of an ID that is not laid out as a key, such as a join's, for one field.
func topCutKeyField(id []byte, last bool) (field, rest []byte) {
	r := record.NewReader(id)
	if field = r.Bytes(); last || r.Err() != nil {
		return id, nil
	}
	return field, r.Rest()
}

func (t *topPlan) compareContent(a, b []byte) int {
	_, aValues := cutSized(a)
	_, bValues := cutSized(b)
	left, right := record.NewReader(aValues), record.NewReader(bValues)
	for left.Len() > 0 && right.Len() > 0 {
		if order := record.Compare(left.Value(), right.Value(), t.zone); order != 0 {
			return order
		}
	}
	return cmp.Or(cmp.Compare(left.Len(), right.Len()), bytes.Compare(a, b))
}
