package record

import (
	"encoding/binary"
	"time"
)

// nullKey is not UTF-8, so no text is taken for it.
const nullKey = "\xff"

// AppendKey appends the stored form of a key, in which values that are [Equal] have the same bytes. Each value but
// the last stands behind its length, so a key of one text is that text.
func AppendKey(dst []byte, zone *time.Location, values ...Value) []byte {
	for i, v := range values {
		last := i == len(values)-1
		text, isText := v.AsText()
		switch {
		case v.IsNull():
			text = nullKey
		case !isText && last:
			return v.AppendKeyText(dst, zone)
		case !isText:
			var spelled [40]byte
			dst = AppendBytes(dst, v.keyText(spelled[:0], zone))
			continue
		}
		if !last {
			dst = binary.AppendUvarint(dst, uint64(len(text)))
		}
		dst = append(dst, text...)
	}
	return dst
}

// KeyValues appends to dst the values of a key that [AppendKey] made from values of these kinds. They share key.
func KeyValues(dst []Value, key string, kinds []Kind) []Value {
	for i, kind := range kinds {
		text := key
		if i < len(kinds)-1 {
			size, width := binary.Uvarint([]byte(key[:min(len(key), binary.MaxVarintLen32)]))
			text, key = key[width:width+int(size)], key[width+int(size):]
		}
		dst = append(dst, keyValue(text, kind))
	}
	return dst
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
		if t, err := time.Parse(time.RFC3339Nano, text); err == nil {
			return Time(t.UnixNano())
		}
	case KindList, KindObject:
		if v, err := ParseJSON(text); err == nil {
			return v
		}
	}
	return Text(text)
}
