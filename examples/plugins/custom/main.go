// Command custom is a plugin program with a receiver and a sink.
//
//	go build -o plugins/ . && weir run job.yaml --drain
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net/url"
	"os"

	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

// Primes is a receiver. Its position is the last number that it gave.
type Primes struct {
	Below int64 `weir:"below" default:"100" doc:"Where the primes end."`
}

// Next returns the first prime after the last.
func (p *Primes) Next(last *int64) ([]record.Field, error) {
	for n := *last + 1; n < p.Below; n++ {
		if big.NewInt(n).ProbablyPrime(0) {
			*last = n
			return []record.Field{plugin.Field("prime", n)}, nil
		}
	}
	return nil, io.EOF
}

// Cards is a sink that keeps each row in a file of its own. Writing a row twice does no harm, so the folder is exact.
type Cards struct {
	Path string `weir:"path,main,required,path" doc:"The folder of the cards."`
	Name string `weir:"name,required" doc:"The field that names a row's card."`

	folder *os.Root
}

// Open makes the folder.
func (c *Cards) Open(context.Context) (err error) {
	if err = os.MkdirAll(c.Path, 0o750); err == nil {
		c.folder, err = os.OpenRoot(c.Path)
	}
	return err
}

// Write writes or removes a card.
func (c *Cards) Write(row plugin.Record) error {
	name := url.QueryEscape(row.Text(c.Name))
	if name == "" || len(name) > 200 {
		return plugin.BadRecord(fmt.Errorf("%s is empty or too long to name a file", c.Name))
	}
	if row.Removed() {
		if err := c.folder.Remove(name + ".json"); !errors.Is(err, os.ErrNotExist) {
			return err
		}
		return nil
	}
	card, err := c.folder.Create(name + ".json")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(card, row)
	return errors.Join(err, card.Sync(), card.Close())
}

// Close lets go of the folder.
func (c *Cards) Close() error { return c.folder.Close() }

func init() {
	plugin.RegisterReceiver[Primes, int64]("primes", "Gives the prime numbers in order.")
	plugin.RegisterSink[Cards]("cards", "Keeps each row in a file of its own.")
}

func main() { plugin.Serve() }
