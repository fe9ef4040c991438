package transforms

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/pattern"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func init() { spi.Register[Parse]("parse", "Replaces a text field by the fields in it.") }

// Parse is the `parse` step.
type Parse struct {
	Format    string   `weir:"format,main" doc:"The format of the text, such as json, csv, logfmt or access_log."`
	Pattern   string   `weir:"pattern,raw" doc:"A regular expression whose named groups become fields, in place of a format."`
	Field     string   `weir:"field" default:"line" doc:"The field that holds the text."`
	Columns   []string `weir:"columns" doc:"The names of the cells of csv or tsv."`
	Separator string   `weir:"separator" doc:"What stands between cells, where it cannot be told from the text."`
	Decimal   string   `weir:"decimal" oneof:"point,comma" doc:"The decimal mark in cells, where it cannot be told from the text."`
	Quote     spi.Mark `weir:"quote" doc:"The character around a cell that holds a separator or a line break, or none; a double quote by default."`
	Escape    string   `weir:"escape" doc:"The character, such as a backslash, that makes the next one in a cell plain text."`
	Null      []string `weir:"null,whole" doc:"The cells that stand for null, in place of the empty cell."`
	Many      bool     `weir:"many" doc:"Read the text like a small file, and give a record for each one in it."`
}

// PlanTransform implements [spi.Transform].
func (s *Parse) PlanTransform(p *spi.Planner) (spi.TransformPlan, error) {
	var (
		fields    []string
		newParser func(wanted spi.Projection) parser
		err       error
	)
	switch {
	case s.Format != "" && s.Pattern != "":
		err = spi.BadOption("pattern", "give `format` or `pattern`, not both")
	case s.Format != "" && s.Many:
		fields, newParser, err = s.planMany(p)
	case s.Format != "":
		fields, newParser, err = s.planFormat(p)
	case s.Pattern != "":
		fields, newParser, err = s.planPattern()
	default:
		err = spi.BadOption("format", "give a `format`, such as json, or a `pattern`")
	}
	if err != nil {
		return spi.TransformPlan{}, err
	}
	plan := spi.TransformPlan{
		Reads: spi.Reads{Only: true, Required: []string{s.Field}, Text: []string{s.Field}}, Writes: fields, Known: fields != nil,
		KeepsAll: !s.Many, Splits: s.Many,
		New: func(_ context.Context, env *spi.TransformEnv) (spi.Mapper, error) {
			return &parseMapper{field: s.Field, zone: p.Zone, parser: newParser(env.Wanted)}, nil
		},
	}
	if !slices.Contains(fields, s.Field) {
		plan.Drops = []string{s.Field}
	}
	return plan, nil
}

func (s *Parse) readOptions() spi.ReadOptions {
	return spi.ReadOptions{
		Format: s.Format, Columns: s.Columns, Separator: s.Separator, Decimal: s.Decimal,
		Quote: s.Quote, Escape: s.Escape, Null: s.Null,
	}
}

func (s *Parse) planMany(p *spi.Planner) ([]string, func(spi.Projection) parser, error) {
	reading, err := framing.PlanMessages(s.readOptions(), p)
	if err != nil {
		return nil, nil, err
	}
	return reading.Fields, func(wanted spi.Projection) parser {
		return &parseMany{packer: framing.NewPacker(reading, wanted), decoder: reading.NewDecoder(wanted)}
	}, nil
}

func (s *Parse) planFormat(p *spi.Planner) ([]string, func(spi.Projection) parser, error) {
	reading, err := s.readOptions().Plan(p)
	if err != nil {
		return nil, nil, err
	}
	if reading.Headed {
		return nil, nil, spi.BadOption("columns", "a field holds no header, so %s needs `columns`; to use a file's header, give the receiver `format: %[1]s`", s.Format)
	}
	return reading.Fields, func(wanted spi.Projection) parser {
		decoder := reading.NewDecoder(wanted)
		if crowded, ok := decoder.(spi.CrowdedLines); ok {
			crowded.RefuseCrowdedLines()
		}
		return &parseByFormat{decoder: decoder}
	}, nil
}

func (s *Parse) planPattern() ([]string, func(spi.Projection) parser, error) {
	if err := s.readOptions().RefuseCells("it is for csv and tsv, not for a pattern"); err != nil {
		return nil, nil, err
	}
	if s.Many {
		return nil, nil, spi.BadOption("many", "it is for a `format`; to get a record for each match, use `split`")
	}
	compiled, err := pattern.Compile(s.Pattern)
	if err != nil {
		return nil, nil, &spi.OptionError{Option: "pattern", Err: err}
	}
	var fields []string
	var columns []int
	for _, name := range compiled.SubexpNames() {
		if name != "" && !slices.Contains(fields, name) {
			fields = append(fields, name)
		}
		columns = append(columns, slices.Index(fields, name))
	}
	if fields == nil {
		return nil, nil, spi.BadOption("pattern", "it has no named group to make a field of; write one as (?P<name>...)")
	}
	return fields, func(spi.Projection) parser {
		return &parseByPattern{pattern: compiled, fields: fields, columns: columns}
	}, nil
}

// parser turns texts into rows. It emits or rejects each of them, by its index, and emits them in order.
type parser interface {
	parse(texts []string, out spi.Output)
}

// parseMapper finds the texts, and is the parser's output: it puts what was parsed among the input's other fields.
type parseMapper struct {
	field  string
	zone   *time.Location
	parser parser

	in      *record.Block
	out     spi.Output
	scratch []record.Value
	texts   []string
	rows    []int32 // of each text in the input
	from    []int32
	others  record.Block // the input's rows that were parsed
	block   record.Block
}

func (m *parseMapper) Map(in *record.Block, out spi.Output) error {
	m.in, m.out, m.texts, m.rows = in, out, m.texts[:0], m.rows[:0]
	for row, v := range in.Column(m.field, &m.scratch) {
		text, isText := v.AsText()
		if v.IsNull() {
			out.Reject(row, fmt.Errorf("%s is null, so there is nothing to parse", m.field))
			continue
		}
		if !isText {
			text = string(v.AppendText(nil, m.zone))
		}
		m.texts, m.rows = append(m.texts, text), append(m.rows, int32(row))
	}
	m.parser.parse(m.texts, m)
	return nil
}

func (m *parseMapper) Reject(text int, reason error) {
	m.out.Reject(int(m.rows[text]), fmt.Errorf("cannot parse %s: %w", m.field, reason))
}

func (m *parseMapper) Emit(parsed *record.Block, texts []int32) {
	m.from = record.Gather(m.from, m.rows, texts)
	m.others.Take(m.in, m.from)
	m.block = record.Block{Len: parsed.Len, Fields: m.block.Fields[:0], Columns: m.block.Columns[:0]}
	addParsed := func() {
		m.block.Fields, m.block.Columns = append(m.block.Fields, parsed.Fields...), append(m.block.Columns, parsed.Columns...)
	}
	for i, name := range m.in.Fields {
		if name == m.field {
			addParsed()
		} else if !slices.Contains(parsed.Fields, name) {
			m.block.Fields, m.block.Columns = append(m.block.Fields, name), append(m.block.Columns, m.others.Columns[i])
		}
	}
	if !slices.Contains(m.in.Fields, m.field) { // it is inside another field
		addParsed()
	}
	// Where names clash the parsed value wins, but a decoder also gives columns for fields that a text lacks.
	for i, name := range m.in.Fields {
		if clash := slices.Index(parsed.Fields, name); clash >= 0 && name != m.field {
			for row, v := range parsed.Columns[clash] {
				if !v.IsMissing() {
					m.others.Columns[i][row] = v
				}
			}
			putColumn(&m.block, name, m.others.Columns[i])
		}
	}
	m.out.Emit(&m.block, m.from)
}

type parseByPattern struct {
	pattern *pattern.Pattern
	match   []int
	fields  []string
	columns []int // of each group, or -1
	block   record.Block
	row     []record.Value
	from    []int32
}

var errParseNoMatch = errors.New("the text does not match `pattern`")

func (p *parseByPattern) parse(texts []string, out spi.Output) {
	p.block.Reset(p.fields)
	p.from = p.from[:0]
	for i, text := range texts {
		match := p.pattern.Find(p.match, text, 1)
		if p.match = match; len(match) == 0 {
			out.Reject(i, errParseNoMatch)
			continue
		}
		p.row = p.row[:0]
		for range p.fields {
			p.row = append(p.row, record.Null())
		}
		for group, column := range p.columns {
			if start := match[2*group]; column >= 0 && start >= 0 {
				p.row[column] = record.Text(text[start:match[2*group+1]])
			}
		}
		p.block.Append(p.row...)
		p.from = append(p.from, int32(i))
	}
	if p.block.Len > 0 {
		out.Emit(&p.block, p.from)
	}
}

const parseManyHint = "; to get a record for each, set `many: true`"

type parseByFormat struct {
	decoder spi.Decoder
	data    []byte
	from    []int32
	block   record.Block
}

func (p *parseByFormat) parse(texts []string, out spi.Output) {
	lines, takesLines := p.decoder.(spi.LineDecoder)
	for first := 0; first < len(texts); {
		end := first
		for p.data = p.data[:0]; takesLines && end < len(texts) && parseIsOneLine(texts[end]); end++ {
			p.data = append(append(p.data, texts[end]...), '\n')
		}
		if end > first {
			p.parseLines(lines, first, out)
		} else if end++; p.parseAlone(texts[first], first, out) {
			out.Emit(&p.block, append(p.from[:0], int32(first)))
		}
		first = end
	}
}

// parseIsOneLine is false for blank text too, which a decoder would skip without a word.
func parseIsOneLine(text string) bool {
	return !strings.Contains(text, "\n") && strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF")) != ""
}

func (p *parseByFormat) parseLines(lines spi.LineDecoder, first int, out spi.Output) {
	reject := func(line int, _ []byte, reason error) {
		if errors.Is(reason, spi.ErrCrowdedLine) {
			reason = fmt.Errorf("%w%s", reason, parseManyHint)
		}
		out.Reject(first+line, reason)
	}
	lines.StartLines(p.data)
	for block := p.decoder.Next(reject); block != nil; block = p.decoder.Next(reject) {
		p.from = p.from[:0]
		for row := range block.Len {
			p.from = append(p.from, int32(first+lines.Line(row)))
		}
		out.Emit(block, p.from)
	}
}

// parseAlone puts the one record of a text in p.block, or rejects the text.
func (p *parseByFormat) parseAlone(text string, index int, out spi.Output) bool {
	var problem error
	reject := func(_ int, _ []byte, reason error) {
		if problem == nil {
			problem = reason
		}
	}
	p.data = append(p.data[:0], text...)
	p.decoder.Start(p.data, nil)
	records := 0
	for block := p.decoder.Next(reject); block != nil; block = p.decoder.Next(reject) {
		if records += block.Len; records == 1 {
			p.block.Reset(slices.Clone(block.Fields))
			for i, column := range block.Columns {
				p.block.Columns[i] = append(p.block.Columns[i], column[0].Clone())
			}
			p.block.Len = 1
		}
	}
	if records != 1 {
		reject(0, nil, fmt.Errorf("it holds %d records, and must hold one%s", records, parseManyHint))
	}
	if problem != nil {
		out.Reject(index, problem)
	}
	return problem == nil
}

// parseMany reads each text as a receiver reads a message.
type parseMany struct {
	packer  *framing.Packer
	decoder spi.Decoder
	chunk   spi.Chunk
	from    []int32
}

func (p *parseMany) parse(texts []string, out spi.Output) {
	for i, text := range texts {
		p.chunk.Reset()
		p.packer.Add(&p.chunk, 0, []byte(text))
		// A text is emitted or rejected whole, so it is read once to check it.
		if err := p.read(func(*record.Block) {}); err != nil {
			out.Reject(i, err)
			continue
		}
		_ = p.read(func(block *record.Block) {
			p.from = p.from[:0]
			for range block.Len {
				p.from = append(p.from, int32(i))
			}
			out.Emit(block, p.from)
		})
	}
}

// read hands on the blocks of the chunk, and returns its first problem.
func (p *parseMany) read(take func(*record.Block)) (problem error) {
	if len(p.chunk.Refused) > 0 {
		return errors.New(p.chunk.Refused[0].Reason)
	}
	reject := func(_ int, _ []byte, reason error) { problem = cmp.Or(problem, reason) }
	p.decoder.Start(p.chunk.Data, p.chunk.Dialect)
	for block := p.decoder.Next(reject); block != nil; block = p.decoder.Next(reject) {
		take(block)
	}
	return problem
}
