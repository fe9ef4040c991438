package job

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/timetext"
	"github.com/weir/weir/plugin/spi"
)

// NewPlan checks a job and plans it, as a batch job if once is set. Its error is [Problems]. A step with no Options is
// one whose problem has been reported already; the plan is then useless, but the other steps are still checked.
func NewPlan(spec *Spec, registry *spi.Registry, once bool) (*Plan, error) {
	b := &builder{plan: &Plan{Spec: spec, Once: once, registry: registry}, registry: registry, handles: map[string]int{}}
	if len(spec.Steps) > 0 {
		b.finish(b.chain(spec.Steps, ""), spec.Steps)
	}
	if len(b.problems) > 0 {
		return nil, b.problems
	}
	b.plan.project()
	b.plan.settleMemory()
	return b.plan, nil
}

// PlanLoaded plans what a loader returned, and reports its problems and the plan's together.
func PlanLoaded(spec *Spec, loadErr error, registry *spi.Registry, once bool) (*Plan, error) {
	if spec == nil {
		return nil, loadErr
	}
	plan, planErr := NewPlan(spec, registry, once)
	var inFile, inPlan Problems
	errors.As(loadErr, &inFile)
	errors.As(planErr, &inPlan)
	if problems := slices.Concat(inFile, inPlan); len(problems) > 0 {
		return nil, problems
	}
	return plan, nil
}

type builder struct {
	plan     *Plan
	registry *spi.Registry
	problems Problems
	handles  map[string]int
}

func (b *builder) report(step spi.Step, err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, one := range joined.Unwrap() {
			b.report(step, one)
		}
		return
	}
	line := step.Line
	if option := (*spi.OptionError)(nil); errors.As(err, &option) {
		line = cmp.Or(step.OptionLines[option.Option], line)
	}
	b.problems = append(b.problems, Problem{b.plan.File, line, step.Name + ": " + err.Error()})
}

func (b *builder) planner(input spi.Stream) *spi.Planner {
	return &spi.Planner{
		Job: b.plan.Name, Zone: b.plan.Zone, Batch: b.plan.Batch, Once: b.plan.Once, Input: input,
		Registry: b.registry, Answers: b.plan.Answers,
	}
}

func (b *builder) newStep(step spi.Step, kind spi.Kind, branch, computes string) *Step {
	// A job's folder may be moved, or reached by another path, with its input and output inside.
	if inside, err := filepath.Rel(b.plan.Dir, computes); err == nil && filepath.IsAbs(computes) && filepath.IsLocal(inside) {
		computes = filepath.ToSlash(inside)
	}
	handle := cmp.Or(step.ID, path.Join(branch, step.Name))
	if b.handles[handle]++; b.handles[handle] > 1 {
		if step.ID != "" {
			b.report(step, spi.BadOption("id", "another step is called %q", step.ID))
		}
		handle = fmt.Sprintf("%s#%d", handle, b.handles[handle])
	}
	s := &Step{Index: len(b.plan.Steps), Name: step.Name, Kind: kind, Handle: handle, Line: step.Line, Node: step.Node, id: step.ID, branch: branch, computes: computes}
	for _, option := range spi.OptionsOf(step.Options) {
		if table, nested := option.Field.Interface().(spi.Steps); nested && kind == spi.KindTransform && len(table) > 0 {
			s.Node, s.ReadsTable = table[0].Node, true
			s.HasTable = true
		}
	}
	b.plan.Steps = append(b.plan.Steps, s)
	return s
}

// chain plans steps that start with a receiver.
func (b *builder) chain(steps spi.Steps, branch string) flow {
	if len(steps) == 0 {
		return flow{broken: true}
	}
	return b.follow(b.receiver(steps[0], branch), steps[1:], branch)
}

func (b *builder) follow(f flow, steps spi.Steps, branch string) flow {
	for i, step := range steps {
		f.finished = false
		switch options := step.Options.(type) {
		case *Time:
			f = b.clock(f, step, options, branch)
		case *Union:
			f = b.union(f, b.open(step, options.Steps, path.Join(branch, "union")))
		case *Fork:
			if i < len(steps)-1 {
				b.report(step, errors.New("it must be the last step; move the steps after it into a branch"))
			}
			f = b.fork(f, step, options, branch)
		case spi.Transform:
			f = b.transform(f, step, options, branch)
		case keyed.Reducer:
			f = b.reducer(f, step, options, branch)
		case spi.Sink:
			f = b.sink(f, step, options, branch)
		default:
			entry, known := b.registry.Step(step.Name, false)
			f = flow{broken: true, finished: !known || entry.Kind == spi.KindSink || step.Name == "fork"}
		}
	}
	return f
}

// open plans steps whose output goes on to another step.
func (b *builder) open(outer spi.Step, steps spi.Steps, branch string) flow {
	f := b.chain(steps, branch)
	if len(f.ends) == 0 && !f.broken {
		b.report(outer, errors.New("its steps cannot end in a fork, which leaves no stream to take"))
		f.broken = true
	}
	return f
}

func (b *builder) finish(f flow, steps spi.Steps) {
	if len(steps) > 0 && !f.finished {
		b.report(steps[len(steps)-1], errors.New("its records go nowhere: the last step must be a sink, such as `print` or `files`"))
	}
}

func (b *builder) receiver(step spi.Step, branch string) flow {
	options, ok := step.Options.(spi.Receiver)
	if !ok {
		return flow{broken: true}
	}
	plan, err := options.PlanReceiver(b.planner(spi.Stream{}))
	if err != nil {
		b.report(step, err)
		return flow{broken: true}
	}
	r := &Receiver{ReceiverPlan: plan}
	r.Producer = Producer{Step: b.newStep(step, spi.KindReceiver, branch, plan.Source), Root: &Node{}, Sources: []*Receiver{r}}
	b.plan.Receivers = append(b.plan.Receivers, r)
	f := flow{ends: []end{{producer: &r.Producer, node: r.Root}}}
	if plan.Reading.Fields != nil {
		f.Fields = slices.Concat(plan.Reading.Fields, plan.Reading.Meta)
	}
	if plan.Reading.Types != nil {
		f.TypeOf = plan.Reading.Types.Of
		f.ScaleOf = func(field string) spi.Scale { return scaleOfType(plan.Reading.Types.Proved(field)) }
	}
	return f
}

// planned reports what is wrong with a step. Where its input is unknown, only problems of single options can be trusted.
func (b *builder) planned(step spi.Step, err error, inputs ...flow) bool {
	broken := slices.ContainsFunc(inputs, func(f flow) bool { return f.broken })
	if err != nil && (!broken || errors.As(err, new(*spi.OptionError))) {
		b.report(step, err)
	}
	return err == nil && !broken
}

func (b *builder) transform(f flow, step spi.Step, options spi.Transform, branch string) flow {
	plan, err := options.PlanTransform(b.planner(f.Stream))
	if !b.planned(step, err, f) {
		f.Fields, f.broken = nil, true
		return f
	}
	b.checkFields(step, f, plan.Reads.Required)
	s := b.newStep(step, spi.KindTransform, branch, "")
	s.ReadsTable = s.ReadsTable && (s.Node != "" || plan.Reach != spi.EveryNode)
	f = f.extend(Node{Step: s, Transform: &plan, Reentry: plan.Splits}, step)
	f.Stream = f.after(&plan)
	reshapes := plan.Splits || !plan.KeepsAll
	f.Removes = f.Removes || reshapes && f.Identified && !b.plan.Once
	definition := define(step, b.registry)
	for i := range f.ends {
		e := &f.ends[i]
		e.altered = true
		e.influences = influencesAfter(e.influences, s, &plan)
		e.trail = append(slices.Clip(e.trail), passedStep{definition, recipe(step)})
		e.code += plan.Code
		e.tracing = e.tracing.through(definition, &plan)
		if plan.Splits {
			e.splits++
		}
	}
	return f
}

func (b *builder) clock(f flow, step spi.Step, options *Time, branch string) flow {
	if _, err := timetext.NewParser(options.Layout, b.plan.Zone); err != nil {
		b.report(step, spi.BadOption("layout", "%w", err))
	}
	b.checkFields(step, f, []string{options.Field})
	c := &Clock{
		Step: b.newStep(step, spi.KindStructure, branch, ""), Field: options.Field,
		Disorder: *options.Disorder, Idle: options.Idle, Keep: *options.Keep, Ahead: *options.Ahead,
		NewParser: func() *timetext.Parser {
			parser, _ := timetext.NewParser(options.Layout, b.plan.Zone)
			return parser
		},
	}
	b.plan.Clocks = append(b.plan.Clocks, c)
	f = f.extend(Node{Step: c.Step, Clock: c}, step)
	for i := range f.ends {
		f.ends[i].eventTime, c.Parts = true, append(c.Parts, f.ends[i].producer)
		f.ends[i].tracing = nil
	}
	f.Named = f.Named && !f.Windowed
	f.Time, f.Keep, f.Windowed, f.clocks = spi.EventTime, c.Keep, false, []*Clock{c}
	f.lag = 0
	return f
}

func (b *builder) union(f, other flow) flow {
	merged := flow{
		Stream: spi.Stream{
			Time: f.Time, Keep: max(f.Keep, other.Keep), Identified: f.Identified || other.Identified,
			Windowed: f.Windowed && other.Windowed && f.Time == other.Time, Removes: f.Removes || other.Removes,
			TypeOf:  typesOfUnion(f.TypeOf, other.TypeOf),
			ScaleOf: func(field string) spi.Scale { return f.Scale(field).Or(other.Scale(field)) },
		},
		ends: slices.Concat(f.ends, other.ends), clocks: slices.Concat(f.clocks, other.clocks), broken: f.broken || other.broken,
		lag: max(f.lag, other.lag),
	}
	if f.Time != other.Time {
		merged.Time = spi.MixedTime
	}
	if slices.Equal(f.By, other.By) {
		merged.By = f.By
	}
	if f.Every == other.Every {
		merged.Every = f.Every
	}
	if f.Fields != nil && other.Fields != nil {
		merged.Fields = fieldsAfter(f.Fields, &spi.TransformPlan{Known: true, Writes: other.Fields})
	}
	merged.Set = fieldsAfter(f.givenFields(), &spi.TransformPlan{Known: true, Writes: other.givenFields()})
	for i := len(f.ends); i < len(merged.ends); i++ {
		merged.ends[i].merged = true
	}
	return merged
}

func (b *builder) fork(f flow, step spi.Step, options *Fork, branch string) flow {
	forked := f.extend(Node{Step: b.newStep(step, spi.KindStructure, branch, "")}, spi.Step{})
	for _, e := range forked.ends {
		e.node.Reentry = e.altered
	}
	for _, one := range options.Branches {
		b.finish(b.follow(forked, one.Steps, path.Join(branch, one.Name)), one.Steps)
	}
	return flow{finished: true, broken: f.broken}
}
