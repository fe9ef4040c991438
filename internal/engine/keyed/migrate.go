package keyed

import "github.com/weir/weir/plugin/spi"

// Migrator is an [Operator] whose state meant something else in format 1.
type Migrator interface {
	// Migrate brings state of format 1 up to date, before any other call. It may emit corrections.
	Migrate()
}

// Recoverable is a [Reducer] that can read state of format 1 without the job file that made the state. When an edit
// deletes the step, the engine needs this to retract the step's rows.
type Recoverable interface {
	// Former rebuilds the step from the Computes and Parts of its saved [ReducerPlan], if it recognises them.
	Former(computes string, parts []string) (former FormerStep, ok bool)
}

// FormerStep is a step that gives the rows of an old state.
type FormerStep struct {
	spi.Step
	// Clock is the clock of the step's input.
	Clock spi.TimeKind
	// Zone is the job's zone, if the rows depend on it.
	Zone string
}
