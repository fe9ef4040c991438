package files

import (
	"slices"
	"time"
)

// glance queues new files, and what was appended to watched ones, where a listing of all would be slow. It reports
// whether there is any. Whatever is not plainly one of the two waits for the listing that it asks for.
func (r *reader) glance() bool {
	if r.finite() {
		return false
	}
	if r.pace.namesDue(r.system) {
		r.takeArrivals()
	}
	r.takeAppends()
	return len(r.queue) > 0
}

func (r *reader) takeAppends() {
	for _, e := range r.pace.grown(r.system) {
		f, like := r.files[e.ID], different
		if f != nil && f.split != nil && f.split.Read.Length > 0 && !compressed(f.path) {
			like, _ = r.compare(f, f.split.Read)
		}
		if like != same {
			r.pace.wakeAt(time.Now())
			continue
		}
		r.now = time.Now()
		f.entry, f.still, f.waiting = e, r.now, false
		r.resume(f, f.split)
		r.enqueue(f)
	}
}

// takeArrivals reads the folders, and looks only at the names that hold no split.
func (r *reader) takeArrivals() {
	start := time.Now()
	l := list(r.system, r.location, func(name string) bool {
		return slices.ContainsFunc(r.named[name], func(s *split) bool { return s.file != nil && s.file.path == name })
	})
	r.pace.listedNames(l, start)
	var arrivals []*entry
	for id, e := range l.files {
		if f := r.files[id]; f == nil || *f.entry != *e {
			arrivals = append(arrivals, e)
		}
	}
	if len(arrivals) == 0 || l.failure != nil || l.rootID != r.rootID || slices.ContainsFunc(arrivals, r.mayContinue) {
		r.pace.wakeAt(start)
		return
	}
	r.now = start
	files := make([]*file, len(arrivals))
	for i, e := range arrivals {
		r.observe(e)
		files[i] = r.files[e.ID]
	}
	r.adopt(false)
	r.requeue(slices.Values(files))
	r.pace.watchArrivals(arrivals)
}

// mayContinue reports whether a file may be a known one that was renamed, replaced or rotated.
func (c *catalog) mayContinue(e *entry) bool {
	if f := c.files[e.ID]; f != nil && (f.split != nil || f.path != e.path) {
		return true
	}
	return len(c.splitsNamed(slices.Concat([]string{e.path}, rotatedFrom(e.path), renumberedFrom(e.path)))) > 0
}
