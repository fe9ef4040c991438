package syslog

import (
	"errors"
	"strings"

	"github.com/weir/weir/formats/internal/token"
	"github.com/weir/weir/record"
)

var (
	errSyslogHeader   = errors.New("a syslog message of version 1 has TIME HOST APP PID MSGID DATA, or - for each")
	errStructuredData = errors.New(`the structured data of a syslog message is - or like [id name="value"]`)
)

// readRFC5424 reads what follows the version.
func (d *decoder) readRFC5424(text string) error {
	stamp, text := token.CutWord(text)
	if stamp != "-" {
		if err := d.readTime(stamp); err != nil {
			return err
		}
	}
	for _, field := range [...]int{syslogHost, syslogApp, syslogPID, syslogMessageID} {
		var word string
		word, text = token.CutWord(text)
		if word == "" {
			return errSyslogHeader
		}
		d.row[field] = dashValue(word)
	}
	switch {
	case text == "-" || strings.HasPrefix(text, "- "):
		text = text[1:]
	case strings.HasPrefix(text, "["):
		var err error
		d.row[syslogData], text, err = cutStructuredData(text)
		if err != nil {
			return err
		}
	default: // Heroku's log drains leave out the dash
		text = " " + text
	}
	d.row[syslogMessage] = record.Text(strings.TrimPrefix(strings.TrimPrefix(text, " "), "\uFEFF"))
	return nil
}

// cutStructuredData reads [id name="value"]... as an object that has an object for each id.
func cutStructuredData(text string) (data record.Value, rest string, err error) {
	var elements []record.Field
	for strings.HasPrefix(text, "[") {
		end := strings.IndexAny(text, " ]")
		if end < len("[x") {
			return data, "", errStructuredData
		}
		id := text[1:end]
		var params []record.Field
		for text = text[end:]; strings.HasPrefix(text, " "); {
			var param record.Field
			param, text, err = cutParam(strings.TrimLeft(text, " "))
			if err != nil {
				return data, "", err
			}
			params = append(params, param)
		}
		if !strings.HasPrefix(text, "]") {
			return data, "", errStructuredData
		}
		elements, text = append(elements, record.Field{Name: id, Value: gather(params)}), text[1:]
	}
	return gather(elements), text, nil
}

var paramEscapes = strings.NewReplacer(`\"`, `"`, `\\`, `\`, `\]`, `]`)

func cutParam(text string) (param record.Field, rest string, err error) {
	name, rest, found := strings.Cut(text, `="`)
	end := token.ClosingQuote(rest)
	if !found || name == "" || strings.ContainsAny(name, ` ]"`) || end < 0 {
		return param, "", errStructuredData
	}
	value := rest[:end]
	if strings.Contains(value, `\`) {
		value = paramEscapes.Replace(value)
	}
	return record.Field{Name: name, Value: record.Text(value)}, rest[end+1:], nil
}

// gather makes an object in which a name that comes more than once has the list of its values.
func gather(fields []record.Field) record.Value {
	values := map[string][]record.Value{}
	for _, field := range fields {
		values[field.Name] = append(values[field.Name], field.Value)
	}
	fields = record.Unique(fields)
	for i, field := range fields {
		if list := values[field.Name]; len(list) > 1 {
			fields[i].Value = record.List(list)
		}
	}
	return record.Object(fields)
}
