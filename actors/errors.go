package actors

import (
	"errors"
	"fmt"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
)

// Errors with which a job ends.
var (
	ErrAborted     = errors.New("the job was cut short; it resumes from its last commit")
	ErrLeft        = errors.New("the job has left this node")
	ErrInterrupted = errors.New("stopped before the end of the input, so the results are incomplete")
)

// errHandedOver ends a generation so that the next can start at once, on other nodes or with a replay.
var errHandedOver = errors.New("the job's nodes have changed")

// incompleteStop ends a job that was stopped, and has left work for its next start.
type incompleteStop string

func (e incompleteStop) Error() string { return string(e) }

func isIncompleteStop(err error) bool {
	return errors.Is(err, ErrInterrupted) || errors.As(err, new(incompleteStop))
}

// isRecoverable reports whether another generation might get past an error.
func isRecoverable(err error) bool {
	finals := []error{
		ErrAborted, ErrLeft, ErrInterrupted, persistence.ErrDamaged, persistence.ErrVersion, persistence.ErrFenced,
	}
	for _, final := range finals {
		if errors.Is(err, final) {
			return false
		}
	}
	return !spi.IsFatal(err) && !errors.As(err, new(job.Problems))
}

// failureOf keeps the text of a node's error, and what decides about recovery.
func failureOf(node string, err error) message.Failure {
	failure := message.Failure{
		Cause:       fmt.Sprintf("on node %s: %v", node, err),
		Fatal:       !isRecoverable(err),
		Unavailable: errors.Is(err, persistence.ErrUnavailable),
	}
	errors.As(err, &failure.Loss)
	return failure
}

// errorOf is the inverse of [failureOf].
func errorOf(failure message.Failure) error {
	switch {
	case failure.Loss != nil:
		return failure.Loss
	case failure.Unavailable:
		return remoteError{text: failure.Cause, kind: persistence.ErrUnavailable}
	case failure.Fatal:
		return spi.Fatal(errors.New(failure.Cause))
	}
	return errors.New(failure.Cause)
}

type remoteError struct {
	text string
	kind error
}

func (e remoteError) Error() string { return e.text }
func (e remoteError) Unwrap() error { return e.kind }
