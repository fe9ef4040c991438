// Package framing cuts the bytes that a receiver reads into chunks of whole records: a stream with a [Cutter], a file
// of a binary format with a [FileCutter], and messages with a [Packer]. It also turns other encodings into UTF-8.
package framing
