package main

import (
	"github.com/weir/weir/internal/e2e/teststeps"
	"github.com/weir/weir/plugin"
)

func main() {
	plugin.RegisterActor[teststeps.Tally, int64]("served_tally", "")
	plugin.Serve()
}
