// Package reducers holds the option structs of the built-in steps that keep state by key, and registers them.
//
// Each struct only hands its options to a package under internal/, which plans and runs the step. A new reducer is such
// a package, with a plan, a router and an operator, and one file here. dedupe is the smallest to copy.
package reducers
