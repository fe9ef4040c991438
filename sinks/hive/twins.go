package hive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/internal/clients/hive"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/record"
	"github.com/weir/weir/sinks/internal/files"
)

// twinRefusal is part of the metastore's error for a partition that has a twin.
const twinRefusal = "Expecting a partition with name"

// twins finds the rows whose partition differs from another only in the spaces at the end of its last value. A
// metastore in Derby or MySQL takes the two for one, and cannot add the second. That must be known before a row is in
// a committed file, which no query would then read.
type twins struct {
	// spaces has the number of spaces that end each partition, by its values without those.
	spaces map[string]int
	zone   *time.Location
	name   []byte
}

// loadTwins lists the table's partitions. It returns nil for a table whose partitions cannot end in a space.
func (w *writer) loadTwins(ctx context.Context) (*twins, error) {
	keys := w.table.keys()
	if len(keys) == 0 || keys[len(keys)-1].Kind != schema.Text {
		return nil, nil
	}
	rows, err := w.session.Texts(ctx, "SHOW PARTITIONS "+w.quoted)
	if errors.As(err, new(*hive.Refusal)) {
		// A server may limit such lists. A twin that is missed then stops the job, and no row is lost.
		w.env.Log.Warn("the table's partitions cannot be listed", "table", w.name, "error", err)
	} else if err != nil {
		return nil, fmt.Errorf("listing the partitions of %s: %w", w.name, err)
	}
	t := &twins{spaces: make(map[string]int, len(rows)), zone: w.zone}
	for _, row := range rows {
		name := strings.Join(files.PartitionValues(row[0]), "\x00")
		bare := strings.TrimRight(name, " ")
		t.spaces[bare] = len(name) - len(bare)
	}
	return t, nil
}

// admit notes the partition of a row, given the columns of the keys, unless that has a twin.
func (t *twins) admit(keys [][]record.Value, row int) error {
	t.name = t.name[:0]
	for i, column := range keys {
		if i > 0 {
			t.name = append(t.name, 0)
		}
		if column[row].IsNull() {
			t.name = append(t.name, filesystem.NullPartition...)
		} else {
			t.name = column[row].AppendKeyText(t.name, t.zone)
		}
	}
	bare := bytes.TrimRight(t.name, " ")
	spaces, found := t.spaces[string(bare)]
	if !found {
		t.spaces[string(bare)] = len(t.name) - len(bare)
	} else if spaces != len(t.name)-len(bare) {
		other := string(bare[bytes.LastIndexByte(bare, 0)+1:]) + strings.Repeat(" ", spaces)
		return fmt.Errorf("the partition %s differs from %q only in spaces at the end, and Hive cannot keep both; "+
			"take those off with trim()", keys[len(keys)-1][row], other)
	}
	return nil
}
