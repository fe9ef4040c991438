// Package persistence keeps what a job must not lose: immutable pieces, the commits that name them, and the spool of
// input that cannot be read again. It carries no promise to other modules.
package persistence

import "errors"

// Store holds immutable pieces, and one head that names the last commit. Its methods may be called at the same time.
type Store interface {
	// Head returns what the last Commit wrote, or "" in a new store.
	Head() (string, error)
	// Commit makes every piece put so far durable, and then replaces the head, if it is still previous, in one durable
	// write. After any error but [ErrFenced], it is unknown whether that happened.
	Commit(previous, head string) error
	// Put writes a piece, which can be read at once. It does not keep data.
	Put(name string, data []byte) error
	// Get returns a piece, in the memory of buffer if that is large enough.
	Get(name string, buffer []byte) ([]byte, error)
	// Delete frees pieces, some of which may not exist. A crash may bring them back.
	Delete(names []string) error
	// List names every piece.
	List() ([]string, error)
	Close() error
}

// Errors of a store.
var (
	ErrFenced = errors.New("another owner has committed to this job's state")
	// ErrUnavailable is an outage, which is waited out for as long as it lasts.
	ErrUnavailable = errors.New("the cluster does not answer")
	ErrLocked      = errors.New("another process has this job's state open")
	ErrDamaged     = errors.New("the saved state is damaged")
	ErrVersion     = errors.New("the saved state has a format that this version of weir does not know")
)
