package jobfile

import (
	"path/filepath"
	"regexp"
	"strings"
	"unicode"
)

const longestName = 128 // bytes

// windowsDevice matches the names that Windows keeps for devices, with any extension.
var windowsDevice = regexp.MustCompile(`(?i)^(con|prn|aux|nul|(com|lpt)[0-9¹²³]|conin\$|conout\$) *(\.|$)`)

// name returns the job's name. If the written one is bad, it returns the default and false.
func (l *loader) name(root *node) (string, bool) {
	p := root.find("name")
	if p == nil {
		return l.defaultName(), true
	}
	var name string
	if !l.setting(*p, &name) {
		return l.defaultName(), false
	}
	if !l.checkName(name, p.line) {
		return l.defaultName(), false
	}
	return name, true
}

func (l *loader) checkName(name string, line int) bool {
	safe := safeName(name)
	return safe == name || l.fail(line, "name: %q cannot name the job's folder on every system; try %q", name, safe)
}

func (l *loader) defaultName() string {
	base := filepath.Base(l.file)
	name := strings.TrimSuffix(base, filepath.Ext(base))
	if name == "job" && filepath.Dir(l.dir) != l.dir {
		name = filepath.Base(l.dir)
	}
	return safeName(name)
}

// safeName returns the nearest name that is a plain, visible folder on Linux, macOS and Windows.
func safeName(name string) string {
	name = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) || strings.ContainsRune(`/\:*?"<>|`, r) {
			return '_'
		}
		return r
	}, name)
	name = strings.TrimLeft(name, ". ")
	if windowsDevice.MatchString(name) {
		name = "_" + name
	}
	name = strings.TrimRight(strings.ToValidUTF8(name[:min(len(name), longestName)], ""), ". ")
	if name == "" {
		return "job"
	}
	return name
}
