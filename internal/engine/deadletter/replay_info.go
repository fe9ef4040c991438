package deadletter

import (
	"encoding/binary"

	"github.com/weir/weir/record"
)

// ReplayInfo is what a replay needs beside the record. The zero value is that of a letter which cannot be replayed.
type ReplayInfo struct {
	// Producer names the receiver or reducer that the record came from. It is empty for a row that a sink refused.
	Producer string
	// After names the step that gave the record. It is empty for input that the receiver could not read.
	After string
	// Dialect is the header of such input, and Meta the encoded object of the fields that the receiver adds to it.
	Dialect, Meta string
	// ID is the record's identity, and RowID that of the reducer's row which the record was made from.
	ID, RowID string
	// Time is the record's time if Timed, and Start is the start of its window if Windowed.
	Time, Start     int64
	Timed, Windowed bool
	// Removed says that the record is a retraction, and Final that its window had closed.
	Removed, Final bool
}

// WithRow adds what a block knows of one of its rows.
func (r ReplayInfo) WithRow(block *record.Block, row int) ReplayInfo {
	r.Removed = block.Removed
	r.Timed = block.Times != nil
	r.Windowed = block.Starts != nil
	if block.IDs != nil {
		r.ID = block.IDs[row]
	}
	if r.Timed {
		r.Time = block.Times[row]
	}
	if r.Windowed {
		r.Start = block.Starts[row]
	}
	return r
}

// block is the inverse of [ReplayInfo.WithRow].
func (r ReplayInfo) block(whole record.Value) *record.Block {
	block := &record.Block{Len: 1, Removed: r.Removed}
	for _, field := range whole.Fields() {
		block.Fields = append(block.Fields, field.Name)
		block.Columns = append(block.Columns, []record.Value{field.Value})
	}
	if r.ID != "" {
		block.IDs = []string{r.ID}
	}
	if r.Timed {
		block.Times = []int64{r.Time}
	}
	if r.Windowed {
		block.Starts = []int64{r.Start}
	}
	return block
}

// texts and flags list the fields in the order in which they are stored.
func (r *ReplayInfo) texts() []*string {
	return []*string{&r.Producer, &r.After, &r.Dialect, &r.ID, &r.RowID}
}

func (r *ReplayInfo) flags() []*bool { return []*bool{&r.Timed, &r.Windowed, &r.Removed, &r.Final} }

func (r ReplayInfo) encode() record.Value {
	var flags byte
	for i, flag := range r.flags() {
		if *flag {
			flags |= 1 << i
		}
	}
	data := []byte{flags}
	data = binary.AppendVarint(data, r.Time)
	data = binary.AppendVarint(data, r.Start)
	for _, s := range r.texts() {
		data = record.AppendBytes(data, *s)
	}
	data = append(data, r.Meta...)
	return record.Text(record.View(data))
}

func replayInfoOf(letter record.Value) ReplayInfo {
	var r ReplayInfo
	reader := record.NewReader([]byte(text(letter, infoMember)))
	flags := reader.Byte()
	for i, flag := range r.flags() {
		*flag = flags&(1<<i) != 0
	}
	r.Time = reader.Varint()
	r.Start = reader.Varint()
	for _, s := range r.texts() {
		*s = reader.Text()
	}
	r.Meta = string(reader.Rest())
	return r
}
