package jobfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

var (
	// A scheme has at least two letters, which tells it from a Windows drive.
	urlScheme = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9+.-]+://`)
	// escaped matches what double quotes make of \n, \t and the like, and of the \L in "D:\Logs" or the \P in "C:\Public".
	escaped = regexp.MustCompile(`[\p{Cc}\p{Zl}\p{Zp}]`)

	windowsVolume = regexp.MustCompile(`^(?:[a-zA-Z]:|[\\/]{2}[^\\/]+[\\/][^\\/]+)`)
	driveRelative = regexp.MustCompile(`^[a-zA-Z]:(?:$|[^\\/])`)
	// onlyWindows matches a drive, a share, and a backslash that can be no escape in a glob.
	onlyWindows = regexp.MustCompile(`^[a-zA-Z]:[\\/]|^\\\\|^\.\.?\\|\\[\pL\pN]|\\\*\.\w+$`)
)

// resolve makes a path independent of the working folder. Its error continues a sentence about the path.
func (l *loader) resolve(path string) (string, error) {
	switch {
	case escaped.MatchString(path):
		return "", errors.New("holds a control character; write a path with backslashes in single quotes")
	case path == "" || urlScheme.MatchString(path):
		return path, nil
	case runtime.GOOS == "windows":
		if absolute, err := absoluteOnWindows(path, l.dir); absolute != "" || err != nil {
			return absolute, err
		}
	case onlyWindows.MatchString(path) && l.unset == nil: // a test opens no path
		return "", fmt.Errorf("is a path for Windows, and this is %s; write one with no drive, and with / between its names", runtime.GOOS)
	case path[0] == '/':
		return path, nil
	}
	base, rest := l.dir, path
	if path[0] == '~' && (len(path) == 1 || os.IsPathSeparator(path[1])) {
		home, _ := l.lookupEnv("HOME")
		if home == "" {
			home, _ = l.lookupEnv("USERPROFILE")
		}
		if home == "" {
			return "", errors.New("starts with ~, but HOME is not set")
		}
		base, rest = home, path[1:]
	}
	return filepath.Join(base, rest), nil
}

// absoluteOnWindows returns nothing for a path that is relative to dir. It does without filepath, so that it can be
// tested on any system.
func absoluteOnWindows(path, dir string) (string, error) {
	// The ? would pass for a glob, and Go adds this prefix by itself where a path is long.
	if share, found := strings.CutPrefix(path, `\\?\UNC\`); found {
		path = `\\` + share
	} else if plain, found := strings.CutPrefix(path, `\\?\`); found && windowsVolume.MatchString(plain) {
		path = plain
	}
	switch {
	case driveRelative.MatchString(path):
		return "", fmt.Errorf(`depends on the working folder of drive %s; write %[1]s\%s`, path[:2], path[2:])
	case windowsVolume.MatchString(path):
		return path, nil
	case strings.HasPrefix(path, `\\`):
		return "", errors.New(`names a server and no share; write \\server\share`)
	case path[0] == '\\' || path[0] == '/':
		return windowsVolume.FindString(dir) + path, nil
	}
	return "", nil
}
