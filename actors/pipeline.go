package actors

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

// pipeline runs one producer's tree of stateless nodes in one actor, depth first, so that a block goes all the way to
// the edges while it is in the cache, and every block that it came from is still there to make a dead letter from.
type pipeline struct {
	g        *generation
	tally    *tally
	producer *job.Producer
	records  recordSource
	root     *node
	edges    []*edge
	// running has the mappers, and a reducer's operator, some of which need closing.
	running []any
	// headed says that a header fixes the producer's fields.
	headed bool

	epoch *Epoch
	chunk uint64
	// feeder and part say where a mapper's chunk is from.
	feeder feeder
	part   string
	// replaying says why the row in hand is sent again, if it is.
	replaying replayCause
	// muted says that rows only fill the edges' memos, and give neither output nor dead letters.
	muted bool
	// route, if set, holds the only nodes that rows may go to.
	route map[*node]bool
	ways  map[[3]string]*way // of the letters that are replayed, by where they were kept and refused
	// watermark is where a reducer's time stands.
	watermark int64
}

// recordSource gives a row of a producer's block whole, and says where it came from.
type recordSource interface {
	source(block *record.Block, row int) (whole record.Value, from string)
}

// frame is a block on its way through the tree.
type frame struct {
	record.Block
	node   *node // that gave it
	parent *frame
	from   []int32 // the parent's row for each row, or nil for the same
	// former says that it removes rows which do not fit the columns that their sink has now.
	former bool
}

func (f *frame) parentRow(row int) int {
	if f.from == nil {
		return row
	}
	return int(f.from[row])
}

// rootRow returns the producer's row that a row came from.
func (f *frame) rootRow(row int) int {
	for ; f.parent != nil; f = f.parent {
		row = f.parentRow(row)
	}
	return row
}

// node is a running [job.Node].
type node struct {
	*job.Node
	p    *pipeline
	next []*node
	// run is nil for a node that passes blocks on as they are.
	run     func(in *frame)
	watches []*job.Watch // whose field it has not seen yet
	missed  []*job.Watch // of those, the ones that it has reported
	columns []string     // that its input must have from a header
	scratch []record.Value

	in            *frame
	out           frame
	times, starts []int64
	ids           []string
	idBytes       []byte
	// Of the block in hand: the rows passed on or rejected, and the last passed on with the pieces that it has given.
	accounted, lastRow, pieces int
}

// newPipeline makes a producer's nodes. memory is where a reducer's edges remember rows.
func newPipeline(t *tally, producer *job.Producer, records recordSource, memory *state.State) (*pipeline, error) {
	p := &pipeline{g: t.g, tally: t, producer: producer, records: records}
	var err error
	p.root, err = p.build(producer.Root, memory)
	return p, err
}

func (p *pipeline) build(plan *job.Node, memory *state.State) (*node, error) {
	n := &node{Node: plan, p: p}
	n.watches = slices.DeleteFunc(slices.Clone(plan.Watches), func(w *job.Watch) bool { return p.g.view.Get(seenKey(w)).Value != nil })
	switch {
	case plan.Edge != nil:
		e := newEdge(n, memory)
		n.run, p.edges = e.take, append(p.edges, e)
	case plan.Clock != nil:
		n.run = newStamper(n).run
	case plan.Transform != nil:
		env := &plugin.TransformEnv{Log: p.g.log(plan.Step), Wanted: plan.Wanted, Outages: p.g.outagesOf(plan.Step)}
		mapper, err := plan.Transform.New(p.g.ctx, env)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", plan.Step.Handle, err)
		}
		p.running = append(p.running, mapper)
		zone := zoneWatch{node: n, reads: plan.Transform.Reads}
		n.run = func(in *frame) {
			if len(plan.Step.Shapes) > 0 {
				zone.look(&in.Block)
			}
			if err := mapper.Map(&in.Block, n); err != nil {
				panic(fmt.Errorf("%s: %w", plan.Step.Handle, err))
			}
			p.tally.count(plan.Step).Filtered += int64(in.Len - n.accounted)
		}
	}
	for _, next := range plan.Next {
		built, err := p.build(next, memory)
		if err != nil {
			return nil, err
		}
		n.next = append(n.next, built)
	}
	return n, nil
}

// begin says which epoch and chunk the next blocks belong to.
func (p *pipeline) begin(e *Epoch, chunk uint64) {
	if p.epoch == nil || e.Number != p.epoch.Number || chunk != p.chunk {
		for _, edge := range p.edges {
			edge.rows = 0
		}
	}
	p.epoch, p.chunk = e, chunk
}

// push sends a block of the producer's down the tree.
func (p *pipeline) push(block *record.Block) {
	if block.Len == 0 {
		return
	}
	p.tally.count(p.producer.Step).Out += int64(block.Len)
	p.root.out = frame{Block: *block, node: p.root}
	for _, e := range p.edges {
		if e.memo != nil && e.open() {
			e.memo.recall(block)
		}
	}
	if !block.Removed {
		p.root.pass()
	}
	for _, e := range p.edges {
		if e.memo != nil && e.memo.inHand {
			e.memo.settle(block)
		}
	}
}

// pass hands the node's output to the next nodes.
func (n *node) pass() {
	if len(n.watches) > 0 {
		n.watch()
	}
	for _, next := range n.next {
		if !next.onRoute() {
			continue
		}
		next.in, next.accounted, next.lastRow = &n.out, 0, -1
		if next.refusesHeader() {
			continue
		}
		if next.Edge == nil {
			n.p.tally.count(next.Step).In += int64(n.out.Len)
		}
		if next.run == nil {
			next.Emit(&n.out.Block, nil)
		} else {
			next.run(&n.out)
		}
	}
}

func (n *node) onRoute() bool { return n.p.route == nil || n.p.route[n] }

// Emit implements [plugin.Output].
func (n *node) Emit(block *record.Block, from []int32) {
	if block.Len == 0 {
		return
	}
	in := n.in
	n.out = frame{Block: *block, node: n, parent: in, from: from}
	n.out.Times, n.out.Starts, n.out.IDs = follow(&n.times, in.Times, from), follow(&n.starts, in.Starts, from), follow(&n.ids, in.IDs, from)
	if in.IDs != nil && n.Transform != nil && n.Transform.Splits {
		n.numberPieces()
	}
	n.account(block.Len, from)
	n.pass()
}

// follow returns what source holds for each row of a block whose rows came from those given.
func follow[T any](scratch *[]T, source []T, from []int32) []T {
	if from == nil || source == nil {
		return source
	}
	*scratch = record.Gather(*scratch, source, from)
	return *scratch
}

func (n *node) account(rows int, from []int32) {
	n.p.tally.count(n.Step).Out += int64(rows)
	if from == nil {
		n.accounted += rows
		return
	}
	last, sources := int32(n.lastRow), int32(0)
	for _, row := range from {
		sources += min(row-last, 1)
		last = row
	}
	n.accounted, n.lastRow = n.accounted+int(sources), int(last)
}

// pieceIDBytes is how much longer an identity gets at each step that splits.
const pieceIDBytes = 4

// numberPieces gives each piece of a split row an identity of its own.
func (n *node) numberPieces() {
	ids, last := n.out.IDs, n.lastRow
	n.ids, n.idBytes = slices.Grow(n.ids[:0], len(ids))[:len(ids)], n.idBytes[:0]
	for row, id := range ids {
		if source := n.out.parentRow(row); source != last {
			last, n.pieces = source, 0
		}
		start := len(n.idBytes)
		n.idBytes = binary.BigEndian.AppendUint32(append(n.idBytes, id...), uint32(n.pieces))
		n.ids[row] = record.View(n.idBytes[start:])
		n.pieces++
	}
	n.out.IDs = n.ids
}

// Reject implements [plugin.Output].
func (n *node) Reject(row int, reason error) {
	n.accounted++
	if !n.p.muted {
		n.p.tally.dead(n.Step, reason, n.p.letter(n.in, row))
	}
}

// letter returns the record that a row came from, as it was when it was last split, forked or produced.
func (p *pipeline) letter(f *frame, row int) record.Value {
	if f.node == nil { // a row that an edge remembered
		return newLetter(p.producer.Handle, f.Record(row), resumption{})
	}
	top, topRow := f, row
	for top.parent != nil {
		top, topRow = top.parent, top.parentRow(topRow)
	}
	whole, from := p.records.source(&top.Block, topRow)
	for ; f.parent != nil; f, row = f.parent, f.parentRow(row) {
		if f.node.Reentry {
			whole = f.Record(row)
			break
		}
	}
	resume := resumption{producer: p.producer.Handle, after: cmp.Or(f.node.Step, p.producer.Step).Handle}.of(&f.Block, row)
	if top.IDs != nil {
		resume.row, resume.final = top.IDs[topRow], top.Starts != nil && top.Times[topRow] < p.watermark
	}
	return newLetter(from, whole, resume)
}

// watch looks in the node's output for the fields that no record has had so far.
func (n *node) watch() {
	t := n.p.tally
	n.watches = slices.DeleteFunc(n.watches, func(w *job.Watch) bool {
		if slices.ContainsFunc(n.out.Column(w.Field, &n.scratch), func(v record.Value) bool { return !v.IsMissing() }) {
			t.next.Fields = append(t.next.Fields, fieldSighting{Watch: w.Index, Seen: true})
			return true
		}
		if !slices.Contains(n.missed, w) {
			n.missed = append(n.missed, w)
			sighting := fieldSighting{Watch: w.Index, Headed: n.p.headed && n == n.p.root, Others: n.fieldNames()}
			if t.next.Fields = append(t.next.Fields, sighting); sighting.Headed {
				n.p.g.send(coordinatorAddress, cut{n.p.epoch.Number})
			}
		}
		return false
	})
}

// fieldNames lists the fields of the first record in the node's output, with those one level down.
func (n *node) fieldNames() []string {
	whole := n.out.Record(0)
	if n == n.p.root {
		whole, _ = n.p.records.source(&n.out.Block, 0)
	}
	var names []string
	for _, field := range whole.Fields() {
		if !field.Value.IsMissing() {
			names = append(names, strings.Clone(field.Name))
		}
		for _, inner := range field.Value.Fields() {
			names = append(names, field.Name+"."+inner.Name)
		}
	}
	return names
}

// dispatch sends what the last chunk gave, and returns how much of its receiver's credit that holds.
func (p *pipeline) dispatch() (held int) {
	for _, e := range p.edges {
		held += e.dispatch(p.feeder)
	}
	return held
}

// endEpoch sends all that is held back, and then the barriers.
func (p *pipeline) endEpoch() {
	for _, e := range p.edges {
		e.endEpoch()
	}
}

func (p *pipeline) close() {
	for _, part := range p.running {
		if closer, ok := part.(io.Closer); ok {
			if err := closer.Close(); err != nil {
				p.g.log(p.producer.Step).Warn("cannot close a step", "error", err)
			}
		}
	}
}
