package main

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weir/weir/plugin/plugintest"
)

func TestPrimesGoOnAfterARestart(t *testing.T) {
	rig := plugintest.New(t, "primes: {below: 12}")
	rig.Read(1)
	rig.Restart()
	rig.Read(100)
	want := []string{`{"prime":2}`, `{"prime":3}`, `{"prime":5}`, `{"prime":7}`, `{"prime":11}`}
	if got := rig.Records(); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestCardsHoldTheLastRowOfEachName(t *testing.T) {
	dir := t.TempDir()
	rig := plugintest.New(t, "cards: {name: id, path: '"+dir+"'}")
	rig.Send(`{"id":"a/b","n":1}`, `{"n":2}`, `{"id":"a/b","n":3}`)
	if card, err := os.ReadFile(filepath.Join(dir, "a%2Fb.json")); string(card) != `{"id":"a/b","n":3}`+"\n" {
		t.Errorf("got %q, %v", card, err)
	}
	if dead := rig.Dead(); len(dead) != 1 || dead[0].Record != `{"n":2}` {
		t.Errorf("got %v", dead)
	}
}
