// Package hosting runs the plugins that handle one record at a time. It makes a block-level step of each, which reaches
// the plugin through a [Conn], and finds the record to blame when the plugin crashes.
//
// A compiled-in plugin gets the same requests as a program does, so the two behave alike and share no memory with the
// engine.
package hosting
