package web

import (
	"testing"
	"time"
)

func TestSlowPageIsAwaitedOnlyForAFailure(t *testing.T) {
	var w watchers
	ended := time.Now()
	w.note("slow", ended.Add(-statusEvery-time.Second))
	w.note("prompt", ended)
	if w.behind(ended, statusEvery) {
		t.Error("an orderly end waits for a page that may have been closed")
	}
	if !w.behind(ended, time.Hour) {
		t.Error("a slow page is forgotten when another page asks")
	}
	w.note("slow", ended)
	if w.behind(ended, time.Hour) {
		t.Error("a page that has seen the end is still awaited")
	}
}
