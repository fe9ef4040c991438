package files

import (
	"path"
	"regexp"
	"strconv"
	"strings"
)

// hidden reports whether a name is of the kind that writers use for what is not ready, or not data.
func hidden(name string) bool {
	return name[0] == '.' || name[0] == '_' || strings.HasPrefix(name, "~$") || name == "Thumbs.db" || name == "desktop.ini" ||
		strings.HasSuffix(name, ".tmp") || strings.HasSuffix(name, "._COPYING_") || strings.HasSuffix(name, "~")
}

// compressed reports whether a name is that of a compressed file or an archive.
func compressed(name string) bool { return unpackers[ending(name)] != nil }

// uncompressed returns a name without the extension of its compression.
func uncompressed(name string) string {
	if compressed(name) {
		return strings.TrimSuffix(name, path.Ext(name))
	}
	return name
}

// innerSuffix is a number or a date ahead of the extension: a.1.log, a-2027-01-01.log.
var innerSuffix = regexp.MustCompile(`(?:\.\d+|[._-]\d{4}-?\d\d-?\d\d[\d._:T-]*)(\.[a-zA-Z]\w*)$`)

// rotatedFrom lists the paths that this one may be a rotation of: for a.log.1.gz, those are a.log.1 and a.log.
func rotatedFrom(file string) []string {
	var earlier []string
	plain := file
	for compressed(plain) {
		plain = uncompressed(plain)
		earlier = append(earlier, plain)
	}
	folder, name := path.Split(plain)
	for i := len(name) - 2; i > 0 && isDigit(name[len(name)-1]); i-- {
		if strings.IndexByte("._-", name[i]) >= 0 && isDigit(name[i+1]) {
			earlier = append(earlier, plain[:len(folder)+i])
		} else if !isDigit(name[i]) && name[i] != 'T' && name[i] != ':' {
			break
		}
	}
	if dot := strings.LastIndexByte(name, '.'); dot > 0 && isDigit(name[dot-1]) {
		if at := innerSuffix.FindStringSubmatchIndex(name); at != nil && at[0] > 0 {
			earlier = append(earlier, folder+name[:at[0]]+name[at[2]:])
		}
	}
	return earlier
}

// renumberedFrom lists the paths that a compressed rotation may have had before it was compressed: a.log.1 and
// a.log.2 for a.log.3.gz.
func renumberedFrom(file string) []string {
	if !compressed(file) {
		return nil
	}
	const mostSteps = 32
	var earlier []string
	stem, number := generation(file)
	for n := max(0, number-mostSteps); n < number; n++ {
		earlier = append(earlier, stem+"."+strconv.Itoa(n))
	}
	return earlier
}

// generation splits a.log.2.gz into a.log and 2. A name with no such number is generation -1.
func generation(file string) (stem string, number int) {
	stem = uncompressed(uncompressed(file)) // as in .tar.gz
	extension := path.Ext(stem)
	if len(extension) < 2 || len(extension) > 4 || !isDigit(extension[1]) || extension[1] == '0' && len(extension) > 2 {
		return stem, -1
	}
	number, err := strconv.Atoi(extension[1:])
	if err != nil {
		return stem, -1
	}
	return strings.TrimSuffix(stem, extension), number
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
