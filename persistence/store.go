// Package persistence keeps what a job must not lose. It carries no promise to other modules.
//
// A [Store] holds segments, which are named and immutable byte strings. A [Ledger] builds a map with atomic commits on
// top of a store. A [Spool] logs input that cannot be read again.
//
// Names on disk and error messages call a segment a "piece".
package persistence

import "errors"

// Store holds immutable segments, and one head that names the last commit. It is safe for concurrent use.
type Store interface {
	// Head returns the head that the last Commit wrote, or "" in a new store.
	Head() (string, error)
	// Commit makes every segment put so far durable, and then replaces the head in one durable write. It returns
	// [ErrFenced] if the head is no longer previous. After any other error, the head may or may not have changed.
	Commit(previous, head string) error
	// Put writes a segment, which can be read at once but may not be durable before Commit. Put does not keep data.
	Put(name string, data []byte) error
	// Get returns a segment, in the memory of buffer if buffer is large enough.
	Get(name string, buffer []byte) ([]byte, error)
	// ReadAt fills buffer with a segment's bytes from offset on. Its cost follows the length of buffer, and not that of
	// the segment. A segment that is missing or too short gives [ErrDamaged].
	ReadAt(name string, offset int64, buffer []byte) error
	// Delete frees segments, and ignores names that do not exist. A crash may bring deleted segments back.
	Delete(names []string) error
	// List returns the name of every segment.
	List() ([]string, error)
	Close() error
}

// TransientStore is a [Store] with a cheaper way to keep a segment that will soon be deleted.
type TransientStore interface {
	// PutTransient is Put for such a segment, with the same promises.
	PutTransient(name string, data []byte) error
}

// Errors of a store.
var (
	ErrFenced = errors.New("another owner has committed to this job's state")
	// ErrUnavailable reports an outage. Callers wait and retry for as long as the outage lasts.
	ErrUnavailable = errors.New("the cluster does not answer")
	ErrLocked      = errors.New("another process has this job's state open")
	ErrDamaged     = errors.New("the saved state is damaged")
	ErrVersion     = errors.New("the saved state has a format that this version of weir does not know")
)
