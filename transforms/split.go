package transforms

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/pattern"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func init() {
	spi.Register[Split]("split", "Makes one record for each word, or other piece, of a text.")
}

// Split is the `split` step.
type Split struct {
	Field     string `weir:"field,main" default:"line" doc:"The field to cut up, by default at white space; empty pieces are left out."`
	As        string `weir:"as" default:"word" doc:"The name of the piece, which takes the field's place."`
	Separator string `weir:"separator" doc:"The text to cut at."`
	Pattern   string `weir:"pattern,raw" doc:"A regular expression that matches what to cut at."`
}

// PlanTransform implements [spi.Transform].
func (s *Split) PlanTransform(p *spi.Planner) (spi.TransformPlan, error) {
	cut := (*pieces).addWords
	switch {
	case s.Separator != "" && s.Pattern != "":
		return spi.TransformPlan{}, spi.BadOption("pattern", "give `separator` or `pattern`, not both")
	case s.Separator != "":
		cut = func(p *pieces, text string, row int) {
			for piece := range strings.SplitSeq(text, s.Separator) {
				p.addText(piece, row)
			}
		}
	case s.Pattern != "":
		gaps, err := pattern.Compile(s.Pattern)
		if err != nil {
			return spi.TransformPlan{}, &spi.OptionError{Option: "pattern", Err: err}
		}
		cut = func(p *pieces, text string, row int) {
			start := 0
			p.matches = gaps.Find(p.matches, text, pattern.All)
			for gap := range slices.Chunk(p.matches, gaps.Width()) {
				p.addText(text[start:gap[0]], row)
				start = gap[1]
			}
			p.addText(text[start:], row)
		}
	}
	plan, zone := planPieces(s.Field, s.As), p.Zone
	plan.Reads.Text = plan.Reads.Required
	plan.New = func(context.Context, *spi.TransformEnv) (spi.Mapper, error) {
		return &splitMapper{pieces: pieces{field: s.Field, as: s.As}, cut: cut, zone: zone}, nil
	}
	return plan, nil
}

func (p *pieces) addText(piece string, row int) {
	if piece != "" {
		p.add(record.Text(piece), row)
	}
}

type splitMapper struct {
	pieces
	cut  func(p *pieces, text string, row int)
	zone *time.Location
	// spelled holds the block's numbers, booleans and times as text.
	spelled []byte
}

func (m *splitMapper) Map(in *record.Block, out spi.Output) error {
	m.spelled = m.spelled[:0]
	for row, v := range m.start(in, out) {
		switch v.Kind() {
		case record.KindText:
			text, _ := v.AsText()
			m.cut(&m.pieces, text, row)
		case record.KindNull:
		case record.KindList, record.KindObject:
			out.Reject(row, fmt.Errorf("%s is %s, which is not text; for a list, use `explode`", m.field, v))
		default:
			start := len(m.spelled)
			m.spelled = v.AppendText(m.spelled, m.zone)
			m.cut(&m.pieces, record.View(m.spelled[start:]), row)
		}
	}
	m.flush()
	return nil
}
