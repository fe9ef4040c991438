// Package e2e has only tests, which run weir as its users do: as a process, with job files, signals and kills. The test
// binary is weir too, so the race detector covers the children.
package e2e
