package dataflow

import (
	"errors"

	"github.com/weir/weir/internal/engine/deadletter"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// Mapper decodes chunks from any receiver, runs the stateless steps on them, and routes what is left.
type Mapper struct {
	env      *Env
	recorder *epoch.Recorder
	// inputs goes by the receiver's step.
	inputs map[int]*input
}

// input is a mapper's decoder and pipeline for one receiver.
type input struct {
	plan     *job.Receiver
	pipeline *pipeline
	decoder  spi.Decoder
	// raw is the decoder, if that can give a row's bytes.
	raw   spi.RawDecoder
	meta  framing.MetaAdder
	chunk *spi.Chunk
}

// NewMapper returns a mapper that is not open yet.
func NewMapper(env *Env, recorder *epoch.Recorder) *Mapper {
	return &Mapper{env: env, recorder: recorder, inputs: map[int]*input{}}
}

// Open starts the steps. The mapper must be closed even if that fails.
func (m *Mapper) Open() error {
	for _, r := range m.env.Plan.Receivers {
		in := &input{plan: r, decoder: r.Reading.NewDecoder(r.Projection), meta: framing.MetaAdder{Zone: m.env.Plan.Zone}}
		in.raw, _ = in.decoder.(spi.RawDecoder)
		usual := traversal{source: in.record, input: in, headed: r.Reading.Headed}
		in.pipeline = newPipeline(m.env, m.recorder, &r.Producer, usual)
		m.inputs[r.Index] = in
		if err := in.pipeline.open(); err != nil {
			return err
		}
	}
	return nil
}

// Map sends on what a chunk gives, and returns how much of its receiver's credit the shuffle batches now hold.
func (m *Mapper) Map(e *epoch.Epoch, id epoch.ChunkID, chunk *spi.Chunk) (credit int) {
	in := m.inputs[id.Receiver.Step]
	in.pipeline.beginChunk(e, id, chunk.Part)
	in.decode(chunk)
	return in.pipeline.endChunk()
}

// EndEpoch sends all that the routers have held back, and then the barriers.
func (m *Mapper) EndEpoch(ended *epoch.Epoch) {
	for _, r := range m.env.Plan.Receivers {
		m.inputs[r.Index].pipeline.endEpoch(ended)
		m.logWarning(r)
	}
}

// logWarning logs what a receiver's format has noticed about its input.
func (m *Mapper) logWarning(r *job.Receiver) {
	if r.Reading.Warning == nil {
		return
	}
	if warning := r.Reading.Warning(); warning != "" {
		m.env.log(r.Step).Warn(warning)
	}
}

// Close stops the steps.
func (m *Mapper) Close() {
	for _, in := range m.inputs {
		in.pipeline.close()
	}
}

func (in *input) decode(chunk *spi.Chunk) {
	in.chunk = chunk
	counts := in.pipeline.recorder.Count(in.plan.Step)
	counts.In += chunk.Filtered
	counts.Filtered += chunk.Filtered
	for _, refused := range chunk.Refused {
		// It may be only the start of a record, so it can never be replayed.
		in.refuse(refused.Line, refused.Bytes, errors.New(refused.Reason), deadletter.ReplayInfo{})
	}
	if len(chunk.Data) == 0 {
		return
	}
	in.decoder.Start(chunk.Data, chunk.Dialect)
	reject := in.reject
	for block := in.decoder.Next(reject); block != nil; block = in.decoder.Next(reject) {
		counts.In += int64(block.Len)
		in.pipeline.push(in.meta.ToBlock(block, chunk.Meta))
	}
}

// reject keeps a record that the decoder cannot read, with what it takes to decode it again.
func (in *input) reject(line int, raw []byte, reason error) {
	info := deadletter.ReplayInfo{Producer: in.plan.Handle}
	if in.plan.Reading.Headed {
		info.Dialect = string(in.chunk.Dialect)
	}
	if len(in.chunk.Meta) > 0 {
		info.Meta = string(record.AppendValue(nil, record.Object(in.chunk.Meta)))
	}
	in.refuse(in.chunk.Line+int64(line), raw, reason, info)
}

func (in *input) refuse(line int64, raw []byte, reason error, info deadletter.ReplayInfo) {
	recorder := in.pipeline.recorder
	recorder.Count(in.plan.Step).In++
	recorder.DeadLetter(in.plan.Step, reason, deadletter.Unreadable(spi.Origin(in.chunk.Source, line), raw, info))
}

// record is the input's [recordSource]. A block has only the fields that the job uses, so the row is decoded again.
func (in *input) record(_ *record.Block, row int) (whole record.Value, origin string) {
	whole, line := in.decoder.Record(row)
	return in.meta.ToRecord(whole, in.chunk.Meta), spi.Origin(in.chunk.Source, in.chunk.Line+int64(line))
}
