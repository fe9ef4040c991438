package sinks

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

func init() {
	plugin.Register[Files]("files", "Writes every row exactly once to numbered files in a folder.")
}

const (
	rollBytes = 128 << 20
	// mostOpenFiles bounds the descriptors that partitions take. Further files are opened for each write.
	mostOpenFiles = 64
)

// Files is the files sink.
type Files struct {
	Path        string         `weir:"path,main,required,path" doc:"The folder to write to, which is made if it is missing."`
	Roll        *time.Duration `weir:"roll" default:"1m" doc:"How long a file takes rows before it is finished and shown; 0s finishes one for each batch."`
	PartitionBy []string       `weir:"partition_by" doc:"Fields whose values name sub-folders, as field=value."`
	plugin.WriteOptions
}

// PlanSink implements [plugin.Sink].
func (s *Files) PlanSink(p *plugin.Planner) (plugin.SinkPlan, error) {
	path, pathErr := localFolder(s.Path)
	writing, formatErr := s.Plan(p)
	if err := errors.Join(pathErr, formatErr); err != nil {
		return plugin.SinkPlan{}, err
	}
	return plugin.SinkPlan{
		Destination: path,
		Promise:     plugin.ExactlyOnce, IgnoresIDs: true,
		Required: s.PartitionBy,
		Open: func(ctx context.Context, env *plugin.SinkEnv) (plugin.Writer, error) {
			folder, err := openFolder(ctx, path, env)
			if err != nil {
				return nil, err
			}
			return &filesWriter{
				folder: folder, writing: writing, roll: *s.Roll, batch: p.Batch, rollBytes: rollBytes,
				partitioner: partitioner{fields: s.PartitionBy, zone: p.Zone},
				parts:       map[string]*part{}, durable: folder.note.Sequence,
			}, nil
		},
	}, nil
}

func localFolder(path string) (string, error) {
	scheme, _, isURL := strings.Cut(path, "://")
	if !isURL {
		return filepath.Clean(path), nil
	}
	if scheme != "file" {
		return "", plugin.BadOption("path", "files cannot be written to %s://; give a local folder or a file:// URL", scheme)
	}
	u, err := url.Parse(path)
	if err != nil || u.Host != "" && u.Host != "localhost" || u.Path == "" || u.RawQuery != "" || u.Fragment != "" {
		return "", plugin.BadOption("path", "%q names no local folder; write file:///absolute/path, or a plain path", path)
	}
	if filepath.VolumeName(u.Path[1:]) != "" {
		u.Path = u.Path[1:] // file:///C:/out
	}
	return filepath.Clean(u.Path), nil
}

// filesWriter fills one hidden file per partition. They are finished together, since any delivery may have rows in
// all of them.
type filesWriter struct {
	folder      *folder
	writing     *plugin.Writing
	partitioner partitioner
	roll, batch time.Duration
	rollBytes   int

	// parts has the unfinished files, by sub-folder.
	parts     map[string]*part
	openFiles int
	began     time.Time
	size      int
	// due says that the parts are to be finished before any more is written.
	due              bool
	written, durable uint64
	// spare is the largest buffer that a part has given back.
	spare   []byte
	touched []*part
}

// part is an unfinished file.
type part struct {
	encoder plugin.Encoder
	pending []byte
	// hidden is its name, or empty until there is something to write.
	hidden string
	file   *os.File
}

func (w *filesWriter) Write(ctx context.Context, d *plugin.Delivery) (plugin.Receipt, error) {
	if w.due {
		if err := w.finish(ctx); err != nil {
			return plugin.Receipt{}, err
		}
	}
	var refused []plugin.RefusedRow
	if d.Sequence > max(w.written, w.durable) {
		refused = w.encode(d.Blocks)
		if err := w.store(); err != nil {
			return plugin.Receipt{}, err
		}
		w.written = d.Sequence
	}
	w.due = w.isDue(d)
	// Committed rows never come again, so the engine hears of refusals first where that can be arranged.
	if d.Flush || w.size == 0 || w.due && len(refused) == 0 {
		if err := w.finish(ctx); err != nil {
			return plugin.Receipt{}, err
		}
	}
	return plugin.Receipt{Durable: w.durable, Refused: refused}, nil
}

func (w *filesWriter) isDue(d *plugin.Delivery) bool {
	age := time.Since(w.began)
	switch {
	case w.size >= w.rollBytes:
		return true
	case d.EndsBatch:
		// The next chance may be a whole batch away.
		return age+w.batch >= w.roll
	default:
		return w.roll > 0 && age >= w.roll
	}
}

func (w *filesWriter) encode(blocks []*record.Block) (refused []plugin.RefusedRow) {
	for i, block := range blocks {
		refuse := func(row int, reason error) {
			refused = append(refused, plugin.RefusedRow{Block: i, Row: row, Reason: reason})
		}
		w.partitioner.split(block, refuse, func(subfolder string, rows *record.Block, refuse func(int, error)) {
			p := w.parts[subfolder]
			if p == nil {
				p = &part{encoder: w.writing.NewEncoder()}
				w.parts[subfolder] = p
			}
			if len(p.pending) == 0 {
				w.touched = append(w.touched, p)
			}
			if p.pending == nil {
				p.pending, w.spare = w.spare, nil
			}
			p.pending = p.encoder.Append(p.pending, rows, refuse)
		})
	}
	return refused
}

// store moves what was encoded to the hidden files.
func (w *filesWriter) store() error {
	for _, p := range w.touched {
		if len(p.pending) > 0 {
			if err := w.append(p); err != nil {
				return err
			}
		}
		if cap(p.pending) > cap(w.spare) {
			w.spare = p.pending[:0]
		}
		p.pending = nil
	}
	w.touched = w.touched[:0]
	return nil
}

func (w *filesWriter) append(p *part) error {
	if err := w.open(p); err != nil {
		return err
	}
	if _, err := p.file.Write(p.pending); err != nil {
		return err
	}
	if w.size == 0 {
		w.began = time.Now()
	}
	w.size += len(p.pending)
	if len(p.pending) >= writebackBytes {
		startWriteback(p.file)
	}
	if w.openFiles > mostOpenFiles {
		return w.close(p)
	}
	return nil
}

// writebackBytes is the size of a write from which the disk is set to work at once, leaving less for the final sync.
const writebackBytes = 128 << 10

func (w *filesWriter) open(p *part) (err error) {
	if p.file != nil {
		return nil
	}
	flags := os.O_WRONLY | os.O_APPEND
	if p.hidden == "" {
		p.hidden, flags = w.folder.newHiddenName(), flags|os.O_CREATE|os.O_EXCL
	}
	if p.file, err = os.OpenFile(w.folder.join(p.hidden), flags, 0o666); err == nil {
		w.openFiles++
	}
	return err
}

func (w *filesWriter) close(p *part) error {
	file := p.file
	if file == nil {
		return nil
	}
	p.file = nil
	w.openFiles--
	return file.Close()
}

// finish makes all that was written durable and visible.
func (w *filesWriter) finish(ctx context.Context) error {
	var moves []move
	for subfolder, p := range w.parts {
		if p.hidden == "" {
			continue
		}
		if err := w.open(p); err != nil {
			return err
		}
		if err := errors.Join(p.file.Sync(), w.close(p)); err != nil {
			return err
		}
		moves = append(moves, move{Hidden: p.hidden, Subfolder: subfolder, Extension: w.writing.Extension})
	}
	// From here a commit may name the files, even one that reports an error, so Close must leave them.
	clear(w.parts)
	w.size, w.due = 0, false
	if len(moves) > 0 {
		if err := w.folder.publish(ctx, w.written, moves); err != nil {
			return fmt.Errorf("finishing a file in %s: %w", w.folder.path, err)
		}
	}
	w.durable = max(w.durable, w.written)
	return nil
}

func (w *filesWriter) Close() error {
	var errs []error
	for _, p := range w.parts {
		if p.hidden != "" {
			errs = append(errs, w.close(p), removeIfThere(w.folder.join(p.hidden)))
		}
	}
	clear(w.parts)
	return errors.Join(errs...)
}
