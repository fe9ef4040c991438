package weir

import (
	"fmt"
	"io"
	"os"
	"reflect"
	"runtime"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/plugin/spi"
)

// codeOf is [spi.TransformPlan.Code] for a function. What that calls cannot be known, so any new build counts as a
// change.
func codeOf(function any, p *spi.Planner) string {
	if !p.Input.Identified || p.Once {
		return ""
	}
	return runtime.FuncForPC(reflect.ValueOf(function).Pointer()).Name() + " " + build()
}

// build returns a hash of the running program, or nothing if that cannot be read.
var build = sync.OnceValue(func() string {
	path, _ := os.Executable() // Open then fails
	program, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer program.Close()
	hash := xxh3.New()
	if _, err := io.Copy(hash, program); err != nil {
		return ""
	}
	return fmt.Sprint(hash.Sum64())
})
