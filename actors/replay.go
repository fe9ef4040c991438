package actors

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

// A replay happens in a generation's first epoch, which has no other input. Every actor that runs steps goes through the
// letters and takes those that came from it. The first mapper also keeps those that are nobody's, and deletes the
// pieces. A record goes only towards the step that refused it, since other branches and sinks have had it.

// openLetter is a dead letter that is being replayed.
type openLetter struct {
	resumption
	place
	stored       record.Value
	encodedPlace string
	// step is the handle that the step which refused it had then, and towards the one that it has now.
	step, towards string
	// from is nil if it cannot be replayed.
	from *job.Producer
}

// source implements recordSource.
func (l *openLetter) source(*record.Block, int) (record.Value, string) {
	from, _ := l.stored.Get(letterOrigin).AsText()
	return l.stored.Get(letterRecord), from
}

// letters loops over those that the generation replays.
func (g *generation) letters() iter.Seq[*openLetter] {
	return func(yield func(*openLetter) bool) {
		for _, key := range g.replay {
			data, err := g.ledger.Get(g.view.Get(key).Piece, nil)
			must(err)
			for r := record.NewReader(data); r.Len() > 0; {
				l := &openLetter{stored: r.Value()}
				l.step, _ = l.stored.Get("step").AsText()
				l.encodedPlace, _ = l.stored.Get(letterPlace).AsText()
				l.resumption, l.place = resumptionOf(l.stored), decodePlace(l.encodedPlace)
				l.followRenames(g.plan)
				if l.findProducer(g.plan); !yield(l) {
					return
				}
			}
		}
	}
}

func (l *openLetter) followRenames(plan *job.Plan) {
	producer := handleOf(plan, l.maker, l.producer)
	switch l.towards = handleOf(plan, l.refuser, l.step); l.after {
	case l.producer:
		l.after = producer
	case l.step:
		l.after = l.towards
	}
	l.producer = producer
}

func (l *openLetter) findProducer(plan *job.Plan) {
	dropped, late := l.stored.Get(letterDropped).AsInt()
	for _, r := range plan.Reducers {
		if late && r.Number == int(dropped) {
			l.from = nil
			return
		}
		if r.Handle == l.producer && r.Output.Identified == (l.row != "") {
			l.from = &r.Producer
		}
	}
	for _, r := range plan.Receivers {
		if r.Handle == l.producer && l.row == "" && holdsEnough(l.stored, r) {
			l.from = &r.Producer
		}
	}
	for _, sink := range plan.Sinks {
		for _, e := range sink.Inputs {
			if sink.Handle == l.after && e.Identified == (l.id != "") && strings.HasSuffix(l.id, e.Tag) && (l.from == nil || e.Tag != "") {
				l.from, l.row = e.From, l.id[:max(0, len(l.id)-len(e.Tag)-pieceIDBytes*e.Splits)]
			}
		}
	}
}

// replayCause is why a reducer's row is replayed.
type replayCause uint8

const (
	// A failedRow was refused by a step. Its sinks have it already if an edit has mended that.
	failedRow replayCause = iota + 1
	// A refusedRow was refused by a sink, which lacks it although it was sent.
	refusedRow
)

// way is where a letter goes in a pipeline.
type way struct {
	entry *node
	// route has every node from the root that it may pass.
	route map[*node]bool
}

// pathTo returns the nodes after n that lead to a step.
func (n *node) pathTo(handle string) []*node {
	for _, next := range n.next {
		if next.Step.Handle == handle {
			return []*node{next}
		}
		if rest := next.pathTo(handle); rest != nil {
			return append([]*node{next}, rest...)
		}
	}
	return nil
}

// wayOf returns nil if edits have left no way that is sure to be right.
func (p *pipeline) wayOf(l *openLetter) *way {
	names := [3]string{l.after, l.towards, l.encodedPlace}
	if _, known := p.ways[names]; !known {
		if p.ways == nil {
			p.ways = map[[3]string]*way{}
		}
		p.ways[names] = p.findWay(l)
	}
	return p.ways[names]
}

func (p *pipeline) findWay(l *openLetter) *way {
	w, before := &way{entry: p.root, route: map[*node]bool{}}, p.root.pathTo(l.after)
	if len(before) > 0 {
		w.entry = before[len(before)-1]
	} else if l.after != "" && l.after != p.producer.Handle {
		return nil
	}
	add := func(path []*node) {
		for _, n := range path {
			w.route[n] = true
		}
	}
	add(before)
	lead := func(tree *node) (edges int) {
		for _, e := range p.edges {
			if !slices.Contains(l.spared, e.To().Number) && (tree == e.node || tree.pathTo(e.To().Handle) != nil) {
				add(w.entry.pathTo(e.To().Handle))
				edges++
			}
		}
		return edges
	}
	owed, further := 0, 0
	for _, e := range p.edges {
		if slices.Contains(l.owed, e.To().Number) && w.entry.pathTo(e.To().Handle) != nil {
			owed += lead(e.node)
		}
	}
	// Steps that have been added or reset since are known only by where they stand.
	switch path := w.entry.pathTo(l.towards); {
	case path != nil:
		further = lead(path[len(path)-1])
	case l.after == "" || len(p.edges) == 1 || w.entry.Edge != nil:
		further = lead(w.entry)
	case owed < len(l.owed):
		return nil
	}
	if owed+further == 0 {
		return nil
	}
	return w
}

// enter sends a letter's record on from where it was kept.
func (p *pipeline) enter(l *openLetter, w *way) {
	records, headed := p.records, p.headed
	p.records, p.headed, p.route = l, false, w.route
	defer func() { p.records, p.headed, p.route = records, headed, nil }()
	in := frame{Block: *l.block(l.stored.Get(letterRecord)), node: w.entry}
	if w.entry.Edge == nil {
		w.entry.out = in
		w.entry.pass()
		return
	}
	if in.IDs != nil {
		in.IDs[0] = strings.TrimSuffix(l.id, w.entry.Edge.Tag)
	}
	w.entry.run(&in)
}

// replayRecord feeds in a plain record. Its first passage is taken off the balance, which then counts it once.
func (p *pipeline) replayRecord(l *openLetter) bool {
	w := p.wayOf(l)
	if w == nil {
		return false
	}
	for _, handle := range l.passed {
		p.tally.recount(handle, Counts{In: -1, Out: -1})
	}
	p.tally.recount(l.step, Counts{In: -1, Dead: -1})
	p.enter(l, w)
	return true
}

func (m *mapper) replay(first *Epoch) {
	for _, key := range m.g.replay {
		gone := remove(key)
		gone.Value = m.g.view.Get(key).Value // by which the coordinator counts them
		m.tally.change(gone)
	}
	for l := range m.g.letters() {
		if l.from != nil && l.from.Reducer != nil {
			continue
		}
		replayed := false
		if l.from != nil {
			lane := m.lanes[l.from.Index]
			lane.begin(first, 0)
			if lane.feeder, lane.part = noReceiver, ""; l.after == "" {
				replayed = lane.reread(l)
			} else {
				replayed = lane.replayRecord(l)
			}
		}
		if !replayed {
			m.tally.keep(l.stored)
		}
	}
}

// reread decodes a letter's input again, in the format and encoding that the receiver has now.
func (l *lane) reread(letter *openLetter) bool {
	chunks := l.recut(letter)
	isUnfit := func(chunk *plugin.Chunk) bool { return len(chunk.Data) == 0 || len(chunk.Refused) > 0 }
	if len(chunks) == 0 || slices.ContainsFunc(chunks, isUnfit) {
		return false
	}
	l.tally.recount(letter.step, Counts{In: -1, Dead: -1})
	_, from := letter.source(nil, 0)
	for _, chunk := range chunks {
		chunk.Source, chunk.Line = from, 0
		if letter.meta != "" {
			meta := record.NewReader([]byte(letter.meta))
			chunk.Meta = meta.Value().Fields()
		}
		l.decode(chunk)
	}
	return true
}

// recut makes chunks of a letter's input. What was one bad record may now be many, as rows between stray quotes are.
func (l *lane) recut(letter *openLetter) []*plugin.Chunk {
	raw, reading := unreadBytes(letter.stored), l.plan.Reading
	marked := raw
	if utf8.Valid(raw) {
		marked = append([]byte("\uFEFF"), raw...) // it has been through the encoding already
	}
	switch {
	case len(raw) == 0 || (letter.dialect != "") != reading.Headed:
	case reading.Headed:
		return []*plugin.Chunk{{Data: append(raw, '\n'), Dialect: []byte(letter.dialect)}}
	case reading.Messages:
		chunk := new(plugin.Chunk)
		reading.NewPacker(l.plan.Projection).Add(chunk, 0, marked, make([]record.Value, len(reading.Meta))...)
		return []*plugin.Chunk{chunk}
	case reading.NewFramer != nil:
		return l.cutWhole(append(marked, '\n'))
	}
	return nil
}

// cutWhole returns the chunks of an input that hold something, or none if the input cannot be cut.
func (l *lane) cutWhole(input []byte) (chunks []*plugin.Chunk) {
	cutter, err := l.plan.Reading.NewCutter(l.plan.Projection, 0, nil)
	for r := bytes.NewReader(input); err == nil; {
		chunk := new(plugin.Chunk)
		err = cutter.Cut(r, chunk)
		if errors.Is(err, io.EOF) {
			err = cutter.Finish(chunk)
		}
		if err == nil && len(chunk.Data)+len(chunk.Refused) > 0 {
			chunks = append(chunks, chunk)
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil
	}
	return chunks
}

// replay feeds in the letters of the reducer's own output. For a row with an identity, that is its present version: the
// letter may hold one that has been replaced since.
func (r *reducer) replay() {
	p, byRow := r.pipeline, map[string][]*openLetter{}
	for l := range r.g.letters() {
		var group uint8
		if l.row != "" {
			group = r.plan.RowGroup(l.row)
		}
		switch {
		case l.from != &r.plan.Producer || !r.groups.Has(group):
		case l.row != "" && p.wayOf(l) != nil:
			byRow[l.row] = append(byRow[l.row], l)
		case l.row != "" || !p.replayRecord(l):
			r.tally.keep(l.stored)
		}
	}
	if len(byRow) == 0 {
		return
	}
	var one record.Block
	r.resending = func(block *record.Block) {
		for row, id := range block.IDs {
			if letters := byRow[id]; letters != nil && !block.Removed {
				p.route, p.replaying = map[*node]bool{}, failedRow
				for _, l := range letters {
					if l.producer == "" {
						p.replaying = refusedRow
					}
					maps.Copy(p.route, p.wayOf(l).route)
					r.supersede(l)
				}
				one.Take(block, []int32{int32(row)})
				p.push(&one)
				delete(byRow, id)
			}
		}
	}
	// Open windows count, since a drain may have emitted them.
	r.operator.Rows(true)
	r.resending, p.route, p.replaying = nil, nil, 0
	for _, letters := range byRow {
		for i, l := range letters {
			r.replayGone(l, slices.ContainsFunc(letters[i+1:], func(later *openLetter) bool { return later.id == l.id && later.step == l.step }))
		}
	}
}

// replayGone deals with the letter of a row that the state no longer has: it was removed, or its window was dropped.
func (r *reducer) replayGone(l *openLetter, replaced bool) {
	p, floor := r.pipeline, r.operator.Floor()
	w := p.wayOf(l)
	toSinks := !slices.ContainsFunc(p.edges, func(e *edge) bool { return w.route[e.node] && e.Reducer != nil })
	switch {
	case replaced || !l.removed && (!l.timed || floor != math.MinInt64 && l.time >= floor):
		r.supersede(l)
	case toSinks && (l.removed || l.final && l.time < floor):
		r.supersede(l)
		for _, e := range p.edges {
			defer func(m *memo) { e.memo = m }(e.memo)
			e.memo = nil // the row cannot change again, so there is nothing to remember
		}
		p.enter(l, w)
	default:
		r.tally.keep(l.stored)
	}
}

// supersede counts a row's dead version as filtered out.
func (r *reducer) supersede(l *openLetter) { r.tally.recount(l.step, Counts{Dead: -1, Filtered: 1}) }
