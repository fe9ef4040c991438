package files

import (
	"context"
	"errors"
	"time"

	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/plugin/spi"
)

// Output writes rows exactly once to numbered files in a folder, for the files sink and for those that build on it.
// It takes the sink's note, and calls Commit and Refuse.
type Output struct {
	Location filesystem.Location
	Writing  *spi.FileWriting
	// Roll is how long a file takes rows, and Batch is the job's.
	Roll, Batch time.Duration
	// PartitionBy names the fields that name sub-folders, and Zone is for those that are times. The encoder is not
	// given these fields.
	PartitionBy []string
	Zone        *time.Location
	// HiveNames escapes in sub-folders' names just what Hive does, and not also what Windows needs.
	HiveNames bool
	// Shown, if set, is called after files have got their final names, with their sub-folders: such as "a=1/b=x", or ""
	// for the folder itself. Open calls it again for the last commit, so it must be harmless to repeat.
	Shown func(ctx context.Context, subfolders []string) error

	compression *compression
	order       *columnOrder
}

// Open finishes what an earlier writer left, and returns a new one.
func (o Output) Open(ctx context.Context, env *spi.SinkEnv) (spi.Writer, error) {
	folder, err := openFolder(ctx, o, env)
	if err != nil {
		return nil, err
	}
	w := &filesWriter{
		Output: o, folder: folder, extension: o.Writing.Extension, rollBytes: rollBytes,
		partitioner: o.newPartitioner(), packer: packer{compression: o.compression},
		parts: map[string]*part{}, durable: folder.note.Sequence, newEncoder: o.Writing.NewEncoder,
	}
	if o.compression != nil {
		w.extension += "." + o.compression.extension
	}
	defer filesystem.Obey(ctx, folder.system)()
	if err := errors.Join(w.adoptSchema(), w.adoptOrder()); err != nil {
		_ = folder.system.Close()
		return nil, err
	}
	return w, nil
}

func (o Output) newPartitioner() partitioner {
	return partitioner{fields: o.PartitionBy, zone: o.Zone, asHive: o.HiveNames}
}
