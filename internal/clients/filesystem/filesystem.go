// Package filesystem gives one interface to the places that hold files. The local disk is built in, and each package
// below this one registers the schemes of another.
package filesystem

import (
	"errors"
	"io"
	"io/fs"
	"time"
)

// System is a connection to a place that holds files. Paths are absolute and use slashes. An error is an
// [fs.PathError], which for a missing path is [fs.ErrNotExist]. Its methods may be called at the same time.
type System interface {
	// List calls visit, in any order, for what is in a folder and has a name that starts with prefix.
	List(folder, prefix string, visit func(Entry)) error
	// Stat follows symbolic links.
	Stat(path string) (Info, error)
	// Open also describes the very file that it opened. listed is what a listing said of it, or zero. A system may take
	// that on trust to save a request, and reads then fail with [ErrChanged] if it no longer holds.
	Open(path string, listed Info) (File, Info, error)

	// MakeFolder makes a folder, and those above it, unless it is there.
	MakeFolder(path string) error
	// Create starts a file under a name that was never used.
	Create(path string) (Draft, error)
	// Rename durably moves a finished draft, and makes the folder that it moves to. It fails with [fs.ErrExist] if the
	// name is taken. Calling it again completes a rename that was cut short; after a whole one it gives [fs.ErrNotExist].
	Rename(from, to string) error
	// Replace gives path new contents, for its owner only. Even after a crash it holds the old or all of the new.
	Replace(path string, write func(io.Writer) error) error
	// Remove removes a file, if it is there.
	Remove(path string) error

	// Close makes calls to a server fail, those under way too. It may be called more than once.
	Close() error
}

// Store is a system whose folders are only the slashes in its files' names, and that charges for each request.
type Store interface {
	// Walk is List for all the files below a folder. Their names are paths from there. If the folder has been
	// marked as one, it is given too, with an empty name.
	Walk(folder, prefix string, visit func(Entry)) error
}

// File is an open file, for one goroutine at a time. Reads that follow on from each other are the fastest.
type File interface {
	io.ReaderAt
	io.Closer
}

// Draft is a file that is being written, for one goroutine at a time. There may be any number of them.
type Draft interface {
	io.Writer
	// Finish returns when all is durable under the draft's name.
	Finish() error
	// Discard removes the file, finished or not.
	Discard() error
}

// Entry is something in a folder.
type Entry struct {
	Name string
	// Info has only the Type, which may be that of a link, unless Complete is set.
	Info
	Complete bool
}

// Info describes a file or a folder.
type Info struct {
	ID     Identity
	Stamp  Stamp
	Device uint64
	// Type is 0 for a regular file.
	Type fs.FileMode
	// Unfinished says that a writer has the file open, and that its size may lag. Only Open tells, and only on HDFS.
	Unfinished bool
}

// Identity stays with a file when it is renamed, except in a [Store]. Its layout is part of stored positions.
type Identity struct {
	Inode uint64
	// Origin is the time of birth, which tells a reused inode apart and outlasts a remount, or failing that the device.
	Origin int64
}

// Stamp changes when a file does. Its times are Unix nanoseconds, but in a [Store], Changed is a negative number that
// stands for the content. Its layout is part of stored positions.
type Stamp struct{ Size, Modified, Changed int64 }

// Reliable reports whether a write after now is sure to give another stamp, which the coarse clocks of file systems
// do not promise for a file that was just written.
func (s Stamp) Reliable(now time.Time) bool {
	last, grain := max(s.Modified, s.Changed), 20*time.Millisecond
	if last%int64(time.Second) == 0 {
		grain = 2 * time.Second
	}
	return s.Changed < 0 || now.Sub(time.Unix(0, last)).Abs() > grain
}

// ErrChanged says that a file is no longer what a listing saw.
var ErrChanged = errors.New("the file changed while it was read")

// Outage is a failure that may pass by itself. It hides its cause from [errors.Is], so that the end of a connection is
// never taken for the end of a file.
type Outage struct{ Cause error }

func (o Outage) Error() string { return o.Cause.Error() }

// IsOutage reports whether err is or wraps an [Outage].
func IsOutage(err error) bool { return errors.As(err, new(Outage)) }

// Explained returns an error that is kind, such as [fs.ErrPermission], in other words.
func Explained(kind error, words string) error { return explained{kind, words} }

type explained struct {
	kind  error
	words string
}

func (e explained) Error() string { return e.words }
func (e explained) Unwrap() error { return e.kind }
