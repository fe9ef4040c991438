package parquet

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir/weir/internal/schema"
)

func TestOnlyAFileWithInt96NamesAZoneForHive(t *testing.T) {
	int96 := schema.Type{Name: "at", Kind: schema.Timestamp, Unit: time.Nanosecond, Int96: true}
	_, meta := twoGroups(t, schema.Type{Name: "list", Kind: schema.List, Parts: []schema.Type{int96}})
	const want = "parquet-mr-compatible weir version 1.0.0(build none) " +
		"[{writer.date.proleptic true} {writer.time.zone UTC} {writer.zone.conversion.legacy false}]"
	if got := fmt.Sprint(meta.CreatedBy, " ", meta.KeyValueMetadata); got != want {
		t.Error(got)
	}
	if _, meta = twoGroups(t); len(meta.KeyValueMetadata) > 0 {
		t.Error(meta.KeyValueMetadata)
	}
}
