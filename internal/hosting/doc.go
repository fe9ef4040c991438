// Package hosting runs the plugins that handle one record at a time. It wraps each plugin in a block-level step,
// which reaches the plugin through a [Conn], and finds the record to blame when the plugin crashes.
//
// A compiled-in plugin gets the same requests as a program does, so the two behave alike and share no memory with the
// engine.
//
// The engine's end of the connection is in receiver.go, transform.go, sink.go and keyed_*.go, each of which calls the
// plugin through a supervisor. The plugin's end is in define.go and server.go, and is reached through stdio.go in a
// program and through selfconn.go when compiled in.
package hosting
