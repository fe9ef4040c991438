package jobfile

import (
	"net/netip"
	"time"

	"github.com/weir/weir/plugin/spi"
)

type source struct {
	Path string `weir:"path,main,required,path" doc:"What to read."`
}

type filter struct {
	Where spi.Expression `weir:"where,main,required" doc:"What to keep."`
}

type assign struct {
	Fields spi.Assignments `weir:"fields,inline,required" doc:"What to set."`
}

type window struct {
	Over time.Duration `weir:"over" doc:"The length."`
}

type tally struct {
	By      []string        `weir:"by,main" doc:"The keys."`
	Into    spi.Assignments `weir:"into" doc:"The results."`
	As      string          `weir:"as" default:"count" doc:"The result's name."`
	Emit    string          `weir:"emit" oneof:"changed,all" doc:"Which rows."`
	Limit   int             `weir:"limit" default:"10" doc:"How many."`
	Ratio   float64         `weir:"ratio" doc:"A share."`
	Buffer  spi.Size        `weir:"buffer" default:"1KiB" doc:"How much."`
	Header  *bool           `weir:"header" default:"true" doc:"Whether to."`
	Roll    *time.Duration  `weir:"roll" default:"1m" doc:"How often."`
	Pattern string          `weir:"pattern,raw" doc:"What to match."`
	Host    netip.Addr      `weir:"host" doc:"Where."`
	window
}

type pairUp struct {
	With spi.Steps `weir:"with,required" doc:"The other side."`
	By   spi.Pairs `weir:"by" doc:"The keys."`
}

type store struct {
	DSN      string `weir:"dsn,main,secret" doc:"Where."`
	Password string `weir:"password,secret" doc:"The password."`
	PIN      int    `weir:"pin,secret" doc:"A number."`
}

func register[T any](name string, kind spi.Kind) {
	spi.Default.Add(spi.Entry{Name: name, Kind: kind, Summary: "A step for tests.", New: func() any { return new(T) }})
}

func init() {
	register[source]("source", spi.KindReceiver)
	register[filter]("filter", spi.KindTransform)
	register[assign]("set", spi.KindTransform)
	register[tally]("tally", spi.KindReducer)
	register[pairUp]("join", spi.KindReducer)
	register[store]("store", spi.KindSink)
	register[struct{}]("show", spi.KindSink)
}

func lookupEnv(name string) (string, bool) {
	value, ok := map[string]string{"N": "7", "KEYS": "a,b", "EMPTY": "", "TRICKY": "x: [$N #", "SECRET": "hunter2", "HOME": "/home/me"}[name]
	return value, ok
}
