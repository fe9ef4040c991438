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

// read takes the first of some changes, which have passed their checksum, and returns the rest. It leaves out all of the
// key's hash but its group. See [change.rehash].
func (c *change) read(changes []byte, marksCount bool) (rest []byte) {
	c.op = changes[0] &^ opMarked
	c.marked = marksCount && changes[0]&opMarked != 0
	c.key.Hash = uint32(changes[1]) * GroupHashes
	text, rest := cutSized(changes[2:])
	c.key.Text = record.View(text)
	c.value, rest = cutSized(rest)
	return rest
}

// findChange returns changes from that of a key on, or nil.
func findChange(changes []byte, key keyed.Key) []byte {
	for len(changes) > 0 {
		text, rest := cutSized(changes[2:])
		if string(text) == key.Text && changes[1] == key.Group() {
			return changes
		}
		_, changes = cutSized(rest)
	}
	return nil
}

// cutSized reads what [record.AppendBytes] wrote. It is small enough to be inlined, unlike a [record.Reader].
func cutSized(data []byte) (sized, rest []byte) {
	size, start := 0, 0
	for more := true; more; start++ {
		size |= int(data[start]&0x7f) << (7 * start)
		more = data[start] >= 0x80
	}
	end := start + size
	return data[start:end:end], data[end:]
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
