package files

import (
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/plugin/spi"
)

func TestPartitionFoldersBecomeFields(t *testing.T) {
	for folder, want := range map[string]string{
		"year=2031/month=04/shop=04":       `"year":2031,"month":4,"shop":"04"`,
		"n=-5/plus=+5/price=1.50":          `"n":-5,"plus":"+5","price":"1.50"`,
		"id=99999999999999999999":          `"id":"99999999999999999999"`,
		"a%20b=x%2Fy%3a%C3%A9+z/off=50%":   `"a b":"x/y:é+z","off":"50%"`,
		"k=%FF":                            `"k":"%FF"`,
		"k=__HIVE_DEFAULT_PARTITION__/e=":  `"k":null,"e":""`,
		"zone=eu/extra/=odd/zone=us/q=a=b": `"zone":"us"`,
		"YWJjZA==/lr=0.1,size=32/n=1":      `"n":1`,
		"_id=7/ending=.tmp":                `"_id":7,"ending":".tmp"`,
	} {
		t.Run(folder, func(t *testing.T) {
			j := newJob(t, "")
			j.options.Format = "json"
			j.write(folder+"/v=2.json", `{"v":1}`+"\n")
			j.write(folder+"/_v=3.json", `{"v":3}`+"\n")
			j.expectRecords(`{"v":1,` + want + `}`)
		})
	}
}

func TestKeyWithAnyTextValueIsTextThroughout(t *testing.T) {
	j := newJob(t, "")
	for i, folder := range []string{"zip=90210/n=1", "zip=01234/n=__HIVE_DEFAULT_PARTITION__"} {
		j.write(folder+"/log", "x\n")
		j.date(folder+"/log", time.Duration(2-i)*time.Hour)
	}
	j.expectRecords(`{"line":"x","zip":"90210","n":1}`, `{"line":"x","zip":"01234","n":null}`)
}

func TestPartitionsCountFromWhereTheTableStarts(t *testing.T) {
	const both = `{"line":"x","day":3,"host":"web"}`
	for path, want := range map[string]string{
		"env=prod/logs":                      both,
		"env=prod/logs/day=3":                both,
		"env=prod/logs/day=3/host=web/a.log": both,
		"env=prod/logs/*/host=w*/*.log":      both,
		"env=prod/logs/**/a.*":               both,
		"env=*/logs":                         `{"line":"x","env":"prod","day":3,"host":"web"}`,
	} {
		t.Run(path, func(t *testing.T) {
			j := newJob(t, path)
			j.write("env=prod/logs/day=3/host=web/a.log", "x\n")
			j.expectRecords(want)
		})
	}
}

func TestOwnFieldKeepsItsTypeOnlyWhereTheFolderAgrees(t *testing.T) {
	j := newJob(t, "")
	j.options.Format = "json"
	j.write("hour=07/ok=true/note=__HIVE_DEFAULT_PARTITION__/a", `{"hour":"07","ok":true,"note":""}
{"ok":false,"hour":null,"note":"moved"}
`)
	j.expectRecords(`{"hour":"07","ok":true,"note":""}`, `{"ok":"true","hour":7,"note":null}`)
}

func TestFixedFormatHasThePartitionsOfItsPlan(t *testing.T) {
	j := newJob(t, "day=*")
	j.start()
	j.write("day=1/line=B/host=a/log", "x\n")
	j.expectRecords(`{"line":"x","day":1}`)
	if !strings.Contains(j.log.String(), "host=*") {
		t.Errorf("the log is %q", j.log.String())
	}
	j.restart()
	j.write("day=2/log", "y\n")
	j.expectRecords(`{"line":"y","day":2,"host":null}`)
}

func TestHeaderNeedNotNameThePartition(t *testing.T) {
	j := newJob(t, "")
	j.options.Format = "csv"
	j.projection = spi.Projection{Fields: []string{"shop", "name"}}
	j.write("shop=Lund/a.csv", "Staff, by name\n\nname,role\nAda,cook\n")
	j.expectRecords(`{"name":"Ada","shop":"Lund"}`)
}
