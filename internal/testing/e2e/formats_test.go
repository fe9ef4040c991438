package e2e

import (
	"archive/zip"
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Each folder testdata/format-N has a job, its input in two halves, and stored.zip: the data folder and a backup that a
// release left after the first half. Those are never made again. A new format gets a new folder.
// The folder's other archives are those of [eachFixture].
var makeFixture = flag.String("make-fixture", "", "write the chosen tests' archives in this `folder` of testdata")

var storedSteps = []string{
	"totals/aggregate", "totals/top", "tumbling/sum", "tumbling/max", "sliding/count", "sessions/count", "folded/fold", "fresh/count", "pairs/join",
}

func TestWhatEveryReleaseStoredOpensWhole(t *testing.T) {
	t.Parallel()
	fixtures, _ := filepath.Glob("testdata/format-*")
	if len(fixtures) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, fixture := range fixtures {
		afterFirstHalf := func() *job {
			yaml, err := os.ReadFile(filepath.Join(fixture, "job.yaml"))
			must(t, err)
			j := newJob(t, string(yaml))
			must(t, os.CopyFS(j.dir, os.DirFS(filepath.Join(fixture, "first"))))
			return j
		}
		finish := func(j *job, args ...string) (state []string) {
			must(t, os.CopyFS(j.dir, os.DirFS(filepath.Join(fixture, "second"))))
			j.drain(args...).exits(0)
			j.wantLetters(1)
			for _, step := range storedSteps {
				rows := slices.Sorted(strings.Lines(j.weir("state", "--step", step).output()))
				if len(rows) == 0 {
					t.Errorf("%s has no rows", step)
				}
				state = append(state, step+"\n"+strings.Join(rows, ""))
			}
			return state
		}
		fresh := afterFirstHalf()
		fresh.drain().exits(3)
		if filepath.Base(fixture) == *makeFixture {
			store(t, fresh, filepath.Join(fixture, "stored.zip"))
		}
		want := finish(fresh)

		resumed, restored, killed := afterFirstHalf(), afterFirstHalf(), afterFirstHalf()
		unpack(t, filepath.Join(fixture, "stored.zip"), resumed.dir)
		unpack(t, filepath.Join(fixture, "stored.zip"), killed.dir)
		// The first commit of a start is the one that migrates.
		if needsMigration(fixture) {
			for _, moment := range []moment{beforeCommit, insideCommit, afterCommit} {
				killed.killAround(moment, 1)
			}
		}
		for how, got := range map[string][]string{
			"data folder":        finish(resumed),
			"killed data folder": finish(killed, "--cores", "3"),
			"backup":             finish(restored, "--restore", resumed.path("backup")),
		} {
			for i := range want {
				if got[i] != want[i] {
					t.Errorf("from the %s of %s comes %s\nand not %s", how, fixture, got[i], want[i])
				}
			}
		}
	}
}

// needsMigration reports whether a fixture's folder is of any format but the latest.
func needsMigration(folder string) bool {
	formats, _ := filepath.Glob("testdata/format-*")
	return folder != formats[len(formats)-1]
}

func store(t *testing.T, j *job, file string) {
	j.weir("backup", j.path("backup")).exits(0)
	kept := t.TempDir()
	must(t, os.CopyFS(filepath.Join(kept, ".weir"), os.DirFS(j.path(".weir"))))
	must(t, os.Rename(j.path("backup"), filepath.Join(kept, "backup")))
	pack(t, kept, file)
}

func pack(t *testing.T, dir, file string) {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	must(t, archive.AddFS(os.DirFS(dir)))
	must(t, archive.Close())
	must(t, os.WriteFile(file, packed.Bytes(), 0o600))
}

func unpack(t *testing.T, file, dir string) {
	t.Helper()
	archive, err := zip.OpenReader(file)
	must(t, err)
	defer archive.Close()
	must(t, os.CopyFS(dir, archive))
}

// testdata/migration-1 is laid out like a format's folder. Its stored.zip has the data folder and the pairs that format 1
// left, under which null keys matched, 1.0 did not match 1, and ISO times were ranked by their letters.
func TestJoinsAndRanksOfFormat1AreCorrected(t *testing.T) {
	t.Parallel()
	const fixture = "testdata/migration-1"
	yaml, err := os.ReadFile(filepath.Join(fixture, "job.yaml"))
	must(t, err)
	results := func(j *job) (rows []string) {
		for _, branch := range []string{"all", "sliding", "near", "inner", "latest"} {
			for _, row := range lines(j.weir("state", "--step", branch+"/count").output()) {
				rows = append(rows, branch+row)
			}
		}
		// A pair that came again would show twice here.
		return append(rows, lines(strings.Join(j.parts("out/pairs"), ""))...)
	}
	fresh, migrated := newJob(t, string(yaml)), newJob(t, string(yaml))
	unpack(t, filepath.Join(fixture, "stored.zip"), migrated.dir)
	for _, run := range []struct{ half, cores string }{{"first", "3"}, {"second", "2"}} {
		for _, j := range []*job{fresh, migrated} {
			must(t, os.CopyFS(j.dir, os.DirFS(filepath.Join(fixture, run.half))))
			j.drain("--cores", run.cores).exits(0)
		}
		wantRows(t, results(migrated), results(fresh)...)
	}
}
