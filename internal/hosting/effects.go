package hosting

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/record"
)

func readFields(dst []record.Field, r *record.Reader) []record.Field {
	for range r.Count() {
		dst = append(dst, record.Field{Name: r.Text(), Value: r.Value()})
	}
	return dst
}

// effect is one thing that a plugin did in a call. index is that of a record or a key in the request.
type effect struct {
	kind  byte
	timed bool
	index int
	timer int64
	// text is a row's name or a reason, and data is a row's fields or a state.
	text string
	data []byte
}

// effectKinds lists the effects that a reply may have.
type effectKinds string

const (
	sinkEffects  = effectKinds(protocol.EffectReject)
	rowEffects   = sinkEffects + effectKinds(protocol.EffectEmit)
	actorEffects = rowEffects + effectKinds(protocol.EffectRemove) + effectKinds(protocol.EffectDelete) +
		effectKinds(protocol.EffectSave)
)

var errGarbled = &protocol.Crash{Cause: "its reply is garbled"}

// readEffects checks a whole reply, so that no part of a bad reply is acted on. The index of a rejection must be
// below records. Any other index must be below subjects, which counts a keyed actor's keys or another step's records.
func readEffects(effects []effect, r *record.Reader, allowed effectKinds, records, subjects int) ([]effect, error) {
	var fields []record.Field
	for r.Len() > 0 {
		e := effect{kind: r.Byte()}
		limit := subjects
		index := r.Uvarint()
		switch e.kind {
		case protocol.EffectEmit:
			e.text = r.Text()
			rest := r.Rest()
			fields = readFields(fields[:0], r)
			if !isValid(record.Object(fields), 0) {
				return nil, &protocol.Crash{
					Cause: "it emitted a row with text that is not UTF-8, a number that is none, or too many levels",
				}
			}
			e.data = rest[:len(rest)-r.Len()]
		case protocol.EffectRemove:
			e.text = r.Text()
		case protocol.EffectReject:
			e.text = r.Text()
			limit = records
		case protocol.EffectSave:
			e.data = r.Bytes()
			e.timed = r.Byte() != 0
			if e.timed {
				e.timer = r.Varint()
			}
		}
		if strings.IndexByte(string(allowed), e.kind) < 0 || index >= uint64(limit) {
			return nil, errGarbled
		}
		e.index = int(index)
		effects = append(effects, e)
	}
	if r.Err() != nil {
		return nil, errGarbled
	}
	return effects, nil
}

// isValid reports whether a value is what later steps rely on: its text is UTF-8, its numbers parse, and it is not
// nested too deeply.
func isValid(v record.Value, depth int) bool {
	if text, ok := v.AsText(); ok {
		return utf8.ValidString(text)
	}
	if _, whole := v.AsInt(); v.Kind() == record.KindNumber && !whole {
		var spelled [40]byte
		_, ok := record.ParseNumber(record.View(v.AppendJSON(spelled[:0], nil)))
		return ok
	}
	isBadItem := func(item record.Value) bool { return !isValid(item, depth+1) }
	isBadField := func(f record.Field) bool { return !utf8.ValidString(f.Name) || !isValid(f.Value, depth+1) }
	return depth <= record.MaxDepth &&
		!slices.ContainsFunc(v.Items(), isBadItem) && !slices.ContainsFunc(v.Fields(), isBadField)
}

func (e *effect) reason() error { return errors.New(strings.Clone(e.text)) }
