// Package doctest holds the tests that the jobs and the Go in the manual are valid.
package doctest
