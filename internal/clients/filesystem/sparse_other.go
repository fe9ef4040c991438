//go:build !linux && !darwin && !freebsd

package filesystem

// NextData returns the given offset, since holes are not looked for on this system.
func NextData(_ File, offset int64) int64 { return offset }
