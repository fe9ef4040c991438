package formats

import (
	"fmt"
	"slices"
	"strings"
	"sync"
)

// unlikeHeaders notices a header that shares no name with the first that a receiver read, and is as wide. That is the
// only sign of a file with no header whose first row is all words. It makes a warning and not a dead letter, since
// which header a process reads first depends on restarts, and results must not.
type unlikeHeaders struct {
	mutex   sync.Mutex
	first   []string
	noticed bool
	warning string
}

func (u *unlikeHeaders) note(header []string) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if u.first == nil {
		u.first = header
	}
	isKnown := func(name string) bool { return findName(u.first, name) >= 0 }
	if u.noticed || len(header) != len(u.first) || slices.ContainsFunc(header, isKnown) {
		return
	}
	u.noticed = true
	u.warning = fmt.Sprintf("one file has the header %.80q and another %.80q; if either has no header, its first row "+
		"was taken for one", strings.Join(u.first, ","), strings.Join(header, ","))
}

// take returns the warning once.
func (u *unlikeHeaders) take() string {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	warning := u.warning
	u.warning = ""
	return warning
}
