package hive

import (
	"testing"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func TestAFieldThatGoesIntoTheColumnOfIDsKeepsItsValue(t *testing.T) {
	w := &writer{
		target: &target{needsID: true}, env: &spi.SinkEnv{},
		table: parseDescription([][]string{{idColumn, "string"}}),
	}
	for field, isKept := range map[string]bool{"_id": true, "@id": true, "other": false} {
		var block, fitted record.Block
		block.Reset([]string{field})
		block.Append(record.Text("mine"))
		fitted.Reset([]string{idColumn})
		fitted.Append(record.Text("mine"))
		w.stamp(&fitted, &spi.Delivery{Blocks: []*record.Block{&block}}, 0)
		if got, _ := fitted.Columns[0][0].AsText(); (got == "mine") != isKept {
			t.Errorf("with the field %s, the column holds %q", field, got)
		}
	}
}
