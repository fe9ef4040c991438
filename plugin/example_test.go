package plugin_test

import (
	"errors"
	"fmt"
	"io"
	"log"
	"strings"
	"time"

	"github.com/weir/weir/plugin"
	"github.com/weir/weir/plugin/plugintest"
	"github.com/weir/weir/record"
)

// Visits counts each key's records, and forgets a key that goes quiet.
type Visits struct {
	Quiet time.Duration `weir:"quiet" default:"1h" doc:"How long a key is kept with no records."`
}

func (v *Visits) Receive(a *plugin.Actor[int], _ plugin.Record) error {
	a.State++
	a.Emit(plugin.Field("visits", a.State))
	a.SetTimer(a.Now().Add(v.Quiet))
	return nil
}

func (*Visits) Timer(a *plugin.Actor[int]) error {
	a.Delete()
	return nil
}

// Tags gives a record for each tag in a post.
type Tags struct{}

func (*Tags) Transform(r plugin.Record, emit plugin.Emit) error {
	if r.Get("post").IsNull() {
		return errors.New("there is no post")
	}
	for word := range strings.FieldsSeq(r.Text("post")) {
		if tag, ok := strings.CutPrefix(word, "#"); ok {
			emit(plugin.Field("tag", tag))
		}
	}
	return nil
}

// Countdown gives numbers down to 1.
type Countdown struct {
	From int `weir:"from,main,required" doc:"The first number."`
}

func (c *Countdown) Next(given *int) ([]record.Field, error) {
	if *given >= c.From {
		return nil, io.EOF
	}
	*given++
	return []record.Field{plugin.Field("n", c.From+1-*given)}, nil
}

// Shout prints a field in capitals.
type Shout struct{}

func (*Shout) Write(r plugin.Record) error {
	_, err := fmt.Println(strings.ToUpper(r.Text("text")))
	return err
}

// t stands for a test's *testing.T.
var t exampleT

type exampleT struct{}

func (exampleT) Helper()           {}
func (exampleT) Cleanup(func())    {}
func (exampleT) Fatal(args ...any) { log.Fatal(args...) }

func ExampleRegisterActor() {
	plugin.RegisterActor[Visits, int]("visits", "Counts each key's records.")

	rig := plugintest.New(t, "visits: user")
	rig.Send(`{"user":"ada"}`, `{"user":"bo"}`)
	rig.Advance(40 * time.Minute)
	rig.Send(`{"user":"ada"}`)
	fmt.Println(rig.Rows())
	rig.Restart()
	rig.Advance(40 * time.Minute)
	fmt.Println(rig.Rows())
	// Output:
	// [{"user":"ada","visits":2} {"user":"bo","visits":1}]
	// [{"user":"ada","visits":2}]
}

func ExampleRegisterTransform() {
	plugin.RegisterTransform[Tags]("tags", "Gives a record for each tag in a post.")

	rig := plugintest.New(t, "tags")
	rig.Send(`{"post":"more #rain and a #flood"}`, `{"id":7}`)
	fmt.Println(rig.Records(), rig.Dead())
	// Output: [{"tag":"rain"} {"tag":"flood"}] [{{"id":7} there is no post}]
}

func ExampleRegisterReceiver() {
	plugin.RegisterReceiver[Countdown, int]("countdown", "Gives numbers down to 1.")

	rig := plugintest.New(t, "countdown: 3")
	rig.Read(1)
	rig.Restart()
	rig.Read(10)
	fmt.Println(rig.Records())
	// Output: [{"n":3} {"n":2} {"n":1}]
}

func ExampleRegisterSink() {
	plugin.RegisterSink[Shout]("shout", "Prints text in capitals.")

	plugintest.New(t, "shout").Send(`{"text":"flood"}`)
	// Output: FLOOD
}

func ExampleServe() {
	// This is the main function of a program for the plugins folder.
	plugin.RegisterActor[Visits, int]("visits", "Counts each key's records.")
	plugin.Serve()
}
