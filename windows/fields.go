package windows

// The fields in which a row has its window's bounds.
const (
	StartField = "window_start"
	EndField   = "window_end"
)

// IsField reports whether name is [StartField] or [EndField].
func IsField(name string) bool { return name == StartField || name == EndField }
