package lawtest

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"
)

// expression is source text together with its meaning.
type expression struct {
	text string
	eval func(fields object) (any, error)
}

func field(name string) expression {
	return expression{name, func(fields object) (any, error) { return fields[name], nil }}
}

// constant takes a number, text or null as JSON writes it.
func constant(text string) expression {
	holder, _ := parseObject(`{"v":` + text + `}`)
	return expression{text, func(object) (any, error) { return holder["v"], nil }}
}

func binary(a expression, operator string, b expression) expression {
	return expression{fmt.Sprintf("(%s %s %s)", a.text, operator, b.text), func(fields object) (any, error) {
		x, err := a.eval(fields)
		if err != nil {
			return nil, err
		}
		y, err := b.eval(fields)
		if err != nil {
			return nil, err
		}
		return operate(x, operator, y)
	}}
}

func operate(x any, operator string, y any) (any, error) {
	switch operator {
	case "==", "!=":
		return (keyText(x) == keyText(y)) == (operator == "=="), nil
	case "??":
		if x == nil {
			return y, nil
		}
		return x, nil
	case "startsWith":
		return x != nil && strings.HasPrefix(keyText(x), keyText(y)), nil
	}
	if x == nil || y == nil {
		return map[string]any{"<": false, ">": false}[operator], nil
	}
	a, aErr := asNumber(x)
	b, bErr := asNumber(y)
	if aErr != nil || bErr != nil || operator == "%" && b.Sign() == 0 {
		return nil, errBadValue
	}
	switch operator {
	case "<":
		return a.Cmp(b) < 0, nil
	case ">":
		return a.Cmp(b) > 0, nil
	case "+":
		return new(big.Rat).Add(a, b), nil
	case "-":
		return new(big.Rat).Sub(a, b), nil
	case "*":
		return new(big.Rat).Mul(a, b), nil
	case "%":
		return new(big.Rat).SetInt(new(big.Int).Rem(a.Num(), b.Num())), nil
	}
	panic("the model has no operator " + operator)
}

const dayAndHour = "02 at 15"

// hourField is a field that spells the day and hour of a time.
type hourField struct {
	name string
	at   time.Time
}

// dayAndHourStep spells a time in the job's zone.
func dayAndHourStep(name, from string) step {
	text := fmt.Sprintf(`set: {%s: 'format_time(%s, "%%d at %%H")'}`, name, from)
	return eachRow(text, func(m *model, r row) ([]row, error) {
		if r.fields[from] == nil {
			return []row{r.with(name, nil)}, nil
		}
		at, err := asTime(r.fields[from])
		r.hours = append(slices.Clip(r.hours), hourField{name, at})
		return []row{r.with(name, at.In(m.zone).Format(dayAndHour))}, err
	})
}

func conditional(test, yes, no expression) expression {
	return expression{fmt.Sprintf("(%s ? %s : %s)", test.text, yes.text, no.text), func(fields object) (any, error) {
		switch holds, err := test.eval(fields); {
		case err != nil:
			return nil, err
		case holds == true:
			return yes.eval(fields)
		}
		return no.eval(fields)
	}}
}
