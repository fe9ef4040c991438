package e2e

import "testing"

func TestRecordsBetweenWindowsCountAsFiltered(t *testing.T) {
	t.Parallel()
	j := newJob(t, `
timezone: UTC
steps:
  - files: {path: in, format: csv}
  - time: at
  - fork:
      totals:
        - sum: {of: v, over: 15m, every: 1h}
        - files: out/totals
      best:
        - top: {n: 1, order: [v desc], over: 15m, every: 1h}
        - select: [v]
        - files: out/best
`)
	j.write("in/a.csv", "at,v\n2025-05-01 09:44:59,100\n2025-05-01 09:45,1\n2025-05-01 09:59:59,2\n2025-05-01 10:00,no number\n2025-05-01 10:50,4\n")
	j.drain().exits(0)
	wantRows(t, lines(j.parts("out/totals")[0]),
		`{"sum":3,"window_start":"2025-05-01T09:45:00Z","window_end":"2025-05-01T10:00:00Z"}`,
		`{"sum":4,"window_start":"2025-05-01T10:45:00Z","window_end":"2025-05-01T11:00:00Z"}`)
	wantRows(t, lines(j.parts("out/best")[0]), `{"v":"2"}`, `{"v":"4"}`)
	var filtered int64
	for _, step := range j.status().Steps {
		filtered += step.Filtered
	}
	if filtered != 4 {
		t.Errorf("the two steps filtered %d records, want 2 each", filtered)
	}
}
