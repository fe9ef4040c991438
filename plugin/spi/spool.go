package spi

import (
	"context"
	"io"
)

// Spool keeps input that cannot be read again until it is committed. Its methods may be called at the same time.
type Spool interface {
	// Copy cuts r into records and keeps them, until r ends; it then returns nil. It blocks while the spool is full. A
	// last record with no end counts if r ends with [io.EOF], and after any other error is a dead letter. Copy returns
	// once ctx ends even if r blocks.
	Copy(ctx context.Context, source string, r io.Reader) error
	// Keep keeps a chunk that a framing.Packer has filled, whole or not at all. It blocks while the spool is full, and
	// the caller may use the chunk again afterwards.
	Keep(ctx context.Context, chunk *Chunk) error
	// Sync returns when all that was kept so far is durable, so that it may be acknowledged. In a cluster that means
	// committed, so that the input survives the loss of this node. Calls at the same time share the work.
	Sync(ctx context.Context) error
	// Up says that the source is reached, which ends an outage in the job's status.
	Up()
}
