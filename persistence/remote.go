package persistence

// Remote is a [Store] on other machines, of whose segments this machine keeps copies.
type Remote interface {
	Store
	// Refetch is Get for a segment whose copy on this machine is damaged. It replaces that copy.
	Refetch(name string, buffer []byte) ([]byte, error)
}
