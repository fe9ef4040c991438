// Command weir runs stream-processing jobs.
package main

import (
	_ "github.com/weir/weir/all"
	"github.com/weir/weir/cli"
)

func main() { cli.Main() }
