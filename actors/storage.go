package actors

// What a job keeps its state on, as [StorageHealth] names it.
const (
	StorageDisk      = "disk"
	StorageJetStream = "jetstream"
)

// StorageHealth is the record of outages of something that holds a job's state.
type StorageHealth struct {
	What string `json:"what"`
	Health
}
