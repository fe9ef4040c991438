package csv

import (
	"fmt"
	"slices"
	"strings"
	"sync"
)

// warnings gathers the doubts about a receiver's tables that are too slight for a dead letter. Each kind of doubt is
// told once. Unlike results, warnings may depend on restarts and on how the input was cut into chunks.
type warnings struct {
	mutex       sync.Mutex
	firstHeader []string
	told        map[string]bool // by format string
	waiting     []string
}

func (w *warnings) warn(format string, args ...any) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.told[format] {
		return
	}
	if w.told == nil {
		w.told = map[string]bool{}
	}
	w.told[format] = true
	w.waiting = append(w.waiting, fmt.Sprintf(format, args...))
}

// noteHeader warns of a header that is as wide as the first one and shares no name with it. That is the only sign of a
// file with no header whose first row is all words.
func (w *warnings) noteHeader(header []string) {
	w.mutex.Lock()
	if w.firstHeader == nil {
		w.firstHeader = header
	}
	first := w.firstHeader
	w.mutex.Unlock()

	isKnown := func(name string) bool { return findName(first, name) >= 0 }
	if len(header) == len(first) && !slices.ContainsFunc(header, isKnown) {
		w.warn("one file has the header %.80q and another %.80q; "+
			"if either has no header, its first row was taken for one", strings.Join(first, ","), strings.Join(header, ","))
	}
}

// take returns the warnings that have not been taken yet.
func (w *warnings) take() string {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	warnings := strings.Join(w.waiting, ". Also, ")
	w.waiting = nil
	return warnings
}
