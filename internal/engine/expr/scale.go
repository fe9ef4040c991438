package expr

import (
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// Scale returns what is proved of the result, given what is proved of each field.
func (p *Program) Scale(fields func(path string) spi.Scale) spi.Scale {
	var of func(n *node) spi.Scale
	of = func(n *node) spi.Scale {
		switch {
		case n.constant:
			return scaleOfConstant(n.value)
		case n.isField:
			return fields(p.inputs[n.passes[0]].path)
		}
		return scaleOfCall(n.function, n.arguments, of)
	}
	return of(p.root)
}

func scaleOfConstant(v record.Value) spi.Scale {
	if v.Kind() != record.KindNumber || !v.IsExact() {
		return spi.Scale{}
	}
	_, isInt := v.AsInt()
	digits, exact := v.Decimal()
	if !exact {
		return spi.Scale{}
	}
	return spi.Scale{Exact: true, Places: max(0, -int(digits.Exponent)), Int64: isInt}
}

func scaleOfCall(function string, arguments []*node, of func(*node) spi.Scale) spi.Scale {
	switch function {
	case "len":
		return spi.Scale{Exact: true, Int64: true}
	case "int", "round", "floor", "ceil":
		if len(arguments) == 1 {
			return exactTo(0)
		}
		if places, isInt := arguments[1].value.AsInt(); isInt {
			return exactTo(max(0, places))
		}
	case "??":
		return of(arguments[0]).Or(of(arguments[1]))
	case "+", "-":
		return of(arguments[0]).Plus(of(arguments[1]))
	case "*":
		if left, right := of(arguments[0]), of(arguments[1]); left.Exact && right.Exact {
			return exactTo(int64(left.Places + right.Places))
		}
	}
	return spi.Scale{}
}

// exactTo proves nothing past the places to which arithmetic is exact.
func exactTo(places int64) spi.Scale {
	if places > record.ExactPlaces {
		return spi.Scale{}
	}
	return spi.Scale{Exact: true, Places: int(places)}
}
