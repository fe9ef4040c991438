package files

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/sinks/internal/sinktest"
)

// computes writes values of v as one run, and returns how many were refused.
func (l *lake) computes(values ...record.Value) int {
	l.Helper()
	block := &record.Block{Len: len(values), Fields: []string{"v"}, Columns: [][]record.Value{values}}
	l.engine = new(engine)
	sinktest.Deliver(l, l.open(), spi.Delivery{Sequence: 1, Blocks: []*record.Block{block}, Flush: true}, 1)
	return len(l.engine.refused)
}

func TestTheSpellingOfTheFirstNumbersTellsFloatsFromDecimals(t *testing.T) {
	for want, firsts := range map[string][][]string{
		"double": {
			{"2", "0.7301948265512094"}, {"-41.866203917745516"}, {"3e27"},
			{"0.20000000000000001", "7.0000000000000003e-40"}, {"1e200", "20000000000000000", "300000000000000000000"},
		},
		"decimal": {
			{"0.000000000125"}, {"4e-7", "1e19"}, {"7654321.123456789"}, {"0.7301948265512094", "0.730194826551209417"},
		},
		"decimal(38,16)": {{"2000000000000000000000"}},
		"string":         {{"0.5", "1e999"}, {"1e200", "9007199254740993"}},
	} {
		for _, numbers := range firsts {
			eachLake(t, func(l *lake) {
				var rows []string
				for _, number := range numbers {
					rows = append(rows, `{"v":`+number+`}`)
				}
				l.takes(rows...)
				l.wantSchemas("[v:" + want + "]")
			})
		}
	}
}

func TestOneFloatLeavesRoomForFloatsOfAnySize(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var rows []string
	for exponent := -40; exponent < 15; exponent++ {
		f := random.Float64() * math.Pow10(exponent)
		rows = append(rows, fmt.Sprintf(`{"v":%v}`, f), fmt.Sprintf(`{"v":%.17g}`, f))
	}
	eachLake(t, func(l *lake) {
		l.takes(`{"v":0.6046602879796196}`)
		l.takes(rows...)
		l.wantSchemas("[v:double]")
	})
}

func TestAWideDecimalRoundsAFloatIfMostOfItRemains(t *testing.T) {
	eachLake(t, func(l *lake) {
		expect(l, l.computes(record.Int(2)), 0)
		expect(l, l.computes(record.Float(0.002/3), record.Float(-1e-9/7), record.Float(1e-12/3), record.Float(1e-25)), 2)
		l.wantRows(`{"v":2}`, `{"v":0.000666666666666667}`, `{"v":-0.000000000142857143}`)
		l.refuses(`{"v":0.0006666666666666666}`, "`columns: {v: double}`", "round such numbers, give it the type decimal")
		l.typed("v", "decimal")
		l.takes(`{"v":0.0006666666666666666}`)
		l.refuses(`{"v":-4e-22}`, "`columns: {v: double}`")
	})
}

func TestADoubleTakesALargeSumButNoSuchNumberThatWasRead(t *testing.T) {
	const row = `{"v":48213377104.902117733}`
	eachLake(t, func(l *lake) {
		l.takes(`{"v":1e-30}`)
		l.refuses(row, "`columns: {v: decimal}`", "round such numbers, give it the type double")
		l.input = spi.Stream{Numbers: []string{"v"}}
		l.takes(row)
		l.refuses(`{"v":9007199254740993}`, "does not fit the type double")
		l.wantRows(`{"v":1e-30}`, `{"v":48213377104.902115}`)
	})
}

func TestResultsAmongFloatsAreDoublesUnlessAWholeOneWouldChange(t *testing.T) {
	for result, want := range map[string]string{"731902644.18273645": "double", "123456789012345678901": "string"} {
		eachLake(t, func(l *lake) {
			l.input = spi.Stream{Numbers: []string{"v"}}
			l.takes(`{"v":2.5e-33}`, `{"v":`+result+`}`)
			l.wantSchemas("[v:" + want + "]")
		})
	}
}
