package hive

import (
	"context"
	"encoding/json"
)

// destinationKey is added to the file writer's note, since an edit of a step with an id may change the table and keep
// the note.
const destinationKey = "destination"

// withDestination returns a file writer's note that also names the table.
func (t *target) withDestination(note []byte) ([]byte, error) {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(note, &members); err != nil {
		return nil, err
	}
	destination, err := json.Marshal(t.destination())
	if err != nil {
		return nil, err
	}
	members[destinationKey] = destination
	return json.Marshal(members)
}

// judgeMissing returns a loss if the missing table is the one that was given rows. A note of another table is dropped.
func (w *writer) judgeMissing(ctx context.Context) error {
	var noted struct{ Destination string }
	if json.Unmarshal(w.env.Note, &noted) != nil || noted.Destination == "" || noted.Destination == w.destination() {
		return w.dropped()
	}
	if err := w.env.Commit(ctx, w.env.Durable, nil); err != nil {
		return err
	}
	w.env.Note = nil
	w.committed = false
	return nil
}
