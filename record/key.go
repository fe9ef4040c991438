package record

import (
	"encoding/binary"
	"time"

	"github.com/weir/weir/internal/isotime"
)

// nullKey is not UTF-8, so no text is taken for it.
const nullKey = "\xff"

// AppendKey appends the stored form of a key, in which values that are the [SameKey] have the same bytes. Each value but
// the last stands behind its length, so a key of one text is that text.
func AppendKey(dst []byte, zone *time.Location, values ...Value) []byte {
	for i, v := range values {
		dst = appendKeyValue(dst, v, i == len(values)-1, zone)
	}
	return dst
}

func appendKeyValue(dst []byte, v Value, last bool, zone *time.Location) []byte {
	text, isText := v.AsText()
	switch {
	case v.IsNull():
		text = nullKey
	case !isText && last:
		return v.AppendKeyText(dst, zone)
	case !isText:
		var spelled [40]byte
		return AppendBytes(dst, v.keyText(spelled[:0], zone))
	}
	if !last {
		dst = binary.AppendUvarint(dst, uint64(len(text)))
	}
	return append(dst, text...)
}

// KeyValues appends to dst the values of a key that [AppendKey] made from values of these kinds. They share key.
func KeyValues(dst []Value, key string, kinds []Kind) []Value {
	for i, kind := range kinds {
		var text string
		text, key = cutKey(key, i == len(kinds)-1)
		dst = append(dst, keyValue(text, kind))
	}
	return dst
}

// cutKey takes the text of the first value off a key.
func cutKey(key string, last bool) (text, rest string) {
	if last {
		return key, ""
	}
	size, width := binary.Uvarint([]byte(key[:min(len(key), binary.MaxVarintLen32)]))
	return key[width : width+int(size)], key[width+int(size):]
}

func keyValue(text string, kind Kind) Value {
	if text == nullKey {
		return Null()
	}
	switch kind {
	case KindBool:
		return Bool(text == "true")
	case KindNumber:
		if number, ok := ParseNumber(text); ok {
			return number
		}
	case KindTime:
		if t, err := isotime.Parse(text, time.UTC); err == nil {
			return Time(t.UnixNano())
		}
	case KindList, KindObject:
		if v, err := ParseJSON(text); err == nil {
			return v
		}
	}
	return Text(text)
}
