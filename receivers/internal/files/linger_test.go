package files

import (
	"testing"
	"time"
)

func newMultilineJob(t *testing.T) *job {
	j := newJob(t, "a.log")
	j.options.Multiline = `^\S`
	return j
}

func TestMultilineRecordOutlastsRestartAndRotation(t *testing.T) {
	j := newMultilineJob(t)
	j.options.Linger = new(time.Hour)
	j.write("a.log", "ok\nfailed\n at f\n")
	j.expectRecords(`{"line":"ok"}`)
	j.restart()
	j.append("a.log", " at g\n")
	j.ahead = time.Minute
	j.expectRecords()
	j.append("a.log", " at h\n")
	j.write("a.log.1.gz", pack(t, ".gz", j.text("a.log")))
	j.write("a.log", "new\n")
	j.expectRecords(`{"line":"failed\n at f\n at g\n at h"}`)
	j.ahead = 2 * time.Hour
	j.expectRecords(`{"line":"new"}`)
}

func TestWholeLinesSettleSoonerThanHalfOfOne(t *testing.T) {
	j := newMultilineJob(t)
	j.write("a.log", "failed\n at")
	j.ahead = 30 * time.Second
	j.expectRecords()
	j.append("a.log", " f\n")
	j.expectRecords()
	j.ahead += 10 * time.Second
	j.expectRecords(`{"line":"failed\n at f"}`)
}

func TestLastRecordOutlastsItsFile(t *testing.T) {
	for name, lose := range map[string]func(j *job){
		"deleted": func(j *job) { j.remove("a.log") }, "emptied": func(j *job) { j.write("a.log", "") },
	} {
		t.Run(name, func(t *testing.T) {
			j := newMultilineJob(t)
			j.options.Path, j.options.Linger = j.at("a.log*"), new(time.Hour)
			j.write("a.log", "failed\n at f\n")
			j.expectRecords()
			lose(j)
			j.expectRecords()
			j.ahead = 2 * blink
			j.expectRecords(`{"line":"failed\n at f"}`)
			j.write("a.log.1.gz", pack(t, ".gz", "failed\n at f\n"))
			j.expectRecords()
		})
	}
}
