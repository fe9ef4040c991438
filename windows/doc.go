// Package windows decides which windows a record belongs to, when their rows are emitted, and when their state is
// dropped. It does not know what a window holds: that is a [Cell]. Times are Unix nanoseconds.
//
// A record passes through the package in this order:
//
//   - [Options.Plan] checks a step's window options and gives a [Spec], which has one [Kind].
//   - In a router, an [Assigner] finds the record's pane, and an [Envelope] carries that pane to the operator.
//   - In an operator, [Panes] has a table for each pane, and drops the tables that have expired.
//   - [Spec.NewOperator] gives the operator that merges cells and emits each window's rows: see tumbling.go, sliding.go
//     and sessions.go. Steps that keep whole rows, such as top and join, use Panes directly.
//
// A pane is the span of time whose records are stored together: a whole window if windows do not overlap, and otherwise
// one step of the [Grid]. The watermark closes windows. The expiry watermark ([keyed.Progress.Expiry]) follows
// behind, and lets closed windows be dropped. A retraction takes back a row that was sent earlier.
//
// A new kind of window needs a Kind, a case in each of Options.Plan, Assigner.paneAt and Spec.NewOperator, and a file
// for its operator.
package windows
