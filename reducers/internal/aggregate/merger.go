package aggregate

import "github.com/weir/weir/windows"

// merger is an aggregation's [keyed.Merger]. The messages for one pane have the same envelope.
type merger struct{ scratch *cell }

// Kind implements [keyed.Merger]. A record that may yet be refused keeps its own message.
func (merger) Kind(payload []byte) (kind []byte, merges bool) {
	envelope, frames := windows.OpenEnvelope(payload)
	return payload[:len(payload)-len(frames)], envelope.Provenance == nil
}

// Merge implements [keyed.Merger].
func (m merger) Merge(dst, a, b []byte) []byte {
	envelope, _ := m.Kind(a)
	return m.scratch.Combine(append(dst, envelope...), a[len(envelope):], b[len(envelope):])
}
