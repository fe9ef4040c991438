package generate

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/weir/weir/record"
)

// subject is a kind of made-up record.
type subject struct {
	fields []string
	make   func(m *maker, id int64, time record.Value) []record.Value
}

var subjects = map[string]subject{
	"requests": {[]string{"id", "time", "client", "country", "method", "path", "status", "bytes", "millis"}, (*maker).request},
	"orders":   {[]string{"id", "time", "customer", "country", "product", "quantity", "amount"}, (*maker).order},
	"words":    {[]string{"id", "time", "line"}, (*maker).sentence},
}

// Each list has its most common items first.
var (
	countries = []string{"US", "CN", "IN", "DE", "BR", "GB", "JP", "FR", "NG", "CA", "MX", "AU"}
	pages     = []struct {
		method, path  string
		bytes, millis float64
	}{
		{"GET", "/", 14000, 12}, {"GET", "/search", 31000, 85}, {"GET", "/products", 52000, 40}, {"GET", "/app.js", 180000, 6},
		{"GET", "/cart", 9000, 25}, {"POST", "/api/cart", 300, 35}, {"POST", "/login", 500, 120}, {"GET", "/account", 11000, 30},
		{"POST", "/checkout", 2000, 310}, {"GET", "/help", 22000, 10}, {"DELETE", "/api/cart", 100, 30}, {"GET", "/about", 8000, 8},
	}
	products = []struct {
		name  string
		cents int64
	}{
		{"coffee", 1250}, {"tea", 675}, {"mug", 990}, {"filters", 425}, {"biscuits", 349}, {"flask", 2400},
		{"kettle", 4995}, {"grinder", 8900}, {"scale", 3150}, {"teapot", 2875}, {"espresso machine", 44900},
	}
	vocabulary = strings.Fields(`the of and a river water to in runs over stream stone under bank mill flows past slow cold
		bridge fish rain down deep pool weir reed heron valley gate spring clear mist boat moss willow flood gravel otter
		channel meadow ripple ford salmon wheel lock dawn current shallow eddy silt brook delta marsh tide`)
)

// maker makes rows, each valid until the next. Their text is valid until that is emptied.
type maker struct {
	*rand.Rand
	row  []record.Value
	text []byte
}

// skewed picks one of n, with odds that fall as 1/rank.
func (m *maker) skewed(n int) int {
	return min(int(math.Exp(m.Float64()*math.Log(float64(n+1))))-1, n-1)
}

// around returns a whole number with a long tail above its median.
func (m *maker) around(median float64) record.Value {
	return record.Int(1 + int64(median*math.Exp(0.5*m.NormFloat64())))
}

// since returns the text that was added from an offset on.
func (m *maker) since(start int) string { return record.View(m.text[start:]) }

// visitor makes up someone, who is always from the same country.
func (m *maker) visitor() (number int64, country record.Value) {
	number = int64(m.skewed(50000))
	place := float64(mix(uint64(number))>>11) / (1 << 53)
	return number, record.Text(countries[int(place*place*float64(len(countries)))])
}

func (m *maker) request(id int64, time record.Value) []record.Value {
	visitor, country := m.visitor()
	start := len(m.text)
	m.text = strconv.AppendInt(append(m.text, "10.0."...), visitor/250, 10)
	m.text = strconv.AppendInt(append(m.text, '.'), visitor%250+1, 10)
	page, status, failing := pages[m.skewed(len(pages))], int64(200), 0.005
	// A bad spell comes round now and then, so that there is something to see.
	if id%6000 >= 5400 {
		failing, page.millis = 0.12, 4*page.millis
	}
	switch luck := m.Float64(); {
	case luck < failing:
		status, page.bytes = 500+3*m.Int64N(2), 200
	case luck > 0.97:
		status, page.bytes = 404, 200
	case luck > 0.9 && page.method == "GET":
		status, page.bytes = 304, 0
	}
	m.row = append(m.row[:0], record.Int(id), time, record.Text(m.since(start)), country,
		record.Text(page.method), record.Text(page.path), record.Int(status), m.around(page.bytes), m.around(page.millis))
	return m.row
}

func (m *maker) order(id int64, time record.Value) []record.Value {
	customer, country := m.visitor()
	product, quantity := products[m.skewed(len(products))], 1+int64(m.skewed(5))
	cents, start := product.cents*quantity, len(m.text)
	m.text = append(strconv.AppendInt(m.text, cents/100, 10), '.', byte('0'+cents/10%10), byte('0'+cents%10))
	amount, _ := record.ParseNumber(m.since(start))
	m.row = append(m.row[:0], record.Int(id), time, record.Int(1000+customer), country, record.Text(product.name), record.Int(quantity), amount)
	return m.row
}

func (m *maker) sentence(id int64, time record.Value) []record.Value {
	start := len(m.text)
	for range 4 + m.IntN(9) {
		m.text = append(append(m.text, ' '), vocabulary[m.skewed(len(vocabulary))]...)
	}
	m.row = append(m.row[:0], record.Int(id), time, record.Text(m.since(start+1)))
	return m.row
}
