// Package query is the half of a query receiver that is the same for every database.
//
// A server cannot give a result a second time: the table may have changed, and rows need have no order. So the whole
// result is first streamed into a file, and the job reads that. A position is an offset in the file with a hash of all
// before it. If the file is lost, the query runs again, and reading goes on only if the new result starts as the old did.
package query

import (
	"context"
	"fmt"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/plugin/spi"
)

// Source is a query on a server.
type Source struct {
	// Server names the server and database, without secrets.
	Server string
	Query  string
	Reach  spi.Reach
	// Run runs the query from its start, and gives result its columns and then each row. It returns nil only if it gave
	// them all. After an error that is not [spi.Fatal], what it gave is thrown away and it is called again.
	Run func(ctx context.Context, result *Result) error

	types *spi.InputTypes
}

// Plan returns the plan of a receiver that reads each row of the result once.
func (s Source) Plan() (spi.ReceiverPlan, error) {
	if strings.TrimSpace(s.Query) == "" {
		return spi.ReceiverPlan{}, spi.BadOption("query", "give a statement that returns rows, such as SELECT * FROM users")
	}
	reading := spi.BlockReading()
	s.types = reading.Types
	return spi.ReceiverPlan{Source: s.name(), Reading: reading, Reach: s.Reach, Open: s.open}, nil
}

// name holds a hash of the query, whose text may be long and may hold secrets.
func (s Source) name() string {
	return fmt.Sprintf("%s query %08x", s.Server, uint32(xxh3.HashString(strings.Join(strings.Fields(s.Query), " "))))
}
