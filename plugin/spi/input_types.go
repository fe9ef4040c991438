package spi

import "sync"

// mostInputTypes bounds what is remembered of files that all have different columns.
const mostInputTypes = 10_000

// InputTypes gathers the types that a receiver's input gives its fields, as the input is opened.
// Any goroutine may use it.
type InputTypes struct {
	mutex sync.Mutex
	types map[string]string
	// guessed has the fields whose types come from values, and not from a schema.
	guessed map[string]bool
}

// Declare notes a field's type, spelled as `columns` spells it. A field that is given two types has none.
func (t *InputTypes) Declare(field, spelling string) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	earlier, known := t.types[field]
	switch {
	case t.types == nil:
		t.types = map[string]string{field: spelling}
	case known && earlier != spelling:
		t.types[field] = ""
	case len(t.types) < mostInputTypes:
		t.types[field] = spelling
	}
}

// Guess is [InputTypes.Declare] for a type that only a value suggests, so that later values may not fit it.
func (t *InputTypes) Guess(field, spelling string) {
	t.mutex.Lock()
	if t.guessed == nil {
		t.guessed = map[string]bool{}
	}
	if len(t.types) < mostInputTypes {
		t.guessed[field] = true
	}
	t.mutex.Unlock()
	t.Declare(field, spelling)
}

// Proved is [InputTypes.Of], but returns "" for a guess.
func (t *InputTypes) Proved(field string) string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.guessed[field] {
		return ""
	}
	return t.types[field]
}

// Of returns a field's type, or "".
func (t *InputTypes) Of(field string) string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.types[field]
}
