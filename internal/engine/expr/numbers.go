package expr

import (
	"bytes"
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/weir/weir/record"
)

var numberFunctions = map[string]function{
	"number": {usage: "x", run: func(c call) record.Value { return c.number(0) }},
	"float":  {usage: "x", run: func(c call) record.Value { return c.float(c.numeric(0).Float64()) }},
	"int":    {usage: "x", run: rounding(func(bool, string) bool { return false })},
	"round":  {usage: "x, places?", run: rounding(toNearest)},
	"floor":  {usage: "x, places?", run: rounding(func(negative bool, dropped string) bool { return negative && dropped != "" })},
	"ceil":   {usage: "x, places?", run: rounding(func(negative bool, dropped string) bool { return !negative && dropped != "" })},
	"abs":    {usage: "x", run: absolute},
	"pow":    {usage: "x, y", run: power},
	"sqrt":   floatFunction(math.Sqrt),
	"exp":    floatFunction(math.Exp),
	"log":    floatFunction(math.Log),
	"log2":   floatFunction(math.Log2),
	"log10":  floatFunction(math.Log10),
	"sin":    floatFunction(math.Sin),
	"cos":    floatFunction(math.Cos),
	"tan":    floatFunction(math.Tan),
	"asin":   floatFunction(math.Asin),
	"acos":   floatFunction(math.Acos),
	"atan":   floatFunction(math.Atan),
	"min":    {usage: "x...", takesNull: true, run: extreme(-1)},
	"max":    {usage: "x...", takesNull: true, run: extreme(1)},
	"sum":    {usage: "list", run: sum},
	"is_number": {usage: "x", takesNull: true, run: func(c call) record.Value {
		_, ok := c.args[0].Number()
		return record.Bool(ok)
	}},
}

var errUndefined = errors.New("the result is not a real number")

func arithmetic(apply func(a, b record.Value) (record.Value, error)) function {
	return function{run: func(c call) record.Value { return c.result(apply(c.number(0), c.number(1))) }}
}

func floatFunction(apply func(float64) float64) function {
	return function{usage: "x", run: func(c call) record.Value { return c.float(apply(c.number(0).Float64())) }}
}

func (c call) float(f float64) record.Value {
	switch {
	case math.IsNaN(f):
		return c.failed(errUndefined)
	case math.IsInf(f, 0):
		return c.failed(record.ErrOverflow)
	}
	return record.Float(f + 0) // adding 0 turns -0 into 0
}

// numeric is [call.number] for conversions, which also take a boolean as 1 or 0.
func (c call) numeric(i int) record.Value {
	switch b, ok := c.args[i].AsBool(); {
	case !ok:
		return c.number(i)
	case b:
		return record.Int(1)
	default:
		return record.Int(0)
	}
}

func add(c call) record.Value {
	a, leftIsNumber := c.args[0].Number()
	b, rightIsNumber := c.args[1].Number()
	if leftIsNumber && rightIsNumber {
		return c.result(record.Add(a, b))
	}
	odd := 0
	if leftIsNumber {
		odd = 1
	}
	t, err := c.times.Parse(c.args[odd])
	switch {
	case err == nil && leftIsNumber:
		return c.shift(t, a, record.Add)
	case err == nil && rightIsNumber:
		return c.shift(t, b, record.Add)
	case err == nil:
		odd = 1
	}
	return c.refuse(odd, "a number; to join text, use concat(a, b)")
}

func subtract(c call) record.Value {
	a, leftIsNumber := c.args[0].Number()
	b, rightIsNumber := c.args[1].Number()
	switch {
	case leftIsNumber && rightIsNumber:
		return c.result(record.Subtract(a, b))
	case leftIsNumber && c.args[1].Kind() != record.KindTime:
		return c.refuse(1, "a number")
	}
	t, err := c.times.Parse(c.args[0])
	switch {
	case err != nil:
		return c.refuse(0, "a number or a time")
	case rightIsNumber:
		return c.shift(t, b, record.Subtract)
	default:
		return c.result(record.Subtract(inSeconds(t), inSeconds(c.instant(1))))
	}
}

func negate(c call) record.Value { return c.result(record.Subtract(record.Int(0), c.number(0))) }

func absolute(c call) record.Value {
	if n := c.number(0); n.Float64() >= 0 {
		return n
	}
	return negate(c)
}

// power is exact for an exact base and a whole exponent that is not negative.
func power(c call) record.Value {
	base, exponent := c.number(0), c.number(1)
	times, whole := exponent.AsInt()
	if !whole || times < 0 || !base.IsExact() {
		return c.float(math.Pow(base.Float64(), exponent.Float64()))
	}
	product := record.Int(1)
	for ; times > 0 && c.err == nil; times >>= 1 {
		if times&1 == 1 {
			product = c.result(record.Multiply(product, base))
		}
		if times > 1 && c.err == nil {
			base = c.result(record.Multiply(base, base))
		}
	}
	if c.err == nil && !product.IsExact() {
		return c.float(math.Pow(c.number(0).Float64(), exponent.Float64()))
	}
	return product
}

// A carryRule says whether a number moves away from zero when these digits, less trailing zeros, are cut off.
type carryRule func(negative bool, dropped string) bool

func toNearest(_ bool, dropped string) bool { return dropped >= "5" }

func rounding(carries carryRule) func(call) record.Value {
	return func(c call) record.Value {
		places := max(-record.MaxDigits, min(c.integer(1, 0), record.MaxDigits))
		return c.round(c.numeric(0), places, carries)
	}
}

// round works on the digits of n as it is written, so that 2.675 rounds to 2.68 and the result is exact.
func (c call) round(n record.Value, places int, carries carryRule) record.Value {
	if _, whole := n.AsInt(); whole && places >= 0 {
		return n
	}
	spelled := c.spell(n)
	if strings.ContainsAny(spelled, "eE") {
		if math.IsInf(n.Float64(), 0) {
			return c.failed(record.ErrOverflow)
		}
		spelled = strconv.FormatFloat(n.Float64(), 'f', -1, 64)
	}
	unsigned, negative := strings.CutPrefix(spelled, "-")
	whole, fraction, _ := strings.Cut(unsigned, ".")
	places = min(places, len(fraction))

	// The digits stand behind room for a sign and a carry, and behind zeros if the cut is further left than that.
	start := len(c.bytes)
	for range 2 + max(0, -places-len(whole)) {
		c.bytes = append(c.bytes, '0')
	}
	c.bytes = append(c.bytes, whole...)
	point := len(c.bytes) - start
	c.bytes = append(append(c.bytes, fraction...), '0')
	digits, cut := c.bytes[start:], point+places
	if carries(negative, record.View(bytes.TrimRight(digits[cut:], "0"))) {
		at := cut - 1
		for ; digits[at] == '9'; at-- {
			digits[at] = '0'
		}
		digits[at]++
	}
	for at := cut; at < len(digits); at++ {
		digits[at] = '0'
	}
	copy(digits[point+1:], digits[point:])
	digits[point] = '.'
	digits = bytes.TrimSuffix(bytes.TrimRight(digits, "0"), []byte("."))
	first := bytes.IndexAny(digits, ".123456789")
	if first < 0 {
		return record.Int(0)
	}
	if digits[first] == '.' {
		first--
	}
	if negative {
		first--
		digits[first] = '-'
	}
	rounded, _ := record.ParseNumber(record.View(digits[first:]))
	return rounded
}

// extreme makes min or max, of its arguments or of one list. Nulls are skipped.
func extreme(sign int) func(call) record.Value {
	return func(c call) record.Value {
		values, params := c.args, c.site.params
		if len(values) == 1 && values[0].Kind() == record.KindList {
			values = values[0].Items()
		}
		best, from := record.Null(), params[0]
		for i, v := range values {
			param := params[min(i, len(params)-1)]
			if !v.IsNull() && (best.IsNull() || c.order(v, best, param, from) == sign) {
				best, from = v, param
			}
		}
		if n, ok := best.Number(); ok {
			return n
		}
		return best
	}
}

func sum(c call) record.Value {
	total := record.Int(0)
	for _, item := range c.elements() {
		if n, ok := item.Number(); ok && c.err == nil {
			total = c.result(record.Add(total, n))
		} else if !item.IsNull() {
			return c.refuse(0, "a list of numbers")
		}
	}
	return total
}
