package e2e

import (
	_ "github.com/weir/weir/examples/plugins/alert"
	_ "github.com/weir/weir/examples/plugins/components"
	_ "github.com/weir/weir/examples/plugins/kmeans"
)

// The examples that are compiled into a binary, as they are into this one.
func init() {
	// The ford is high for only twenty minutes.
	examples["plugins/alert"] = fromFiles([]string{"gauge", "alert"},
		`{"gauge":"bridge","alert":"firing","at":"2025-03-01T09:40:00Z"}`,
		`{"gauge":"bridge","alert":"resolved","at":"2025-03-01T10:15:00Z"}`,
		`{"gauge":"mill","alert":"firing","at":"2025-03-01T10:00:00Z"}`)
	// The centres go (0,0), (1,0), (1,1) and (10,10), (10,11), (11,11).
	examples["plugins/kmeans"] = fromFiles([]string{"id"},
		`{"id":1,"cluster":0,"distance":0}`, `{"id":2,"cluster":1,"distance":0}`, `{"id":3,"cluster":0,"distance":2}`,
		`{"id":4,"cluster":1,"distance":2}`, `{"id":5,"cluster":0,"distance":3}`, `{"id":6,"cluster":1,"distance":3}`,
		`{"id":7,"cluster":0,"distance":0}`, `{"id":8,"cluster":1,"distance":0}`, `{"id":9,"cluster":0,"distance":5}`)
	examples["plugins/components"] = fromFiles([]string{"component"},
		`{"component":"cyd","people":5}`, `{"component":"eli","people":3}`, `{"component":"hal","people":1}`)
}
