// Package doctest holds the tests that the jobs and the Go in the manual are valid. It carries no promise to other
// modules.
package doctest
