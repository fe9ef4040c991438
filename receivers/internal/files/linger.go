package files

import (
	"errors"
	"io"

	"github.com/weir/weir/plugin/spi"
)

// The last record of `multiline` is whole lines that wait to see whether more follow. If their file is deleted or
// emptied meanwhile, they can only come from memory, so the visits that ended on such lines are kept, within limits.
const (
	mostLingering     = 1024
	mostLingeringSize = 64 << 10
)

// keepLingering keeps a visit that has ended, if its cutter lingers.
func (r *reader) keepLingering(v *visit) {
	s := v.file.split
	if s != nil && v.file.lingers && len(r.lingering) < mostLingering && v.cutter.Unfinished() <= mostLingeringSize {
		r.lingering[s] = v
	}
}

// findStranded queues the kept lines whose file has gone, once a rotation has had the time to turn up.
func (r *reader) findStranded() {
	for s := range r.lingering {
		switch {
		case s.file != nil:
		case r.now.Sub(s.lost) < blink && !r.finite():
			r.lookAgain(s.lost.Add(blink))
		default:
			r.stranded = append(r.stranded, s)
		}
	}
}

// cutStranded takes one step in the first stranded split, and reports whether that filled chunk.
func (r *reader) cutStranded(chunk *spi.Chunk) (filled bool, err error) {
	s := r.stranded[0]
	v := r.lingering[s]
	err = io.EOF
	if v != nil && s.file == nil {
		err = v.cutter.Finish(chunk)
	}
	if errors.Is(err, io.EOF) {
		r.stranded = r.stranded[1:]
		delete(r.lingering, s)
		return false, nil
	} else if err != nil {
		return false, err
	}
	chunk.Source, chunk.Meta = v.name, v.meta
	s.Offset, s.state = v.position()
	r.unsaved[s] = true
	return true, nil
}
