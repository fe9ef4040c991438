package receivers

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/plugin"
)

func init() {
	plugin.Register[Files]("files", "Reads files oldest first, then whatever is added or appended.")
}

const fileField = "_file"

// Files is the `files` receiver.
type Files struct {
	Path   string         `weir:"path,main,required,path" doc:"A folder with its sub-folders, a file, or a glob: local, hdfs:// or s3://."`
	Settle *time.Duration `weir:"settle" default:"1m" doc:"How long a file must be still before a last line with no line end is read."`
	Linger *time.Duration `weir:"linger" doc:"How long a file must be still before its last record of multiline is taken as whole: 5s, or settle if that is less."`
	Poll   time.Duration  `weir:"poll" doc:"How long to wait between listings; by default that depends on what a listing costs."`
	Meta   bool           `weir:"meta" doc:"Whether each record gets _file, the path that it came from."`
	plugin.ReadOptions
	clients.AWS
}

// PlanReceiver implements [plugin.Receiver].
func (f *Files) PlanReceiver(p *plugin.Planner) (plugin.ReceiverPlan, error) {
	location, pathErr := filesystem.LocateOption(f.Path, f.AWS)
	reading, readingErr := f.PlanFiles(p)
	if err := errors.Join(pathErr, readingErr); err != nil {
		return plugin.ReceiverPlan{}, err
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
	plan := plugin.ReceiverPlan{Source: location.String(), Reading: reading, Reach: location.Reach()}
	plan.Open = func(ctx context.Context, env *plugin.ReceiverEnv) (plugin.Reader, error) {
		known, err := newCatalog(location, env)
		if err != nil {
			return nil, plugin.Fatal(err)
		}
		known.unpacks = reading.OpenFile == nil
		r := &fileReader{
			catalog: known, reading: reading, settle: settle, meta: f.Meta, stale: true,
			partitions: partitions, unplanned: map[string]bool{},
		}
		r.recallHeader()
		if r.system, err = location.Connect(ctx); err != nil {
			return nil, r.judge(err)
		}
		_, r.store = r.system.(filesystem.Store)
		r.pace = pace{fixed: f.Poll, remote: !location.Local(), store: r.store}
		return r, nil
	}
	if location.Local() {
		plan.Reread = reread
	}
	return plan, nil
}

func reread(source string, offset int64, data []byte) error {
	file, _, err := filesystem.Local().Open(source, filesystem.Info{})
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.ReadAt(data, offset)
	return err
}
