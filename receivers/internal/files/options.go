// Package files lists a path and reads its files, through rotation, compression and restarts.
package files

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/plugin/spi"
)

const fileField = "_file"

// Options has the fields of the `files` receiver, which documents them and converts to this type.
type Options struct {
	Path   string
	Settle *time.Duration
	Linger *time.Duration
	Poll   time.Duration
	Meta   bool
	spi.ReadOptions
	clients.AWS
}

// PlanReceiver implements [spi.Receiver].
func (f *Options) PlanReceiver(p *spi.Planner) (spi.ReceiverPlan, error) {
	location, pathErr := filesystem.LocateOption(f.Path, f.AWS)
	reading, readingErr := f.PlanFiles(p)
	if err := errors.Join(pathErr, readingErr); err != nil {
		return spi.ReceiverPlan{}, err
	}
	var partitions []string
	if reading.Fields != nil {
		partitions = slices.DeleteFunc(plannedPartitions(location), func(key string) bool {
			return slices.Contains(reading.Fields, key) || f.Meta && key == fileField
		})
		reading.Meta = slices.Clone(partitions)
	}
	if f.Meta {
		reading.Meta = append(reading.Meta, fileField)
	}
	settle := time.Minute
	if f.Settle != nil {
		settle = *f.Settle
	}
	reading.Linger = min(reading.Linger, settle)
	if f.Linger != nil {
		reading.Linger = *f.Linger
	}
	plan := spi.ReceiverPlan{Source: location.String(), Reading: reading, Reach: location.Reach()}
	plan.Open = func(ctx context.Context, env *spi.ReceiverEnv) (spi.Reader, error) {
		known, err := newCatalog(location, env)
		if err != nil {
			return nil, spi.Fatal(err)
		}
		known.unpacks = reading.OpenFile == nil
		r := &reader{
			catalog: known, reading: reading, settle: settle, meta: f.Meta, stale: true,
			partitions: partitions, unplanned: map[string]bool{}, ranges: ranges{readers: env.Ranges},
		}
		r.recallHeader()
		if r.system, err = location.Connect(ctx); err != nil {
			return nil, r.judge(err)
		}
		_, r.store = r.system.(filesystem.Store)
		r.pace = pace{fixed: f.Poll, remote: !location.Local(), store: r.store}
		return r, nil
	}
	if location.Local() && reading.OpenFile == nil {
		plan.ReadRange = func(_ context.Context, request []byte, chunk *spi.Chunk) ([]byte, error) {
			return readRange(reading, request, chunk)
		}
	}
	return plan, nil
}
