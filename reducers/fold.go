package reducers

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/engine/expr"
	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func init() {
	operator.RegisterReducer[Fold]("fold", "Keeps a running state for each key, which an expression updates with each record.")
}

// Fold is the `fold` step.
type Fold struct {
	By     []string       `weir:"by" doc:"The fields that make the key."`
	Start  spi.Expression `weir:"start" doc:"The state of a key before its first record; by default null."`
	Update spi.Expression `weir:"update,required" doc:"The next state, from state and the record's fields; null removes the key."`
	As     string         `weir:"as" default:"state" doc:"The name of the result."`
	TTL    time.Duration  `weir:"ttl" doc:"Removes a key that has had no record for this long."`
}

const foldStateField = "state"

type foldPlan struct {
	Fold
	start, update *expr.Program
	window        windowing
	// inputs has the paths that the update reads in the record, unless it reads all of it.
	inputs      []string
	wholeRecord bool
	// term is set if the update only adds it to a number or takes it away. Routers can then tell which records may
	// fail, and need not send a letter with each of the others.
	term *expr.Program
}

func isFoldState(path string) bool {
	return path == foldStateField || strings.HasPrefix(path, foldStateField+".")
}

// PlanReducer implements [operator.Reducer].
func (s *Fold) PlanReducer(p *spi.Planner) (operator.ReducerPlan, error) {
	if p.Input.Identified {
		return operator.ReducerPlan{}, errors.New("it cannot follow a reducer, whose rows are replaced and come in no order; " +
			"put it before that step, or use aggregate")
	}
	f := &foldPlan{Fold: *s}
	var err error
	f.window, err = Window{Over: All, TTL: s.TTL}.plan(p, p.Input)
	if err = errors.Join(err, f.compile(p.Zone)); err != nil {
		return operator.ReducerPlan{}, err
	}
	reads := f.update.Reads()
	reads.Required, reads.Optional = slices.DeleteFunc(reads.Required, isFoldState), slices.DeleteFunc(reads.Optional, isFoldState)
	f.inputs, f.wholeRecord = slices.Concat(reads.Required, reads.Optional), !reads.Only
	reads = reads.With(spi.Reads{Only: true, Required: s.By})
	computes := fmt.Sprintf("by %q start %s update %s", s.By, f.start.Canonical(), f.update.Canonical())
	f.splitOffTerm(p.Zone)
	output := f.window.output(s.By)
	output.Fields, output.Removes = append(slices.Clone(s.By), s.As), !p.Once
	return operator.ReducerPlan{
		Reads: [2]spi.Reads{reads}, Output: output, Clock: spi.NoTime, Ordered: true, Computes: computes, Finds: operator.UnderKey,
		Keys:      [2][]string{s.By},
		NewRouter: func(*operator.ReducerEnv, int) operator.Router { return newFoldRouter(f, p.Zone) },
		NewOperator: func(_ *operator.ReducerEnv, state operator.State, out operator.Emitter) operator.Operator {
			return openFold(f, state, out, output.Fields)
		},
	}, nil
}

func (f *foldPlan) compile(zone *time.Location) error {
	var problems []error
	var err error
	if f.Start == "" {
		f.Start = "null"
	}
	if f.start, err = expr.Compile(string(f.Start), zone); err != nil {
		problems = append(problems, spi.BadOption("start", "%w", err))
	} else if reads := f.start.Reads(); !reads.Only || len(reads.Required)+len(reads.Optional) > 0 {
		problems = append(problems, spi.BadOption("start",
			`it cannot read fields; write text as '"text"', or leave it out and use state ?? FIELD in update`))
	}
	if f.update, err = expr.Compile(string(f.Update), zone); err != nil {
		problems = append(problems, spi.BadOption("update", "%w", err))
	}
	if slices.Contains(f.By, f.As) {
		problems = append(problems, spi.BadOption("as", "%q is also a `by` field; give the result another name", f.As))
	}
	return errors.Join(problems...)
}

// splitOffTerm leaves x to the routers in an update of `state + x` or `state - x` that starts from a number.
func (f *foldPlan) splitOffTerm(zone *time.Location) {
	start, _ := f.start.Constant()
	if start.Kind() != record.KindNumber || !isOrdinary(start) {
		return
	}
	for _, opening := range []string{foldStateField + " + ", foldStateField + " - "} {
		rest := strings.TrimSuffix(strings.TrimPrefix(f.update.Canonical(), "("+opening), ")")
		whole, wholeErr := expr.Compile(opening+"("+rest+")", zone)
		term, termErr := expr.Compile(rest, zone)
		if wholeErr != nil || termErr != nil || whole.Canonical() != f.update.Canonical() {
			continue
		}
		if reads := term.Reads(); reads.Only && !slices.ContainsFunc(slices.Concat(reads.Required, reads.Optional), isFoldState) {
			// The term goes by its own spelling, so that an error names it.
			f.term, f.inputs = term, []string{term.Canonical()}
			f.update, _ = expr.Compile(opening+expr.Field(term.Canonical()).Canonical(), zone)
			return
		}
	}
}

// isOrdinary reports whether a number is far too small for any sum of its like to overflow.
func isOrdinary(number record.Value) bool {
	return number.IsShort() || math.Abs(number.Float64()) < 1e40
}

// foldRouter sends the kinds of each record's key, a letter behind its length, and what the update needs.
type foldRouter struct {
	*foldPlan
	keys             *operator.KeyReader
	terms            *expr.Evaluator
	columns, scratch [][]record.Value
	failed           []bool
	shape, payload   []byte
}

func newFoldRouter(f *foldPlan, zone *time.Location) *foldRouter {
	r := &foldRouter{foldPlan: f, keys: operator.NewKeyReader(f.By, zone), scratch: make([][]record.Value, len(f.inputs))}
	if f.term != nil {
		r.terms = f.term.NewEvaluator()
	}
	return r
}

func (r *foldRouter) Route(in *record.Block, out operator.Shuffle) {
	r.failed = append(r.failed[:0], make([]bool, in.Len)...)
	if r.terms != nil {
		r.routeTerms(in, out)
		return
	}
	r.shape, r.columns = appendShape(r.shape[:0], in.Fields), r.columns[:0]
	for i, path := range r.inputs {
		r.columns = append(r.columns, in.Column(path, &r.scratch[i]))
	}
	for row, key := range r.keys.Read(in) {
		r.payload = sealSized(out.AppendLetter(r.opening(row), row), len(r.By))
		if r.wholeRecord {
			r.payload = appendWholeRow(r.payload, r.shape, in, row)
		} else {
			r.payload = appendRowValues(r.payload, r.columns, row)
		}
		out.Send(operator.NewKey(key), r.payload)
	}
}

func (r *foldRouter) routeTerms(in *record.Block, out operator.Shuffle) {
	reject := func(row int, err error) {
		r.failed[row] = true
		out.Reject(row, fmt.Errorf("update: %w", err))
	}
	terms := r.terms.Column(in, reject)
	for row, key := range r.keys.Read(in) {
		if r.failed[row] {
			continue
		}
		term := terms[row]
		r.payload = r.opening(row)
		if number, ok := term.Number(); ok && isOrdinary(number) {
			term = number
		} else if !term.IsNull() {
			r.payload = sealSized(out.AppendLetter(r.payload, row), len(r.By))
		}
		r.payload = record.AppendValue(r.payload, term)
		out.Send(operator.NewKey(key), r.payload)
	}
}

// opening starts a row's payload, up to an empty letter.
func (r *foldRouter) opening(row int) []byte {
	r.payload = r.payload[:0]
	for _, column := range r.keys.Columns {
		r.payload = append(r.payload, byte(operator.KeyKind(column[row])))
	}
	return append(r.payload, 0)
}

func (*foldRouter) Flush(operator.Shuffle) {}
