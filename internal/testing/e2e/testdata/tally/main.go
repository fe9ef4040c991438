package main

import (
	"github.com/weir/weir/internal/testing/e2e/teststeps/tally"
	"github.com/weir/weir/plugin"
)

func main() {
	plugin.RegisterActor[tally.Actor, int64]("served_tally", "")
	plugin.Serve()
}
