package spi_test

import (
	"fmt"
	"testing"

	_ "github.com/weir/weir/formats"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func TestRowThatTheEncodingCannotHoldIsRejectedAlone(t *testing.T) {
	var block record.Block
	block.Reset([]string{"w"})
	block.Append(record.Text("😀"))
	block.Append(record.Text("中"))
	for encoding, want := range map[string][2]string{
		"gbk":      {"w\n\xd6\xd0\n", "0 gbk has no \"😀\"; choose another `encoding`"},
		"utf-16le": {"\xff\xfew\x00\n\x00\x3d\xd8\x00\xde\n\x00\x2d\x4e\n\x00", ""},
	} {
		writing, err := spi.WriteOptions{Format: "csv", Encoding: encoding}.Plan(&spi.Planner{})
		if err != nil {
			t.Fatal(err)
		}
		var rejected string
		got := writing.NewEncoder().Append(nil, &block, func(row int, reason error) { rejected += fmt.Sprint(row, " ", reason) })
		if [2]string{string(got), rejected} != want {
			t.Errorf("%s gives %q and %q", encoding, got, rejected)
		}
	}
}
