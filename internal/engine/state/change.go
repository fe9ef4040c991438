package state

import (
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

// change is what logs and runs consist of. It is stored as the operation, the key group, the key and the value. The
// key's hash is worked out again from its text and group.
type change struct {
	key    keyed.Key
	value  []byte
	op     byte // 0 stands for no change at all
	marked bool
}

// The operations. These numbers are stored.
const (
	opPut = iota + 1
	opDelete
	opAppend        // only in logs
	opMarked = 0x80 // added to opPut and opAppend
)

func (c *change) appendTo(dst []byte) []byte {
	op := c.op
	if c.marked {
		op |= opMarked
	}
	dst = append(dst, op, c.key.Group())
	dst = record.AppendBytes(dst, c.key.Text)
	return record.AppendBytes(dst, c.value)
}

// read leaves out all of the key's hash but its group, since a search only compares texts. See [change.rehash].
func (c *change) read(r *record.Reader, marksCount bool) {
	op := r.Byte()
	c.op = op &^ opMarked
	c.marked = marksCount && op&opMarked != 0
	c.key.Hash = uint32(r.Byte()) * GroupHashes
	c.key.Text = r.Text()
	c.value = r.Bytes()
}

func (c *change) rehash() { c.key = keyed.KeyIn(c.key.Group(), c.key.Text) }

// set makes the change that of an entry.
func (c *change) set(e entry, marked bool) {
	c.key = e.key()
	c.value = e.value()
	c.marked = marked
	c.op = opPut
	if e.isTombstone() {
		c.op = opDelete
	}
}
