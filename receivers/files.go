package receivers

import (
	"time"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/internal/files"
)

func init() {
	spi.Register[Files]("files", "Reads files oldest first, then whatever is added or appended.")
}

// Files is the `files` receiver.
type Files struct {
	Path   string         `weir:"path,main,required,path" doc:"A folder with its sub-folders, a file, or a glob: local, hdfs:// or s3://."`
	Settle *time.Duration `weir:"settle" default:"1m" doc:"How long a file must be still before a last line with no line end is read."`
	Linger *time.Duration `weir:"linger" doc:"How long a file must be still before its last record of multiline is taken as whole: 5s, or settle if that is less."`
	Poll   time.Duration  `weir:"poll" doc:"How long to wait between listings; by default that depends on what a listing costs."`
	Meta   bool           `weir:"meta" doc:"Whether each record gets _file, the path that it came from."`
	spi.ReadOptions
	clients.AWS
}

// PlanReceiver implements [spi.Receiver].
func (f *Files) PlanReceiver(p *spi.Planner) (spi.ReceiverPlan, error) {
	return (*files.Options)(f).PlanReceiver(p)
}
