package jobfile

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/xhit/go-str2duration/v2"

	"github.com/weir/weir/plugin/spi"
)

// parseScalar sets what target points at from text.
func parseScalar(target reflect.Value, text string) (err error) {
	value := target.Elem()
	if custom, ok := target.Interface().(encoding.TextUnmarshaler); ok {
		return custom.UnmarshalText([]byte(text))
	}
	if (value.CanInt() || value.CanFloat()) && strings.HasPrefix(text, "-") {
		return fmt.Errorf("%q cannot be negative", text)
	}
	switch target := target.Interface().(type) {
	case *time.Duration:
		*target, err = parseDuration(text)
		return err
	case *spi.Size:
		*target, err = parseSize(text)
		return err
	}
	switch {
	case value.Kind() == reflect.String:
		value.SetString(text)
	case value.Kind() == reflect.Bool:
		switch strings.ToLower(text) {
		case "true", "yes", "on":
			value.SetBool(true)
		case "false", "no", "off":
		default:
			return fmt.Errorf("%q is neither true nor false", text)
		}
	case value.CanInt():
		number, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, value.Type().Bits())
		if errors.Is(err, strconv.ErrRange) {
			return fmt.Errorf("%q is too large", text)
		} else if err != nil {
			return fmt.Errorf("%q is not a whole number", text)
		}
		value.SetInt(number)
	case value.CanFloat():
		number, err := strconv.ParseFloat(text, value.Type().Bits())
		if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
			return fmt.Errorf("%q is not a number", text)
		}
		value.SetFloat(number)
	default:
		return fmt.Errorf("the step declares this option as %s, which a job file cannot set", value.Type())
	}
	return nil
}

var bareNumber = regexp.MustCompile(`^[0-9]+(\.[0-9]+)?$`)

func parseDuration(text string) (time.Duration, error) {
	duration, err := str2duration.ParseDuration(text)
	switch {
	case err == nil:
		return duration, nil
	case bareNumber.MatchString(text):
		return 0, fmt.Errorf("%s needs a unit, as in %[1]sms, %[1]ss or %[1]sm", text)
	}
	return 0, fmt.Errorf("%q is not a duration such as 500ms, 10s, 1h30m or 7d", text)
}

func parseSize(text string) (spi.Size, error) {
	size, err := humanize.ParseBytes(text)
	// The library drops commas, which would make 1,5MB ten times too large.
	if err != nil || size > math.MaxInt64 || strings.Contains(text, ",") {
		return 0, fmt.Errorf("%q is not a size such as 500kB or 16MiB", text)
	}
	return spi.Size(size), nil
}
