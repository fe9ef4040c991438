package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/internal/sniff"
	"github.com/weir/weir/record"
)

// visit is the reading of one open file.
type visit struct {
	file  *file
	bytes *content
	// name is the file's, as users write it, followed by the member if the file is an archive.
	name, member string
	// It has one of the two cutters, as its format needs.
	cutter *framing.Cutter
	whole  *framing.FileCutter
	// projection is the cutter's.
	projection spi.Projection
	// meta is what each record gets, which includes the partitions.
	meta, partitions []record.Field
	// unchecked says that the next read has the first bytes, which may show that the file is not text.
	unchecked bool
	// suspect says that the first bytes may be binary, and that the format has found no record in them yet.
	suspect bool
	// finishing says that the file's end was reached, and what is pending is being taken as it is.
	finishing bool
}

func (r *reader) newVisit(f *file, bytes *content, from *split) (*visit, error) {
	if from.Read.Length > 0 {
		if err := verify(bytes, from); err != nil {
			return nil, err
		}
	}
	if bytes.decompress == nil {
		bytes.limit = min(bytes.limit, f.Stamp.Size)
	}
	v := &visit{file: f, bytes: bytes, partitions: r.partitionFields(f)}
	var err error
	if r.reading.OpenFile != nil {
		err = r.visitWhole(v, from)
	} else {
		err = r.visitText(v, from)
	}
	r.label(v)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", v.name, err)
	}
	return v, nil
}

func (r *reader) visitText(v *visit, from *split) error {
	if err := v.bytes.seek(from.Offset); err != nil {
		return err
	}
	if from.hole > 0 {
		v.bytes.hole = min(from.hole, from.Offset)
	}
	return r.startCutter(v, from.state)
}

// startCutter starts to cut where the content stands.
func (r *reader) startCutter(v *visit, state []byte) (err error) {
	v.finishing, v.unchecked = false, v.bytes.offset == v.bytes.start
	v.projection = lessPartitions(r.env.Projection, v.partitions)
	v.cutter, err = framing.NewCutter(r.reading, v.projection, v.bytes.offset, state)
	return err
}

// label brings a visit's name and fields up to date, which in an archive go by the member.
func (r *reader) label(v *visit) {
	member := v.bytes.member()
	if v.name != "" && member == v.member {
		return
	}
	v.name, v.member = r.location.Name(v.file.path)+member, member
	v.meta = v.partitions
	if r.meta {
		v.meta = record.Unique(append(slices.Clone(v.meta), record.Field{Name: fileField, Value: record.Text(v.name)}))
	}
}

// Read gives the cutter the file's content, or a [sniff.ForeignError] in place of its start.
func (v *visit) Read(p []byte) (int, error) {
	n, err := v.bytes.Read(p)
	if v.unchecked && n > 0 {
		v.unchecked, v.suspect = false, sniff.MayBeBinary(p[:n])
		if err := sniff.CheckText(v.file.path+v.bytes.member(), p[:n]); err != nil {
			return 0, err
		}
	}
	return n, err
}

// unread returns how many of the file's bytes are left. A whole file counts in full until it is done.
func (v *visit) unread() int64 {
	if v.whole != nil {
		return v.bytes.limit
	}
	return v.bytes.unread()
}

func (v *visit) position() (offset int64, state []byte) {
	if v.whole != nil {
		return 0, v.whole.Save()
	}
	return v.cutter.Position()
}

func (r *reader) leave() {
	if r.current != nil {
		r.ranges.leave(r.current.file)
		r.current.bytes.close()
		r.current = nil
	}
}

// cut takes one step in the current file, and reports whether that filled chunk.
func (r *reader) cut(ctx context.Context, chunk *spi.Chunk) (filled bool, err error) {
	v := r.current
	if v.whole != nil {
		return r.cutWhole(v, chunk)
	}
	if v.finishing {
		err = v.cutter.Finish(chunk)
	} else if err = v.leapHole(); err == nil {
		err = r.cutText(ctx, v, chunk)
	}
	r.label(v)
	v.file.lingers = errors.Is(err, io.EOF) && v.cutter.Lingers()
	if v.suspect && spi.IsFatal(err) {
		err = sniff.ForeignError{Kind: sniff.UnknownBinary}
	}
	if foreign, ok := errors.AsType[sniff.ForeignError](err); ok {
		if v.member == "" {
			return r.refuseFile(v, chunk, foreign), nil
		}
		err = r.refuseMember(v, chunk, foreign)
	}
	switch {
	case err == nil:
		v.suspect = v.suspect && len(chunk.Data) == 0
		chunk.Source, chunk.Meta = v.name, v.meta
		r.advance(v, v.bytes.decompress == nil && v.bytes.offset == v.bytes.limit && !v.cutter.Pending())
		return true, nil
	case errors.Is(err, errMemberEnd):
		v.finishing = true
	case errors.Is(err, io.EOF) && errors.Is(v.bytes.streamErr, errMemberEnd):
		v.bytes.enterMember()
		return false, r.startCutter(v, nil)
	case errors.Is(err, io.EOF) && (v.finishing || !v.cutter.Pending()):
		r.advance(v, true)
	case errors.Is(err, io.EOF):
		// The end of a compressed stream shows that its writer is done.
		if v.finishing = v.bytes.decompress != nil || r.mayEnd(v); !v.finishing {
			r.pause(v)
		}
	case isDamage(err) && r.mayEnd(v):
		r.refuseRest(v, chunk, err)
		return true, nil
	case isDamage(err):
		r.pause(v)
	default:
		return false, r.abandon(v, err)
	}
	return false, nil
}

// abandon leaves a file that cannot be read for now, and makes sure that the error names it.
func (r *reader) abandon(v *visit, err error) error {
	r.leave()
	if errors.As(err, new(*fs.PathError)) {
		return err
	}
	return fmt.Errorf("%s: %w", v.name, err)
}

// mayEnd reports whether an unfinished end is all that the file is going to have.
func (r *reader) mayEnd(v *visit) bool {
	if r.store { // An object appears whole.
		return true
	}
	if !r.settled(v.file) || v.bytes.unfinished && r.env.Mode != spi.Once {
		return false
	}
	// The file may have grown since the listing.
	info, err := r.system.Stat(v.file.path)
	return !filesystem.IsOutage(err) && (err != nil || info.ID != v.file.ID || info.Stamp.Size == v.bytes.limit)
}

// pause leaves a file whose end is unfinished.
func (r *reader) pause(v *visit) {
	r.advance(v, false)
	r.leave()
	r.keepLingering(v)
	f := v.file
	if r.finite() && (v.bytes.unfinished || v.bytes.decompress == nil && f.split != nil && f.split.Offset >= r.goals[f.ID]) {
		delete(r.goals, f.ID)
		return
	}
	if v.bytes.unfinished {
		f.still = r.now
	}
	r.await(f)
}

// advance moves the split's position to the cutter's, and leaves the file if it is done.
func (r *reader) advance(v *visit, done bool) {
	f := v.file
	if f.split == nil && (v.bytes.offset > 0 || done) {
		r.begin(f)
	}
	if s := f.split; s != nil {
		s.Offset, s.state = v.position()
		if v.bytes.offset >= s.Read.Length {
			s.Read = v.bytes.mark()
		}
		if v.bytes.hole >= markBytes {
			s.hole = max(s.hole, v.bytes.hole)
		}
		s.refused = s.refused && s.Offset == 0 && v.whole == nil
		s.Stamp, s.Done = f.Stamp, done
		if v.bytes.decompress != nil {
			s.Stamp = v.bytes.stamp
		}
		s.Reliable, r.unsaved[s] = s.Stamp.Reliable(r.now), true
	}
	if done {
		r.finish(v)
	}
}

// finish leaves a file that has nothing more.
func (r *reader) finish(v *visit) {
	v.file.waiting = false
	delete(r.goals, v.file.ID)
	r.leave()
}
