// Package plugin is for writing steps of your own.
//
// A plugin handles one record at a time, and leaves state, faults and scale to the engine: see [RegisterActor],
// [RegisterTransform], [RegisterReceiver] and [RegisterSink]. It is compiled into a binary whose main calls cli.Main,
// or becomes a program for the plugins folder if main calls [Serve].
//
// The built-in connectors and formats work on whole blocks of records instead, through package [spi].
package plugin

import "github.com/weir/weir/plugin/spi"

// Default is the registry that steps add themselves to when their package is imported.
var Default = spi.Default
