package spi

import "errors"

// Loss is the way in which a destination has lost rows that were durable there. Rows that expire, and single rows that
// others delete, are not a loss.
//
// If the job's state holds every row that was written, the engine makes the sink a new instance and sends them again.
// Otherwise the job fails, and names `--reset STEP`.
type Loss uint8

// The kinds of loss.
const (
	NoLoss Loss = iota
	// Lost means that the destination has none of the rows, as when a table was dropped or emptied.
	Lost
	// PartlyLost means that the destination may still hold some rows as they were last written, as when it has lost
	// only its marker. The new instance first gets the output that was undelivered, whose removals may be of those
	// rows.
	PartlyLost
	// Reverted means that the destination has gone back to an earlier state, as after a restore from a snapshot. It may
	// hold rows that were removed since, so it is filled again only if the job has never removed a row.
	Reverted
)

type lossError struct {
	error
	kind Loss
	own  bool
}

func (e lossError) Unwrap() error { return e.error }

// Wrap returns a [Fatal] error by which Open or a writer reports the loss. The engine adds what to do about it, so err
// says only what happened.
func (l Loss) Wrap(err error) error { return lossError{error: Fatal(err), kind: l} }

// WrapOwn is [Loss.Wrap] for a destination that still bears this instance's mark. The mark proves that this is the
// destination that was written to, or a copy of it, even if an edit has changed the address. Otherwise a loss after
// such an edit is taken to mean that the destination is new.
func (l Loss) WrapOwn(err error) error { return lossError{error: Fatal(err), kind: l, own: true} }

// IsOwnLoss reports whether err comes from [Loss.WrapOwn].
func IsOwnLoss(err error) bool {
	var loss lossError
	return errors.As(err, &loss) && loss.own
}

// LossOf returns the loss that err reports, or [NoLoss].
func LossOf(err error) Loss {
	loss, _ := errors.AsType[lossError](err)
	return loss.kind
}
