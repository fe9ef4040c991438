package deadletter

import (
	"encoding/json"
	"io"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/record"
)

// WriteAll writes a checkpoint's dead letters as JSON lines, oldest first.
func WriteAll(w io.Writer, saved *checkpoint.Checkpoint, zone *time.Location) error {
	var data, lines []byte
	for _, segment := range saved.DeadLetters() {
		var err error
		data, err = saved.Segment(segment.Name, data)
		if err != nil {
			return err
		}
		lines = lines[:0]
		for r := record.NewReader(data); r.Len() > 0; {
			lines = shown(r.Value()).AppendJSON(lines, zone)
			lines = append(lines, '\n')
		}
		if _, err := w.Write(lines); err != nil {
			return err
		}
	}
	return nil
}

// Recent returns a checkpoint's newest dead letters as JSON, newest first, after skipping some.
func Recent(saved *checkpoint.Checkpoint, skip, limit int, zone *time.Location) ([]json.RawMessage, error) {
	var segments []checkpoint.DeadLetterSegment
	for _, segment := range saved.DeadLetters() {
		segments = append(segments, segment)
	}
	letters := []json.RawMessage{}
	for _, segment := range slices.Backward(segments) {
		unskipped := int(segment.Count) - skip
		skip = max(0, -unskipped)
		if unskipped <= 0 || len(letters) >= limit {
			continue
		}
		data, err := saved.Segment(segment.Name, nil)
		if err != nil {
			return nil, err
		}
		var values []record.Value
		for r := record.NewReader(data); r.Len() > 0 && len(values) < unskipped; {
			values = append(values, r.Value())
		}
		room := limit - len(letters)
		for _, letter := range slices.Backward(values[max(0, len(values)-room):]) {
			letters = append(letters, shown(letter).AppendJSON(nil, zone))
		}
	}
	return letters, nil
}
