package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
)

// reader lists its path, reads the files that have something new one after another, and lists again. It is in one
// file at a time, and reads it no further than it was at the listing, so a busy file holds up no other. Other cores
// may read [ranges] ahead of it.
type reader struct {
	*catalog
	reading *spi.Reading
	settle  time.Duration
	meta    bool
	// For a format with fixed fields, partitions has the keys that the plan has, and unplanned those found since.
	partitions []string
	unplanned  map[string]bool

	pace pace
	// stale says that it is time for a listing.
	stale bool
	queue []*file
	// queued is how many bytes of the queued files are unread.
	queued int64
	// unread has the queued files that hold no split, by path.
	unread  map[string]*file
	current *visit
	ranges  ranges
	// stranded has the splits whose end is to be taken from memory.
	stranded []*split
	// missing says why the path names nothing.
	missing error
	// pathProved says that a store has had objects at the path, and pathDoubted that the status says it has none.
	pathProved, pathDoubted bool

	// A finite run reads each file up to its goal, which is its size at the start. owed has the paths of the
	// unfinished ones, whose rotations are read in their place.
	goals map[filesystem.Identity]int64
	owed  map[string]bool
	// unsettled says that a finite run has to look again, and announced that it has said so.
	unsettled, announced bool
}

// recallHeader shows the format the oldest file of earlier runs, so that it can warn of a header unlike that file's.
func (r *reader) recallHeader() {
	var oldest *split
	for s := range r.orphans {
		if len(s.state) > 0 && (oldest == nil || s.number < oldest.number) {
			oldest = s
		}
	}
	if oldest != nil && r.reading.Headed {
		_, _ = framing.NewCutter(r.reading, r.env.Projection, oldest.Offset, oldest.state) // Damage shows when the file is read.
	}
}

func (r *reader) finite() bool { return r.env.Mode != spi.Follow }

// Read implements [spi.Reader].
func (r *reader) Read(ctx context.Context, chunk *spi.Chunk) error {
	if !r.location.Local() {
		defer filesystem.Obey(ctx, r.system)()
	}
	listed := false
	for ctx.Err() == nil {
		switch {
		case r.outage != nil:
			return r.outage
		case r.current != nil:
			filled, err := r.cut(ctx, chunk)
			if spi.IsFatal(err) {
				return err
			} else if err != nil {
				r.fail(err)
			}
			if filled {
				if chunk.Unread = r.queued; r.current != nil {
					chunk.Unread += r.current.unread()
				}
				r.save(chunk)
				return nil
			}
		case len(r.stranded) > 0:
			filled, err := r.cutStranded(chunk)
			if filled {
				r.save(chunk)
			}
			if filled || err != nil {
				return err
			}
		case len(r.queue) > 0:
			r.openNext()
		case !listed && (r.stale || !r.finite() && r.pace.due(r.system)):
			listed = true
			if err := r.scan(time.Now()); err != nil {
				return err
			}
		case len(r.unsaved) > 0:
			r.save(chunk)
			return nil
		default:
			return r.outcome()
		}
	}
	return ctx.Err()
}

func (r *reader) openNext() {
	if !r.location.Local() {
		r.fetchAhead()
	}
	next := r.queue[0]
	r.queue, r.queued = r.queue[1:], max(0, r.queued-next.unread())
	delete(r.unread, next.path)
	if err := r.open(next); err != nil {
		r.fail(err)
	}
	if r.current == nil {
		r.ranges.leave(next)
	}
	if next.fetch = nil; len(r.queue) == 0 {
		r.queue, r.unread, r.queued = nil, nil, 0
	}
}

// judge ends a finite run for trouble that waiting does not mend.
func (r *reader) judge(err error) error {
	if r.finite() && !filesystem.IsOutage(err) {
		return spi.Fatal(err)
	}
	return err
}

// outcome is what Read returns once all that can be read has been. Only now do troubles show, since an error closes
// the reader.
func (r *reader) outcome() error {
	switch {
	case !r.finite():
		return cmp.Or(r.failure, r.missing, spi.ErrCaughtUp)
	case r.unsettled || r.unsure:
		return spi.ErrCaughtUp
	case r.failure != nil:
		return r.judge(r.failure)
	}
	return io.EOF
}

// Wait implements [spi.Reader].
func (r *reader) Wait(ctx context.Context) {
	for !r.stale && wait.For(ctx, r.pace.step()) && !r.glance() {
		r.stale = r.unsure && !r.pace.remote || r.pace.due(r.system)
	}
}

// Close implements [spi.Reader].
func (r *reader) Close() error {
	r.leave()
	r.ranges.discardAll()
	return r.system.Close()
}

// scan lists the path and queues what there is to read.
func (r *reader) scan(now time.Time) error {
	start := time.Now()
	l := list(r.system, r.location, nil)
	// A file that is renamed during a listing can be in it under neither name.
	if !r.store && !filesystem.IsOutage(l.failure) && r.lacks(l) {
		l = list(r.system, r.location, nil)
	}
	if filesystem.IsOutage(l.failure) {
		return l.failure
	}
	if r.finite() && r.goals == nil {
		if err := r.setGoals(l); err != nil {
			return err
		}
	}
	r.pace.wake = time.Time{}
	if r.finite() {
		r.noteOwed(l)
	}
	if r.store && !r.finite() {
		r.doubtPath(l)
	}
	r.update(l, now)
	r.stale, r.missing, r.unsettled = false, l.missing, false

	r.findStranded()
	r.requeue(maps.Values(r.files))
	r.pace.listed(l, start, len(r.queue) > 0)
	return nil
}

// doubtPath shows in the status that a store's path may be wrong, until it has had an object. A store has no empty
// folders, so one that has been emptied since is no trouble. It returns no error, as a new reader would cost requests.
func (r *reader) doubtPath(l *listing) {
	r.pathProved = r.pathProved || l.matched || r.hasReadFrom(l)
	switch {
	case !r.pathProved && l.failure == nil:
		r.pathDoubted = true
		r.env.Trouble(fmt.Errorf("%s names no object yet; if it should, check `path`", r.location))
	case r.pathDoubted:
		r.pathDoubted = false
		r.env.Trouble(nil)
	}
}

// hasReadFrom reports whether the listing's path names an object that an earlier run has read.
func (r *reader) hasReadFrom(l *listing) bool {
	for s := range r.orphans {
		if l.covers(s.path()) {
			return true
		}
	}
	return false
}

// requeue makes a queue of those files that have something to read.
func (r *reader) requeue(files iter.Seq[*file]) {
	r.queue, r.unread = nil, map[string]*file{}
	for f := range files {
		if r.wants(f) {
			r.enqueue(f)
			if f.split == nil {
				r.unread[f.path] = f
			}
		}
	}
	r.queue = inReadingOrder(r.queue)
}

func (r *reader) enqueue(f *file) { r.queue, r.queued = append(r.queue, f), r.queued+f.unread() }

// unread returns how many of a file's bytes are left, counting all of one that is compressed.
func (f *file) unread() int64 {
	if f.split == nil || compressed(f.path) {
		return f.Stamp.Size
	}
	return max(0, f.Stamp.Size-f.split.Offset)
}

func (r *reader) setGoals(l *listing) error {
	if !l.matched && l.failure == nil {
		err := cmp.Or(l.missing, fmt.Errorf("%s matches no file", r.location))
		if len(r.orphans) == 0 {
			return spi.Fatal(err)
		}
		r.env.Log.Warn("the path names nothing now", "error", err)
	}
	r.goals, r.owed = make(map[filesystem.Identity]int64, len(l.files)), map[string]bool{}
	for id, e := range l.files {
		r.goals[id] = e.Stamp.Size
	}
	return nil
}

// noteOwed extends a finite run to the rotations of files that it has not finished.
func (r *reader) noteOwed(l *listing) {
	for id := range r.goals {
		if f := r.files[id]; f != nil && r.goals[id] > 0 && (f.split == nil || !f.split.Done) {
			r.owed[f.path] = true
		}
	}
	for id, e := range l.files {
		if r.files[id] == nil && len(r.owed) > 0 && slices.ContainsFunc(rotatedFrom(e.path), func(name string) bool { return r.owed[name] }) {
			r.goals[id] = e.Stamp.Size
		}
	}
}

// wants reports whether a file is to be opened now.
func (r *reader) wants(f *file) bool {
	switch s := f.split; {
	case r.finite() && r.goals[f.ID] == 0:
		return false
	case s == nil && (f.aside || f.copyOf != nil || !f.checked), s != nil && (s.Done || f.stalled):
		return false
	case f.waiting && !r.settled(f):
		r.await(f)
		return false
	case r.now.Before(f.rest):
		r.lookAgain(f.rest)
		return false
	}
	return true
}

func (r *reader) settled(f *file) bool {
	return r.env.Mode == spi.Once || r.store || r.now.Sub(f.still) >= r.patience(f)
}

// patience is how long a file must be still before its end counts.
func (r *reader) patience(f *file) time.Duration {
	if f.lingers {
		return r.reading.Linger
	}
	return r.settle
}

// await leaves the unfinished end of a file until it grows or has settled.
func (r *reader) await(f *file) {
	f.waiting = true
	r.lookAgain(f.still.Add(r.patience(f)))
	if r.finite() && !r.announced {
		r.announced = true
		option := "settle"
		if f.lingers {
			option = "linger"
		}
		r.env.Log.Info("waiting for a file to settle, as its last record may go on; set `"+option+"` to wait less",
			"file", r.location.Name(f.path), option, r.patience(f))
	}
}

func (r *reader) lookAgain(at time.Time) {
	r.unsettled = true
	r.pace.wakeAt(at)
}

// skips reports whether an unread file is a copy, or has to be put back until it shows whether it is.
func (r *reader) skips(f *file) (bool, error) {
	if later, err := r.awaitsOriginal(f, r.unread); later || err != nil {
		if later {
			r.enqueue(f)
		}
		return later, err
	}
	return r.passOver(f)
}

// open makes f the current file, unless it turns out to have nothing to read.
func (r *reader) open(f *file) error {
	start := time.Now()
	defer func() {
		// A compressed file is read from its start each time, which must not become all that is done while it grows.
		if cost := time.Since(start); compressed(f.path) && !r.store && cost > pollPause/busyShare {
			f.rest = time.Now().Add(cost * busyShare)
		}
	}()
	from := &split{}
	if f.split != nil {
		from = f.split
		delete(r.lingering, from)
	} else if skip, err := r.skips(f); skip || err != nil {
		return err
	}
	bytes, err := r.openContent(f)
	if err != nil {
		return err
	}
	if r.current, err = r.newVisit(f, bytes, from); err != nil {
		bytes.close()
	}
	if f.stalled = errors.Is(err, io.ErrUnexpectedEOF); f.stalled {
		return nil
	}
	return err
}
