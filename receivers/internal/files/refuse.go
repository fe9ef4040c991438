package files

import (
	"errors"
	"fmt"
	"io"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/internal/sniff"
)

// refuseRest makes one dead letter of the damaged end of a compressed file. The position stays before it, so that no
// record is lost if the file is mended.
func (r *reader) refuseRest(v *visit, chunk *spi.Chunk, damage error) {
	reason := fmt.Sprintf("the compressed file is damaged or cut short after %d bytes: %v", v.bytes.offset, damage)
	if v.bytes.offset == 0 {
		reason += v.bytes.describeStart()
	}
	if v.file.split == nil {
		r.begin(v.file)
	}
	r.advance(v, true)
	if v.cutter.Pending() {
		v.cutter.Abandon(chunk, reason)
	}
	if len(chunk.Refused) == 0 {
		chunk.Refused = append(chunk.Refused, spi.Refused{Reason: reason})
	}
	chunk.Source = v.name
}

// refuseFile makes one dead letter of a file that is not text, and reports false if it has had one. The position stays
// at its start, so that it is read once the job's format suits it.
func (r *reader) refuseFile(v *visit, chunk *spi.Chunk, foreign sniff.ForeignError) bool {
	f := v.file
	first := f.split == nil || !f.split.refused
	r.advance(v, true)
	f.split.refused, f.split.state = true, nil
	if first {
		chunk.Source, chunk.Refused = v.name, append(chunk.Refused, spi.Refused{Reason: foreign.Error()})
	}
	return first
}

// refuseMember makes one dead letter of an archive's member that is not text, and goes to its end.
func (r *reader) refuseMember(v *visit, chunk *spi.Chunk, foreign sniff.ForeignError) error {
	if _, err := io.Copy(io.Discard, v.bytes); err != nil && !errors.Is(err, errMemberEnd) {
		return err
	}
	if foreign.Advice != "" {
		foreign.Advice = "take it out of the archive first"
	}
	chunk.Refused = append(chunk.Refused, spi.Refused{Reason: foreign.Error()})
	return r.startCutter(v, nil)
}
