// Package protocol has the frames, requests and replies of docs/protocol.md, for both of its ends.
package protocol
