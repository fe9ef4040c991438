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

var errGarbled = &protocol.Crash{Cause: "its reply is garbled"}

// readEffects checks a whole reply, so that none of a bad one is acted on. Rejections count in records, and the
// other effects in subjects.
func readEffects(effects []effect, r *record.Reader, kinds string, records, subjects int) ([]effect, error) {
	var fields []record.Field
	for r.Len() > 0 {
		e, limit := effect{kind: r.Byte()}, subjects
		index := r.Uvarint()
		switch e.kind {
		case protocol.EffectEmit:
			e.text = r.Text()
			rest := r.Rest()
			if fields = readFields(fields[:0], r); !sound(record.Object(fields), 0) {
				return nil, &protocol.Crash{Cause: "it emitted a row with text that is not UTF-8, a number that is none, or too many levels"}
			}
			e.data = rest[:len(rest)-r.Len()]
		case protocol.EffectRemove:
			e.text = r.Text()
		case protocol.EffectReject:
			e.text, limit = r.Text(), records
		case protocol.EffectSave:
			if e.data, e.timed = r.Bytes(), r.Byte() != 0; e.timed {
				e.timer = r.Varint()
			}
		}
		if strings.IndexByte(kinds, e.kind) < 0 || index >= uint64(limit) {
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

// sound reports whether a value keeps the promises that later steps rely on.
func sound(v record.Value, depth int) bool {
	if text, ok := v.AsText(); ok {
		return utf8.ValidString(text)
	}
	if _, whole := v.AsInt(); v.Kind() == record.KindNumber && !whole {
		var spelled [40]byte
		_, ok := record.ParseNumber(record.View(v.AppendJSON(spelled[:0], nil)))
		return ok
	}
	return depth <= record.MaxDepth &&
		!slices.ContainsFunc(v.Items(), func(item record.Value) bool { return !sound(item, depth+1) }) &&
		!slices.ContainsFunc(v.Fields(), func(f record.Field) bool { return !utf8.ValidString(f.Name) || !sound(f.Value, depth+1) })
}

func (e *effect) reason() error { return errors.New(strings.Clone(e.text)) }
