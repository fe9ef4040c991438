// Package accesslog reads the access logs of Apache and nginx.
package accesslog

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir/formats/internal/options"
	"github.com/weir/weir/formats/internal/scan"
	"github.com/weir/weir/formats/internal/token"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

const (
	accessClient = iota
	accessUser
	accessTime
	accessMethod
	accessPath
	accessStatus
	accessBytes
	accessReferer
	accessAgent
	accessFieldCount
)

var accessFields = []string{"client", "user", "time", "method", "path", "status", "bytes", "referer", "agent"}

var errAccessLine = errors.New(`an access log line starts CLIENT - USER [TIME] "REQUEST" STATUS BYTES; for another layout, read lines and use parse with a pattern`)

// PlanReading checks the options of a receiver, and returns how to frame and decode its input.
func PlanReading(p *spi.Planner, o spi.ReadOptions) (spi.Decoding, error) {
	zone := options.Zone(p)
	return spi.Decoding{
		Fields:    accessFields,
		NewFramer: scan.NewLineFramer,
		NewDecoder: func(spi.Projection) spi.Decoder {
			return &decoder{times: scan.NewStampReader(zone, "%d/%b/%Y:%H:%M:%S %z", "")}
		},
	}, options.RefuseCellsToRead(o)
}

// decoder reads the common and combined log formats of Apache and nginx.
type decoder struct {
	scan.LogCursor
	words     []string
	row       [accessFieldCount]record.Value
	unescaped []byte
	times     scan.StampReader
}

func (d *decoder) Next(reject scan.Reject) *record.Block {
	d.unescaped = d.unescaped[:0]
	return d.FillBlock(accessFields, d, reject)
}

func (d *decoder) NextRow() ([]record.Value, error) {
	var line string
	line, d.At = d.LineAt(d.At)
	line = scan.TrimLogLine(line)
	if line == "" {
		return nil, nil
	}
	return d.row[:], d.readLine(line)
}

func (d *decoder) Record(row int) (record.Value, int) {
	return d.Block.Record(row), d.Line(row)
}

func (d *decoder) readLine(line string) error {
	if err := d.CheckLine(line); err != nil {
		return err
	}
	if strings.HasPrefix(line, `{"log":`) {
		return errDockerLog
	}
	head, rest, found := strings.Cut(line, `] "`)
	open := strings.LastIndexByte(head, '[')
	if !found || open < 0 {
		return errAccessLine
	}
	client, user, err := clientAndUser(head[:open], &d.words)
	if err != nil {
		return err
	}
	d.row[accessClient], d.row[accessUser] = d.field(client), d.field(user)
	at, ok := d.times.Read(head[open+1:])
	if !ok {
		return fmt.Errorf("the time %.40q is not one like 10/Oct/2024:13:55:36 +0200", head[open+1:])
	}
	d.row[accessTime] = at
	request, rest := cutQuoted(rest)
	d.readRequest(request)
	for _, i := range [...]int{accessStatus, accessBytes} {
		var word string
		word, rest = token.CutWord(rest)
		if n, err := strconv.ParseUint(word, 10, 63); err == nil {
			d.row[i] = record.Int(int64(n))
		} else if d.row[i] = record.Null(); word != "-" {
			return fmt.Errorf("%s is %.40q and not a number: %w", accessFields[i], word, errAccessLine)
		}
	}
	for _, i := range [...]int{accessReferer, accessAgent} {
		var text string
		if inside, quoted := strings.CutPrefix(rest, `"`); quoted {
			text, rest = cutQuoted(inside)
		}
		d.row[i] = d.field(text)
	}
	return nil
}

// readRequest leaves both method and path null for what is not an HTTP request, such as a TLS handshake.
func (d *decoder) readRequest(request string) {
	method, path := token.CutWord(request)
	if last := strings.LastIndexByte(path, ' '); strings.HasPrefix(path[last+1:], "HTTP/") {
		path = strings.TrimRight(path[:last+1], " ")
	}
	if path == "" || strings.ContainsFunc(method, func(r rune) bool { return (r|0x20 < 'a' || r|0x20 > 'z') && r != '-' && r != '_' }) {
		method, path = "", ""
	}
	d.row[accessMethod], d.row[accessPath] = d.field(method), d.field(path)
}

// field undoes a server's escapes, unless they stand for bytes that are not text.
func (d *decoder) field(text string) record.Value {
	if text == "" || text == "-" || text == `""` {
		return record.Null()
	}
	if !strings.Contains(text, `\`) {
		return record.Text(text)
	}
	held := len(d.unescaped)
	for rest := text; rest != ""; {
		b, size := rest[0], 1
		if b == '\\' {
			if r, wide, tail, err := strconv.UnquoteChar(rest, '"'); err == nil && !wide {
				b, size = byte(r), len(rest)-len(tail)
			}
		}
		d.unescaped, rest = append(d.unescaped, b), rest[size:]
	}
	if plain := d.unescaped[held:]; utf8.Valid(plain) {
		text = record.View(plain)
	}
	return record.Text(text)
}

// cutQuoted takes text up to a quote that is not escaped and ends a word, or all of it if it was cut short.
func cutQuoted(text string) (inside, rest string) {
	for end := 0; ; end++ {
		next := strings.IndexByte(text[end:], '"')
		if next < 0 {
			return text, ""
		}
		end += next
		backslashes := end - len(strings.TrimRight(text[:end], `\`))
		if backslashes%2 == 0 && (end+1 == len(text) || text[end+1] == ' ' || text[end+1] == '\t') {
			return text[:end], strings.TrimLeft(text[end+1:], " \t")
		}
	}
}
