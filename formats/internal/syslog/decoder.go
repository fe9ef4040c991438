// Package syslog reads the messages of RFC 3164 and RFC 5424.
package syslog

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir/formats/internal/lines"
	"github.com/weir/weir/formats/internal/options"
	"github.com/weir/weir/formats/internal/scan"
	"github.com/weir/weir/formats/internal/token"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

const (
	syslogTime = iota
	syslogHost
	syslogApp
	syslogPID
	syslogMessageID
	syslogFacility
	syslogSeverity
	syslogLevel
	syslogData
	syslogMessage
	syslogFieldCount
)

var (
	syslogFields = []string{"time", "host", "app", "pid", "msgid", "facility", "severity", "level", "data", "message"}

	facilityNames = strings.Fields("kern user mail daemon auth syslog lpr news uucp cron authpriv ftp ntp audit " +
		"alert clock local0 local1 local2 local3 local4 local5 local6 local7")
	levelNames = strings.Fields("emerg alert crit err warning notice info debug")

	// syslogLayouts are those of RFC 3164, also with a fraction or a year as some senders add, and then ISO 8601.
	syslogLayouts = []string{"%b %e %H:%M:%S", "%b %e %H:%M:%S.%f", "%b %e %Y %H:%M:%S", "%b %e %Y %H:%M:%S.%f", ""}
)

var errSyslogLine = errors.New("a syslog message starts with a priority like <34>, or a time like Oct 11 22:14:15")

// PlanReading checks the options of a receiver, and returns how to frame and decode its input.
func PlanReading(p *spi.Planner, o spi.ReadOptions) (spi.Decoding, error) {
	zone := options.Zone(p)
	messages, err := lines.WithMultiline(spi.Decoding{
		Fields:    syslogFields,
		NewFramer: func(_ spi.Projection, saved []byte) spi.Framer { return newFramer(saved) },
		NewDecoder: func(spi.Projection) spi.Decoder {
			return &decoder{times: scan.NewStampReader(zone, syslogLayouts...)}
		},
	}, o, syslogFields[syslogMessage])
	return messages, errors.Join(err, options.RefuseCellsToRead(o))
}

// decoder reads the messages of RFC 3164 and RFC 5424, and the lines that a syslog daemon makes of them.
type decoder struct {
	scan.LogCursor
	framing framing
	times   scan.StampReader
	row     [syslogFieldCount]record.Value
}

// framing says where the messages of a chunk end.
type framing uint8

const (
	atCountOrLineEnd framing = iota
	atLineEnd
	atChunkEnd
)

func (d *decoder) Start(data, dialect []byte) {
	d.StartLines(data)
	d.framing = atCountOrLineEnd
	if len(dialect) == 0 {
		d.framing = atChunkEnd
	}
}

func (d *decoder) StartLines(data []byte) {
	d.LogCursor.StartLines(data)
	d.framing = atLineEnd
	d.times.Forget()
}

func (d *decoder) Next(reject scan.Reject) *record.Block { return d.FillBlock(syslogFields, d, reject) }

func (d *decoder) Record(row int) (record.Value, int) { return d.Block.Record(row), d.Line(row) }

func (d *decoder) NextRow() ([]record.Value, error) {
	text, err := d.nextMessage()
	text = strings.TrimRight(strings.TrimPrefix(text, "\uFEFF"), "\r\n\x00")
	switch {
	case err != nil || strings.TrimSpace(text) == "":
		return nil, err
	case !d.Valid && !utf8.ValidString(text):
		return nil, scan.ErrEncoding
	}
	for i := range d.row {
		d.row[i] = record.Null()
	}
	return d.row[:], d.readMessage(strings.TrimLeft(text, " \t"))
}

// nextMessage moves past a message, and returns it without its count.
func (d *decoder) nextMessage() (string, error) {
	start := d.At
	count, frame := octetCount(d.Text[start:])
	switch {
	case d.framing == atCountOrLineEnd && count > 0:
		d.At = min(start+frame, len(d.Text))
		if missing := start + frame - d.At; missing > 0 {
			return "", fmt.Errorf("the input ends %d bytes before the end of this message, by its count", missing)
		}
		return d.Text[start+count : d.At], nil
	case d.framing == atChunkEnd:
		d.At = len(d.Text)
		return d.Text[start+count:], nil
	case d.framing == atCountOrLineEnd:
		d.At = len(d.Text)
		if end := strings.IndexAny(d.Text[start:], "\r\n"); end >= 0 {
			d.At = start + end + 1
		}
		return d.Text[start:d.At], nil
	}
	var line string
	line, d.At = d.LineAt(start)
	if strings.Contains(strings.TrimRight(line, "\r"), "\r") {
		return "", scan.ErrManyLines
	}
	return line[count:], nil
}

func (d *decoder) readMessage(text string) error {
	text, prioritized, err := d.cutPriority(text)
	if err != nil {
		return err
	}
	header, versioned := strings.CutPrefix(text, "1 ")
	if versioned && (strings.HasPrefix(header, "- ") || startsWithISODate(header)) {
		return d.readRFC5424(header)
	}
	stamp, rest := cutSyslogStamp(strings.TrimLeft(text, " "))
	if stamp == "" {
		if !prioritized {
			return errSyslogLine
		}
		d.readTagged(text) // RFC 3164 lets a sender leave out the time and the host
		return nil
	}
	if err := d.readTime(strings.TrimSuffix(stamp, ":")); err != nil {
		return err
	}
	// A message that a program sends to its own machine has no host.
	host, tagged := token.CutWord(rest)
	if app, _, _ := cutTag(rest); app == "" || token.IsAddress(host) {
		d.row[syslogHost], rest = dashValue(host), tagged
	}
	d.readTagged(rest)
	return nil
}

func (d *decoder) cutPriority(text string) (rest string, found bool, err error) {
	if !strings.HasPrefix(text, "<") {
		return text, false, nil
	}
	digits, rest, closed := strings.Cut(text[1:], ">")
	priority, err := strconv.ParseUint(digits, 10, 8)
	if !closed || err != nil || int(priority) >= len(facilityNames)*len(levelNames) {
		return "", false, fmt.Errorf("%.10q is no priority from <0> to <191>", text)
	}
	facility, severity := int(priority)/len(levelNames), int(priority)%len(levelNames)
	d.row[syslogFacility] = record.Text(facilityNames[facility])
	d.row[syslogSeverity], d.row[syslogLevel] = record.Int(int64(severity)), record.Text(levelNames[severity])
	return rest, true, nil
}

func (d *decoder) readTime(stamp string) error {
	at, ok := d.times.Read(stamp)
	if !ok {
		return fmt.Errorf("the time %.40q is not one like Oct 11 22:14:15 or 2024-10-11T22:14:15Z", stamp)
	}
	d.row[syslogTime] = at
	return nil
}

// cutSyslogStamp takes off the words that have the shape of a time, if there are any.
func cutSyslogStamp(text string) (stamp, rest string) {
	first, rest := token.CutWord(text)
	switch {
	case startsWithISODate(first) && len(first) > len("2024-10-11"):
		return first, rest
	case startsWithISODate(first):
	case len(first) == len("Oct") && token.IsLetter(first[0]) && token.StartsAsNumber(rest):
		_, rest = token.CutWord(rest)
		if year, after := token.CutWord(rest); token.AllDigits(year) {
			rest = after
		}
	default:
		return "", text
	}
	clock, after := token.CutWord(rest)
	if !token.StartsAsNumber(clock) || strings.Count(clock, ":") < 2 {
		return "", text
	}
	return text[:len(text)-len(rest)+len(clock)], after
}

func startsWithISODate(text string) bool {
	return len(text) >= len("2024-10-11") && token.AllDigits(text[:4]) && text[4] == '-' && text[7] == '-'
}

func (d *decoder) readTagged(text string) {
	app, pid, message := cutTag(text)
	d.row[syslogApp], d.row[syslogPID] = token.Value(app), token.Value(pid)
	d.row[syslogMessage] = record.Text(message)
}

// cutTag takes off "app: " or "app[pid]: ". With neither, all is the message.
func cutTag(text string) (app, pid, message string) {
	word, rest, _ := strings.Cut(text, " ")
	if app, inside, opened := strings.Cut(word, "["); opened && app != "" {
		pid, after, closed := strings.Cut(inside, "]")
		if closed && (after == "" || after[0] == ':') {
			message = strings.TrimPrefix(text[len(word)-len(after):], ":")
			return app, pid, strings.TrimPrefix(message, " ")
		}
	}
	if app, ended := strings.CutSuffix(word, ":"); ended && app != "" {
		return app, "", rest
	}
	return "", "", text
}

func dashValue(word string) record.Value {
	if word == "-" {
		return record.Null()
	}
	return token.Value(word)
}
