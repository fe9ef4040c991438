// Weir is a weir binary of your own: every command and built-in step, with the plugins that it imports.
package main

import (
	_ "github.com/weir/weir/all"
	"github.com/weir/weir/cli"
	_ "github.com/weir/weir/examples/plugins/alert"
	_ "github.com/weir/weir/examples/plugins/components"
	_ "github.com/weir/weir/examples/plugins/kmeans"
)

func main() { cli.Main() }
