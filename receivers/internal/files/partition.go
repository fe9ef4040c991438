package files

import (
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// A folder named key=value is a partition, as in Hive: each record below it has that value in the field key.

// dateParts are the keys whose numbers are padded with zeros only so that the folders sort.
var dateParts = []string{"month", "week", "day", "hour", "minute", "second"}

var percentEscape = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)

// cutPartition returns the key and the value in a folder's name, both still escaped. Writers of partitions escape
// = and ?, so a name with more of those is something else, such as base64 or a saved URL.
func cutPartition(folder string) (key, value string, found bool) {
	key, value, found = strings.Cut(folder, "=")
	return key, value, found && key != "" && key[0] != '.' && !strings.Contains(key, "?") && !strings.Contains(value, "=")
}

func isPartition(folder string) bool {
	_, _, found := cutPartition(folder)
	return found
}

// unescape leaves a % that starts no escape as it is, as Hive does.
func unescape(escaped string) string {
	if !strings.Contains(escaped, "%") && utf8.ValidString(escaped) {
		return escaped
	}
	plain := percentEscape.ReplaceAllStringFunc(escaped, func(escape string) string {
		character, _ := url.PathUnescape(escape) // The pattern matches only valid escapes.
		return character
	})
	if utf8.ValidString(plain) {
		return plain
	}
	return strings.ToValidUTF8(escaped, "\uFFFD")
}

// partitionValue reads a whole number as one, unless its key is among textKeys.
func partitionValue(key, escaped string, textKeys map[string]bool) record.Value {
	if escaped == filesystem.NullPartition {
		return record.Null()
	}
	text := unescape(escaped)
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || textKeys[key] {
		return record.Text(text)
	}
	padded := text[0] == '0' && slices.Contains(dateParts, strings.ToLower(key))
	if padded || text == strconv.FormatInt(n, 10) {
		return record.Int(n)
	}
	return record.Text(text)
}

// tableFolder returns the folder below which partitions count. That is root, unless root is itself a partition.
func tableFolder(root string) string {
	for isPartition(path.Base(root)) && root != filesystem.Dir(root) {
		root = filesystem.Dir(root)
	}
	return root
}

// partitionsOf returns the fields of the partitions between a listing's root and a folder, outermost first.
func partitionsOf(root, folder string, textKeys map[string]bool) []record.Field {
	var fields []record.Field
	for name := range strings.SplitSeq(strings.TrimPrefix(folder, tableFolder(root)), "/") {
		if key, value, found := cutPartition(name); found {
			key = unescape(key)
			fields = append(fields, record.Field{Name: key, Value: partitionValue(key, value, textKeys)})
		}
	}
	return record.Unique(fields)
}

// noteTextKeys makes text of all values of a key once one of them is text, so that a column has one type.
func (c *catalog) noteTextKeys(file string) {
	if !strings.Contains(file, "=") {
		return
	}
	for _, field := range partitionsOf(c.root, filesystem.Dir(file), nil) {
		if field.Value.Kind() == record.KindText {
			c.textKeys[field.Name] = true
		}
	}
}

// plannedPartitions returns the keys of the partitions that can be known before the job runs: those that the path
// spells out, and those of the folders that are on the local disk.
func plannedPartitions(location filesystem.Location) []string {
	root, folders := location.Path, []string{location.Path}
	if strings.Contains(path.Base(root), ".") { // It names files.
		root = filesystem.Dir(root)
		folders[0] = root
	}
	for isGlob(root) {
		root = filesystem.Dir(root)
	}
	if location.Local() {
		l := list(filesystem.Local(), location, func(string) bool { return true })
		if len(l.folders) > 0 && !l.glob && l.missing == nil {
			root, folders = l.root, nil
		}
		var listed []string
		for _, folder := range l.folders {
			listed = append(listed, folder.path)
		}
		slices.Sort(listed)
		folders = append(listed, folders...)
	}
	var keys []string
	for _, folder := range folders {
		for _, field := range partitionsOf(root, folder, nil) {
			if !isGlob(field.Name) && !slices.Contains(keys, field.Name) {
				keys = append(keys, field.Name)
			}
		}
	}
	return keys
}

// partitionFields returns what a file's folders add to its records. A format with fixed fields gets exactly the
// partitions that the job was planned with, since the steps rely on that list.
func (r *reader) partitionFields(f *file) []record.Field {
	found := partitionsOf(r.root, filesystem.Dir(f.path), r.textKeys)
	if r.reading.Fields == nil {
		return found
	}
	fields := make([]record.Field, len(r.partitions))
	for i, key := range r.partitions {
		fields[i] = record.Field{Name: key, Value: record.Null()}
	}
	for _, field := range found {
		switch {
		case slices.Contains(r.partitions, field.Name):
			fields = append(fields, field)
		case !r.unplanned[field.Name] && !slices.Contains(r.reading.Fields, field.Name):
			r.unplanned[field.Name] = true
			r.env.Log.Warn("a partition is left out of the records; to read it, spell it in `path`, as in "+
				field.Name+"=*", "file", r.location.Name(f.path))
		}
	}
	return record.Unique(fields)
}

// declarePartitions adds the partitions to the types that a file has declared, for a sink that writes a schema.
func (r *reader) declarePartitions(v *visit) {
	for _, field := range v.partitions {
		if field.Value.IsNull() || r.reading.Types.Of(field.Name) != "" {
			continue
		}
		if field.Value.Kind() == record.KindText {
			r.reading.Types.Guess(field.Name, "string")
		} else {
			r.reading.Types.Guess(field.Name, "bigint")
		}
	}
}

// lessPartitions returns what is wanted of a file's own bytes, so that a header is not expected to name a partition.
func lessPartitions(wanted spi.Projection, partitions []record.Field) spi.Projection {
	if len(partitions) > 0 {
		wanted.Fields = slices.DeleteFunc(slices.Clone(wanted.Fields), func(name string) bool {
			return !record.Object(partitions).Get(name).IsMissing()
		})
	}
	return wanted
}
