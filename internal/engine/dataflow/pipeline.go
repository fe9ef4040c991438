package dataflow

import (
	"cmp"
	"fmt"
	"io"

	"github.com/weir/weir/internal/engine/deadletter"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/record"
)

// pipeline runs one producer's tree of stateless steps, whose leaves are edges. It goes depth first, so that a block
// gets all the way to the edges while it is in the processor's cache, and so that every block which it came from is
// still there to make a dead letter from.
type pipeline struct {
	env      *Env
	recorder *epoch.Recorder
	producer *job.Producer
	root     *node
	edges    []*edge
	closers  []io.Closer

	// usual is how the producer's blocks go through the tree, and how is that of the block in hand.
	usual, how traversal
	// These say where the block in hand is from. Only a mapper has a chunk and a part.
	epoch *epoch.Epoch
	chunk epoch.ChunkID
	part  string
	// watermark is where a reducer's time stands.
	watermark int64

	// routes has the route of each kind of dead letter that has been replayed.
	routes map[deadletter.PathKey]*replayRoute
}

// traversal says how a block goes through the tree.
type traversal struct {
	source recordSource
	// input is set if the block has just been decoded from a chunk.
	input *input
	// headed says that a header fixes the block's fields.
	headed bool
	// route, if set, has the only nodes that rows may go to.
	route map[*node]bool
	// muted says that rows only fill the retraction caches, and give neither output nor dead letters.
	muted bool
	// replay says why the rows are sent again, if they are.
	replay replayCause
}

// recordSource gives a row of a producer's block as a whole record, and says where the record was read.
type recordSource func(block *record.Block, row int) (whole record.Value, origin string)

func newPipeline(env *Env, recorder *epoch.Recorder, producer *job.Producer, usual traversal) *pipeline {
	return &pipeline{
		env:      env,
		recorder: recorder,
		producer: producer,
		usual:    usual,
		how:      usual,
		chunk:    epoch.ChunkID{Receiver: epoch.NoReceiver},
		routes:   map[deadletter.PathKey]*replayRoute{},
	}
}

// open starts the steps. The pipeline must be closed even if that fails.
func (p *pipeline) open() (err error) {
	p.root, err = p.build(p.producer.Root)
	if err == nil && p.usual.headed {
		p.root.requireColumns(nil)
	}
	return err
}

func (p *pipeline) build(plan *job.Node) (*node, error) {
	n := newNode(p, plan)
	switch {
	case plan.Edge != nil:
		e := newEdge(n)
		p.edges = append(p.edges, e)
		n.run = e.take
	case plan.Clock != nil:
		n.run = newTimeAssigner(n).run
	case plan.Transform != nil:
		t, err := openTransform(n)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", plan.Step.Handle, err)
		}
		p.closeLater(t.mapper)
		n.run = t.run
	}
	for _, next := range plan.Next {
		built, err := p.build(next)
		if err != nil {
			return nil, err
		}
		n.next = append(n.next, built)
	}
	return n, nil
}

func (p *pipeline) closeLater(step any) {
	if closer, needsClosing := step.(io.Closer); needsClosing {
		p.closers = append(p.closers, closer)
	}
}

func (p *pipeline) close() {
	for _, closer := range p.closers {
		if err := closer.Close(); err != nil {
			p.env.log(p.producer.Step).Warn("cannot close a step", "error", err)
		}
	}
}

// begin says that the next blocks belong to an epoch, and to no chunk.
func (p *pipeline) begin(e *epoch.Epoch) {
	p.beginChunk(e, epoch.ChunkID{Receiver: epoch.NoReceiver}, "")
}

// beginChunk says which epoch and chunk the next blocks belong to, and which part of the input that chunk is from.
func (p *pipeline) beginChunk(e *epoch.Epoch, chunk epoch.ChunkID, part string) {
	if p.epoch == nil || e.Number != p.epoch.Number || chunk.Number != p.chunk.Number {
		for _, edge := range p.edges {
			edge.routed = 0
		}
	}
	p.epoch = e
	p.chunk = chunk
	p.part = part
}

// push sends one of the producer's blocks down the tree. A block of removals goes through no step: the retraction
// caches know what its rows had become.
func (p *pipeline) push(block *record.Block) {
	if block.Len == 0 {
		return
	}
	p.recorder.Count(p.producer.Step).Out += int64(block.Len)
	p.root.out = frame{Block: *block, node: p.root}
	for _, e := range p.edges {
		if e.cache != nil && e.node.isOnRoute() {
			e.cache.Begin(block)
		}
	}
	if !block.Removed {
		p.root.pass()
	}
	for _, e := range p.edges {
		if e.cache != nil && e.cache.IsActive() {
			e.cache.End(block)
		}
	}
}

// pushAs is push for a block that does not go the usual way.
func (p *pipeline) pushAs(how traversal, block *record.Block) {
	p.how = how
	p.push(block)
	p.how = p.usual
}

// enter sends a block on from a node other than the root, as if that node had given it. It bypasses the caches.
func (p *pipeline) enter(how traversal, at *node, block *record.Block) {
	p.how = how
	in := frame{Block: *block, node: at}
	if at.Edge != nil {
		at.run(&in)
	} else {
		at.out = in
		at.pass()
	}
	p.how = p.usual
}

// along returns the usual traversal, kept to a route.
func (p *pipeline) along(route map[*node]bool) traversal {
	how := p.usual
	how.route = route
	return how
}

// deadLetter returns the record that a row came from, as it was when it was last split, forked or produced.
func (p *pipeline) deadLetter(f *frame, row int) record.Value {
	if f.node == nil {
		// The row comes from a retraction cache.
		return deadletter.New(p.producer.Handle, f.Record(row), deadletter.ReplayInfo{})
	}
	root, rootRow := f.root(), f.rootRow(row)
	whole, origin := p.how.source(&root.Block, rootRow)
	for f.parent != nil && !f.node.Reentry {
		row = f.parentRow(row)
		f = f.parent
	}
	if f.parent != nil {
		whole = f.Record(row)
	}
	info := deadletter.ReplayInfo{Producer: p.producer.Handle, After: cmp.Or(f.node.Step, p.producer.Step).Handle}
	info = info.WithRow(&f.Block, row)
	if root.IDs != nil {
		info.RowID = root.IDs[rootRow]
		info.Final = root.Starts != nil && root.Times[rootRow] < p.watermark
	}
	return deadletter.New(origin, whole, info)
}

// endChunk sends what the last chunk gave, and returns how much of its receiver's credit that holds.
func (p *pipeline) endChunk() (credit int) {
	for _, e := range p.edges {
		credit += e.endChunk()
	}
	return credit
}

// endEpoch sends all that is held back, and then the barriers.
func (p *pipeline) endEpoch(ended *epoch.Epoch) {
	p.begin(ended)
	for _, e := range p.edges {
		e.endEpoch()
	}
}
