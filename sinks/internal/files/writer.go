package files

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

const (
	rollBytes = 128 << 20
	// mostHeld bounds what all partitions together keep in memory.
	mostHeld = 32 << 20
)

// filesWriter fills hidden files, one at a time for each partition. They are finished together, since any delivery
// may have rows in all of them.
type filesWriter struct {
	Output
	folder      *folder
	partitioner partitioner
	extension   string
	rollBytes   int
	packer      packer

	newEncoder func() spi.FileEncoder
	// schema is nil for a format that has none. foundEmpty says that the folder had no file to take one from.
	schema     spi.FolderSchema
	foundEmpty bool
	sample     sample

	// parts has the partitions that had rows in these files or the last, by sub-folder.
	parts  map[string]*part
	drafts []*draft
	began  time.Time
	// stored counts the bytes in the drafts, and held those still in memory.
	stored, held     int
	written, durable uint64
	// spare is the largest buffer that a part has given back.
	spare   []byte
	touched []*part
}

// part is the unfinished file of a partition.
type part struct {
	subfolder string
	encoder   spi.FileEncoder
	pending   []byte
	// draft is nil until there is something to write.
	draft *draft
	// held is its share of the writer's.
	held int
	// touched says that it has rows of the delivery in hand, and used of any since files were last finished.
	touched, used bool
	// begun says that the file has been given its columns.
	begun bool
}

func (w *filesWriter) Write(ctx context.Context, d *spi.Delivery) (spi.Receipt, error) {
	defer filesystem.Obey(ctx, w.folder.system)()
	if d.Sequence > max(w.written, w.durable) {
		if w.empty() {
			w.began = time.Now()
		}
		if err := w.add(ctx, d); err != nil {
			return spi.Receipt{}, err
		}
		w.written = d.Sequence
	}
	if d.Flush || w.empty() && w.durable < w.written || !w.empty() && w.isDue(d) {
		if err := w.finish(ctx); err != nil {
			return spi.Receipt{}, fmt.Errorf("finishing a file in %s: %w", w.Location, err)
		}
	}
	return spi.Receipt{Durable: w.durable}, nil
}

func (w *filesWriter) empty() bool { return w.size() == 0 }

func (w *filesWriter) size() int { return w.stored + w.held + w.sample.size }

func (w *filesWriter) isDue(d *spi.Delivery) bool {
	age := time.Since(w.began)
	switch {
	case w.size() >= w.rollBytes:
		return true
	case d.EndsBatch && !d.Behind:
		// The next chance may be a whole batch away. A sink that is behind would never catch up with a file for each.
		return age+w.Batch >= w.Roll
	default:
		return w.Roll > 0 && age >= w.Roll
	}
}

// add takes a delivery's rows.
func (w *filesWriter) add(ctx context.Context, d *spi.Delivery) error {
	if d.Prepared != nil {
		return w.take(d.Prepared)
	}
	refused, err := w.encode(d.Blocks)
	if err == nil {
		err = w.folder.env.Refuse(ctx, refused)
	}
	if err == nil && w.learning() {
		err = w.keepDeclared(ctx)
	}
	return err
}

func (w *filesWriter) encode(blocks []*record.Block) (refused []spi.RefusedRow, err error) {
	refused = w.partitioner.splitAll(slices.All(blocks), func(subfolder string, rows *record.Block, refuse func(int, error)) {
		if w.learning() {
			w.sample.add(subfolder, w.schema.Learn(rows, refuse))
		} else if err == nil {
			err = w.append(subfolder, rows, refuse)
		}
	})
	if spillErr := w.sample.spill(); spillErr != nil {
		w.folder.warn("with no temporary file, the rows so far decide the folder's types", "error", spillErr)
		err = w.settleSchema()
	}
	if err != nil {
		return nil, err
	}
	return refused, w.settle()
}

// append gives rows to a partition's encoder, and starts another file wherever the encoder asks for one.
func (w *filesWriter) append(subfolder string, rows *record.Block, refuse func(int, error)) error {
	p := w.begin(subfolder, rows)
	for next := 0; ; {
		p.pending, next = p.encoder.Append(p.pending, rows, next, refuse)
		if next == rows.Len {
			return nil
		}
		if err := w.end(p); err != nil {
			return err
		}
	}
}

// begin returns a partition's file, and gives that the folder's columns if these are its first rows.
func (w *filesWriter) begin(subfolder string, rows *record.Block) *part {
	p := w.touch(subfolder)
	if w.order != nil && !p.begun {
		p.pending, _ = p.encoder.Append(p.pending, w.order.opening(rows), 0, nil)
		p.begun = !rows.Removed
	}
	return p
}

func (w *filesWriter) touch(subfolder string) *part {
	p := w.parts[subfolder]
	if p == nil {
		p = &part{subfolder: subfolder, encoder: w.newEncoder()}
		w.parts[subfolder] = p
	}
	if !p.touched {
		p.touched, p.used, w.touched = true, true, append(w.touched, p)
	}
	if p.pending == nil && (w.compression == nil || len(w.parts) == 1) { // A part that gathers would keep it for long.
		p.pending, w.spare = w.spare, nil
	}
	return p
}

// settle moves to the drafts what is ready, or everything if too much is in memory.
func (w *filesWriter) settle() error {
	for _, p := range w.touched {
		if p.touched = false; w.compression != nil && len(p.pending) < memberBytes {
			w.count(p)
		} else if err := w.store(p); err != nil {
			return err
		}
	}
	if w.touched = w.touched[:0]; w.held <= mostHeld {
		return nil
	}
	for _, p := range w.parts {
		p.pending = p.encoder.Spill(p.pending)
		if err := w.store(p); err != nil {
			return err
		}
	}
	return nil
}

func (w *filesWriter) count(p *part) {
	held := len(p.pending) + p.encoder.Held()
	w.held, p.held = w.held+held-p.held, held
}

// store moves a part's pending bytes to its draft.
func (w *filesWriter) store(p *part) (err error) {
	data := p.pending
	if cap(data) > cap(w.spare) {
		w.spare = data[:0]
	}
	p.pending = nil
	if w.count(p); len(data) == 0 {
		return nil
	}
	if w.compression != nil {
		data, err = w.packer.pack(data)
		if err != nil {
			return err
		}
	}
	return w.write(p, data)
}

// write appends bytes to a part's draft as they are.
func (w *filesWriter) write(p *part, data []byte) (err error) {
	if len(data) == 0 {
		return nil
	}
	if p.draft == nil {
		if p.draft, err = w.folder.create(p.subfolder, w.extension); err != nil {
			return err
		}
		w.drafts = append(w.drafts, p.draft)
	}
	w.stored += len(data)
	_, err = p.draft.Write(data)
	return err
}

// end completes a part's file. Further rows start another.
func (w *filesWriter) end(p *part) (err error) {
	if p.pending, err = p.encoder.Finish(p.pending); err == nil {
		err = w.store(p)
	}
	p.draft, p.begun = nil, false
	return err
}

// finish makes all that was written durable and visible.
func (w *filesWriter) finish(ctx context.Context) error {
	if w.sample.size > 0 {
		if err := w.settleSchema(); err != nil {
			return err
		}
	}
	for subfolder, p := range w.parts {
		if !p.used {
			delete(w.parts, subfolder)
		} else if err := w.end(p); err != nil {
			return err
		}
		p.used = false
	}
	if len(w.drafts) > 0 {
		moves, err := w.folder.prepare(w.drafts)
		if err != nil {
			return err
		}
		// From here a commit may name the files, even one that reports an error, so Close must leave them.
		w.drafts, w.stored = nil, 0
		if err := w.folder.publish(ctx, w.written, moves); err != nil {
			return err
		}
	}
	w.durable = max(w.durable, w.written)
	return nil
}

// tidyTimeout is how long Close tries to remove files from a server. The next writer removes the rest.
const tidyTimeout = 3 * time.Second

func (w *filesWriter) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), tidyTimeout)
	defer cancel()
	defer filesystem.Obey(ctx, w.folder.system)()
	w.sample.discard()
	var errs []error
	for _, d := range w.drafts {
		if err := d.Discard(); !filesystem.IsOutage(err) {
			errs = append(errs, err)
		}
	}
	w.drafts = nil
	return errors.Join(append(errs, w.folder.system.Close())...)
}
