package actors

import (
	"errors"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

// mapper decodes chunks from any receiver, runs the stateless steps on them, and routes what is left. It never waits.
//
// It takes: start, mapChunk, barrier.
type mapper struct {
	g     *generation
	self  Address
	inbox inbox
	tally *tally
	lanes map[int]*lane // by the receiver's step
}

// lane is a mapper's way from one receiver.
type lane struct {
	*pipeline
	plan    *job.Receiver
	decoder plugin.Decoder
	chunk   *plugin.Chunk
	meta    plugin.MetaAdder
}

func (m *mapper) handle(message any) error {
	switch message := message.(type) {
	case start:
		m.tally, m.lanes = newTally(m.g, m.self), map[int]*lane{}
		m.inbox = inbox{barriers: len(m.g.feeders(m.g.plan.Receivers...)), take: m.take, finish: m.finish}
		for _, r := range m.g.plan.Receivers {
			l := &lane{plan: r, decoder: r.Reading.NewDecoder(r.Projection), meta: plugin.MetaAdder{Zone: m.g.plan.Zone}}
			var err error
			if l.pipeline, err = newPipeline(m.tally, &r.Producer, l, nil); err != nil {
				return err
			}
			if l.headed = r.Reading.Headed; l.headed {
				l.root.requireColumns(nil)
			}
			m.lanes[r.Index] = l
		}
	case epochMessage:
		m.inbox.accept(message)
	}
	return nil
}

func (m *mapper) take(message epochMessage) {
	c, ok := message.(mapChunk)
	if !ok {
		return
	}
	l := m.lanes[c.Receiver.Step]
	if c.Reread != nil {
		must(c.Reread.fill(c.Chunk, l.plan))
	}
	l.begin(c.Epoch, c.Number)
	l.feeder, l.part = c.Receiver, c.Chunk.Part
	l.decode(c.Chunk)
	passedOn := l.dispatch()
	m.g.send(c.Receiver.address(), credit{chunkCost(c.Chunk) - passedOn, m.self.Index})
	chunkPool.Put(c.Chunk)
}

func (m *mapper) finish(ended *Epoch) {
	if ended.Number == 0 && m.self.Index == 0 {
		m.replay(ended)
	}
	for _, r := range m.g.plan.Receivers {
		l := m.lanes[r.Index]
		l.begin(ended, 0)
		l.endEpoch()
		m.logWarning(r)
	}
	m.g.send(coordinatorAddress, m.tally.report(ended))
}

// logWarning logs what a receiver's format has noticed about its input.
func (m *mapper) logWarning(r *job.Receiver) {
	if r.Reading.Warning == nil {
		return
	}
	if warning := r.Reading.Warning(); warning != "" {
		m.g.log(r.Step).Warn(warning)
	}
}

func (m *mapper) close() {
	for _, l := range m.lanes {
		l.close()
	}
}

func (l *lane) decode(chunk *plugin.Chunk) {
	l.chunk = chunk
	counts := l.tally.count(l.plan.Step)
	counts.In += chunk.Filtered
	counts.Filtered += chunk.Filtered
	refuse := func(line int64, raw []byte, reason error, resume resumption) {
		counts.In++
		l.tally.dead(l.plan.Step, reason, unreadLetter(plugin.Origin(chunk.Source, line), raw, resume))
	}
	for _, refused := range chunk.Refused {
		// It may be only the start of a record, so it can never be fed in again.
		refuse(refused.Line, refused.Bytes, errors.New(refused.Reason), resumption{})
	}
	if len(chunk.Data) == 0 {
		return
	}
	reject := func(line int, raw []byte, reason error) {
		resume := resumption{producer: l.plan.Handle}
		if l.plan.Reading.Headed {
			resume.dialect = string(chunk.Dialect)
		}
		if len(chunk.Meta) > 0 {
			resume.meta = string(record.AppendValue(nil, record.Object(chunk.Meta)))
		}
		refuse(chunk.Line+int64(line), raw, reason, resume)
	}
	l.decoder.Start(chunk.Data, chunk.Dialect)
	for block := l.decoder.Next(reject); block != nil; block = l.decoder.Next(reject) {
		counts.In += int64(block.Len)
		l.push(l.meta.ToBlock(block, chunk.Meta))
	}
}

// source implements recordSource.
func (l *lane) source(_ *record.Block, row int) (whole record.Value, from string) {
	whole, line := l.decoder.Record(row)
	return l.meta.ToRecord(whole, l.chunk.Meta), plugin.Origin(l.chunk.Source, l.chunk.Line+int64(line))
}
