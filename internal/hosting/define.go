package hosting

import (
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// KindActor is how a keyed actor describes itself. To the engine it is a reducer.
const KindActor spi.Kind = "actor"

// Handler answers the requests that carry records. It is used by one goroutine at a time, and only once the step is
// open.
type Handler interface {
	// Handle reads the body of a request from r, and appends the body of the reply to reply. It may keep the request's
	// bytes. A panic or a [protocol.Crash] starts the search for a record to blame, a [spi.Fatal] error fails the job,
	// and any other error is an outage.
	Handle(reply []byte, ask byte, r *record.Reader) ([]byte, error)
}

// definition is a step that is written in Go, one record at a time.
type definition struct {
	description
	new func() (options any, h Handler)
}

var definitions []definition

// Define registers a step. create returns a new struct of its options, and a handler that uses the struct.
func Define(name string, kind spi.Kind, summary string, create func() (any, Handler)) {
	options, _ := create()
	d := description{Name: name, Kind: kind, Summary: summary, Options: describeOptions(options)}
	entry, err := d.entry(dialSelf)
	if err != nil {
		panic("plugin: " + err.Error())
	}
	spi.Default.Add(entry)
	definitions = append(definitions, definition{d, create})
}
