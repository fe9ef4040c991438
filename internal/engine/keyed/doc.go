// Package keyed has what a reducer implements, and the keyed state that the engine gives it.
//
// A [Reducer] plans two halves. Its [Router] runs before the shuffle, and turns rows into keyed messages. Its
// [Operator] runs where the keys are owned, applies the messages to a [State], and emits rows.
//
// [KeyReader], [KeyIndex], [KeyList], [Timers], [Series] and [Agenda] are tools that several reducers share.
package keyed
