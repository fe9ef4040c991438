package filesystem_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	receiversuite "github.com/weir/weir/internal/testing/conformance/receivers"
	sinksuite "github.com/weir/weir/internal/testing/conformance/sinks"
)

func (p *place) options() map[string]any {
	options := map[string]any{"path": p.url}
	if p.account.Endpoint != "" {
		options["endpoint"], options["access_key"], options["secret_key"] = p.account.Endpoint, p.account.AccessKey, p.account.SecretKey
	}
	return options
}

func (p *place) rows() ([]sinksuite.Row, error) {
	names, err := p.names()
	slices.Sort(names)
	var all []byte
	for _, name := range names {
		if strings.HasPrefix(name, "part-") {
			data, readErr := p.read(name)
			all, err = append(all, data...), errors.Join(err, readErr)
		}
	}
	rows, parseErr := sinksuite.JSONRows(all)
	return rows, errors.Join(err, parseErr)
}

func TestTheSinkKeepsItsPromise(t *testing.T) {
	t.Parallel()
	for name, newPlace := range servers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			newPlace(t) // It skips where there is no server.
			// GBK has no such character.
			sinksuite.Run(t, sinksuite.Target{Step: "files", Unfit: `{"n":0,"word":"😭"}`, New: func(t testing.TB, shape sinksuite.Shape) sinksuite.Destination {
				p := newPlace(t)
				options := p.options()
				if options["roll"] = "0s"; shape.Refuses {
					options["encoding"] = "gbk"
				}
				return sinksuite.Destination{Options: options, Faults: p.proxy, Marks: p.renaming, Read: p.rows}
			}})
		})
	}
}

// source puts each lot of messages in a file of its own.
func (p *place) source() receiversuite.Source {
	options, sends := "poll: 20ms", 0
	for name, value := range p.options() {
		options += fmt.Sprintf(", %s: %q", name, value)
	}
	p.put("empty", "")
	return receiversuite.Source{Step: "files", Options: options, Send: func(_ context.Context, messages [][]byte) int {
		sends++
		if err := p.store(fmt.Sprintf("%06d.log", sends), receiversuite.AppendLines(nil, messages)); err != nil {
			p.Error(err)
		}
		return len(messages)
	}}
}

func TestTheReceiverKeepsItsPromise(t *testing.T) {
	for name, newPlace := range servers {
		t.Run(name, func(t *testing.T) {
			newPlace(t)
			receiversuite.Run(t, receiversuite.Target{Row: "files", Kind: receiversuite.Stored, New: func(t testing.TB) receiversuite.Source {
				p := newPlace(t)
				source := p.source()
				p.proxy.Down()
				source.Start, source.Stop = p.proxy.Up, p.proxy.Down
				return source
			}})
		})
	}
}

// countLines reads all the files with the bare client library.
func (p *place) countLines(_ context.Context, want int, ready func()) error {
	ready()
	names, err := p.names()
	buffer := make([]byte, 512<<10)
	for _, name := range names {
		file, err := p.open(name)
		if err != nil {
			return err
		}
		for err == nil {
			var n int
			n, err = io.ReadFull(file, buffer)
			want -= bytes.Count(buffer[:n], []byte("\n"))
		}
		_ = file.Close()
	}
	if want != 0 {
		return errors.Join(err, fmt.Errorf("%d lines are missing", want))
	}
	return err
}

func BenchmarkWordCount(b *testing.B) {
	for name, newPlace := range servers {
		b.Run(name, func(b *testing.B) {
			receiversuite.Benchmark(b, receiversuite.Target{Kind: receiversuite.Stored, BenchBytes: 128 << 20, New: func(b testing.TB) receiversuite.Source {
				p := newPlace(b).unproxied()
				source := p.source()
				source.Bare = p.countLines
				return source
			}})
		})
	}
}
