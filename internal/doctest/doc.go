// Package doctest holds the test that the jobs in the manual are valid. It carries no promise to other modules.
package doctest
