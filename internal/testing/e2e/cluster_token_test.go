//go:build unix

package e2e

import (
	"crypto/rand"
	"testing"
)

func TestTokenIsChangedOnOneNodeAfterAnother(t *testing.T) {
	t.Parallel()
	f := newFleet(t, `name: demo
batch: 50ms
steps: [files: {path: in, node: any}, split, count: {by: word, over: all}, stdout]`).withExternalNATS()
	f.write("in/first", "word\n")
	first, second := f.addGuest().start(), f.addGuest().start()
	f.awaitMembers()
	first.weir("submit", "job.yaml").exits(0)
	f.awaitSpread()

	first.leave()
	f.token = rand.Text()
	f.env = append(f.env, "WEIR_TOKEN="+f.token)
	first.start().awaitLog("live=n1,n2")
	// The second node takes part, though it has only the old token.
	first.weir("submit", "job.yaml", "--drain", "--wait").exits(0)
	first.weir("submit", "job.yaml").exits(0)

	second.leave()
	second.start()
	// The third has only the new token, and joins a run that began under the old one.
	f.addGuest().start()
	f.awaitSpread()
	first.leave()
	second.leave()
	f.write("in/second", "word\n")
	f.awaitState("demo", total("word", 2))
}
