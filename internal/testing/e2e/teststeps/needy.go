package teststeps

import (
	"context"
	"os"
	"time"

	"github.com/weir/weir/internal/testing/e2e/teststeps/tally"
	"github.com/weir/weir/plugin"
)

func init() {
	plugin.RegisterTransform[needyTransform]("test_needy",
		"Passes records on, but hangs and cannot start while a file is missing.")
	plugin.RegisterActor[needyTally, int64]("test_needy_tally", "Counts, and cannot start while a file is missing.")
}

type needyTransform struct {
	File string `weir:"file,main,required,path" doc:"The file that stands for a service."`
}

func (n *needyTransform) Open(context.Context) error { return reach(n.File) }

func (n *needyTransform) Transform(r plugin.Record, emit plugin.Emit) error {
	for reach(n.File) != nil {
		time.Sleep(10 * time.Millisecond)
	}
	emit(r.Fields()...)
	return nil
}

type needyTally struct {
	tally.Actor
	File string `weir:"file,required,path" doc:"The file that stands for a service."`
}

func (n *needyTally) Open(context.Context) error { return reach(n.File) }

func reach(file string) error {
	_, err := os.Stat(file)
	return err
}
