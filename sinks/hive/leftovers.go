package hive

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/internal/clients/hive"
)

// checkLeftovers refuses to create the table over the files that a dropped external table has left in its folder. Hive
// would read those as rows of the new one.
func (t *target) checkLeftovers(ctx context.Context, session *hive.Session) error {
	const locationColumn = 2
	database, name, _ := strings.Cut(t.name, ".")
	rows, err := session.Texts(ctx, "DESCRIBE DATABASE "+hive.Name(database))
	if err != nil || len(rows) == 0 || len(rows[0]) <= locationColumn {
		return err
	}
	folder := strings.TrimSuffix(rows[0][locationColumn], "/") + "/" + strings.ToLower(name)
	location, err := t.locate(folder)
	if err != nil {
		return err
	}
	system, err := location.Connect(ctx)
	if err != nil {
		return err
	}
	defer system.Close()
	defer filesystem.Obey(ctx, system)()
	var leftover string
	err = system.List(location.Path, "", func(entry filesystem.Entry) {
		if entry.Name != "" && entry.Name[0] != '.' && entry.Name[0] != '_' {
			leftover = entry.Name
		}
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil || leftover == "" {
		return err
	}
	// Another job may have created the table and written to it meanwhile.
	if found, err := describe(ctx, session, t.quoted); found != nil || err != nil {
		return err
	}
	return t.unfit("is missing, but its folder %s still holds %s, as after DROP TABLE on an external table. "+
		"Remove the folder, or create the table yourself to keep those rows", folder, leftover)
}
