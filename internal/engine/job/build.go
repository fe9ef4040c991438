package job

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
)

// NewPlan checks a job and plans it, as a batch job if once is set. Its error is [Problems]. A step without Options
// stands for a step whose problem the loader has already reported. The plan is then useless, but the other steps are
// still checked.
func NewPlan(spec *Spec, registry *spi.Registry, once bool) (*Plan, error) {
	b := &builder{
		plan:     &Plan{Spec: spec, Once: once, registry: registry},
		registry: registry,
		handles:  map[string]int{},
	}
	if len(spec.Steps) > 0 {
		b.finish(b.chain(spec.Steps, ""), spec.Steps)
	}
	if len(b.problems) > 0 {
		return nil, b.problems
	}
	b.plan.project()
	b.plan.chooseRetractionCaches()
	b.plan.chooseSerial()
	return b.plan, nil
}

// PlanLoaded plans the spec that a loader returned, and reports the loader's problems and the plan's together.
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

// builder makes a plan in one pass over the steps. The method for each kind of step takes the [flow] before the step,
// and returns the flow after it. A problem does not stop the pass, so that the author sees every problem at once.
type builder struct {
	plan     *Plan
	registry *spi.Registry
	problems Problems
	handles  map[string]int // how many steps have asked for each handle
}

func (b *builder) report(step spi.Step, err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, cause := range joined.Unwrap() {
			b.report(step, cause)
		}
		return
	}
	line := step.Line
	if option, ok := errors.AsType[*spi.OptionError](err); ok {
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
	s := &Step{
		Index:    len(b.plan.Steps),
		Name:     step.Name,
		Kind:     kind,
		Handle:   b.newHandle(step, branch),
		Line:     step.Line,
		Node:     step.Node,
		id:       step.ID,
		branch:   branch,
		computes: b.relativeToJob(computes),
	}
	for _, option := range spi.OptionsOf(step.Options) {
		table, nested := option.Field.Interface().(spi.Steps)
		if nested && kind == spi.KindTransform && len(table) > 0 {
			s.Node = table[0].Node
			s.ReadsTable = true
			s.HasTable = true
		}
	}
	b.plan.Steps = append(b.plan.Steps, s)
	return s
}

// newHandle returns a [Step.Handle] that no earlier step has.
func (b *builder) newHandle(step spi.Step, branch string) string {
	handle := cmp.Or(step.ID, path.Join(branch, step.Name))
	b.handles[handle]++
	if b.handles[handle] == 1 {
		return handle
	}
	if step.ID != "" {
		b.report(step, spi.BadOption("id", "another step is called %q", step.ID))
	}
	return fmt.Sprintf("%s#%d", handle, b.handles[handle])
}

// relativeToJob makes an absolute path inside the job's folder relative, and returns any other text as it is. Saved
// state then still matches when the folder is moved with its input and output, or is reached by another path.
func (b *builder) relativeToJob(text string) string {
	inside, err := filepath.Rel(b.plan.Dir, text)
	if err == nil && filepath.IsAbs(text) && filepath.IsLocal(inside) {
		return filepath.ToSlash(inside)
	}
	return text
}

// chain plans steps that start with a receiver.
func (b *builder) chain(steps spi.Steps, branch string) flow {
	if len(steps) == 0 {
		return flow{broken: true}
	}
	return b.follow(b.receiver(steps[0], branch), steps[1:], branch)
}

// follow plans steps that take the flow f.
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

// open plans a chain that is nested in the step outer, and whose output that step takes.
func (b *builder) open(outer spi.Step, steps spi.Steps, branch string) flow {
	f := b.chain(steps, branch)
	if len(f.ends) == 0 && !f.broken {
		b.report(outer, errors.New("its steps cannot end in a fork, which leaves no stream to take"))
		f.broken = true
	}
	return f
}

// finish reports a list of steps that does not end in a sink or a fork.
func (b *builder) finish(f flow, steps spi.Steps) {
	if len(steps) > 0 && !f.finished {
		err := errors.New("its records go nowhere: the last step must be a sink, such as `print` or `files`")
		b.report(steps[len(steps)-1], err)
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
	r.Producer = Producer{
		Step:    b.newStep(step, spi.KindReceiver, branch, plan.Source),
		Root:    &Node{},
		Sources: []*Receiver{r},
	}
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

// planned reports the error from planning a step, and returns whether the step's plan can be used. After a broken input
// only errors about single options are reported, because other errors may come from the unknown input.
func (b *builder) planned(step spi.Step, err error, inputs ...flow) bool {
	broken := anyBroken(inputs)
	if err != nil && (!broken || errors.As(err, new(*spi.OptionError))) {
		b.report(step, err)
	}
	return err == nil && !broken
}

func (b *builder) transform(f flow, step spi.Step, options spi.Transform, branch string) flow {
	plan, err := options.PlanTransform(b.planner(f.Stream))
	if !b.planned(step, err, f) {
		f.Fields = nil
		f.broken = true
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
