package files

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/sinks/internal/sinktest"
)

func TestAPartitionsFieldsAreOnlyInItsPath(t *testing.T) {
	for format, want := range map[string]string{
		"json": `{"o":{"k":"x"},"n":1}` + "\n" + `{"o":{"k":"x"},"n":2,"_deleted":true}` + "\n",
		"csv":  "o,n,_deleted\n" + `"{""k"":""x""}",1,false` + "\n" + `"{""k"":""x""}",2,true` + "\n",
	} {
		l := &lake{T: t, Options: filesIn(t.TempDir(), format, 0), engine: new(engine)}
		l.PartitionBy = []string{"p", "o.k"}
		l.input = spi.Stream{Fields: []string{"o", "p", "n"}, Removes: true}
		blocks := sinktest.Blocks(`{"o":{"k":"x"},"p":1.50,"n":1}`, `{"o":{"k":"x"},"p":1.5,"n":2}`)
		blocks[1].Removed = true
		sinktest.Deliver(t, l.open(), spi.Delivery{Sequence: 1, Blocks: blocks, Flush: true}, 1)
		expectFiles(t, l.Path, map[string]string{"p=1.5/o.k=x/part-0000000001." + format: want})
	}
}

func TestAFolderThatHadThePartitionInItsFilesGoesOnWithout(t *testing.T) {
	eachLake(t, func(l *lake) {
		l.takes(`{"p":"a","n":1}`)
		l.PartitionBy, l.Columns = []string{"p"}, []string{"p", "n"}
		l.takes(`{"p":"b","n":2}`)
		l.wantRows(`{"n":2}`, `{"p":"a","n":1}`)
	})
}

func TestARowWithOnlyAPartitionsFields(t *testing.T) {
	for _, format := range []string{"csv", "parquet", "avro", "json"} {
		l := &lake{T: t, Options: filesIn(t.TempDir(), format, 0)}
		l.PartitionBy = []string{"p"}
		l.refuses(`{"p":"__HIVE_DEFAULT_PARTITION__","n":1}`, "would be read as null")
		if format == "json" {
			l.takes(`{"p":"a"}`)
			expectFiles(t, l.Path, map[string]string{"p=a/part-0000000001.json": "{}\n"})
			continue
		}
		l.refuses(`{"p":"a"}`, "leaves none for the file")
		l.takes(`{"p":"a","n":1}`, `{"p":"b"}`)
		l.input.Fields = []string{"p"}
		if _, err := l.tryOpen(); !strings.Contains(fmt.Sprint(err), "leaves none for the files") {
			t.Errorf("%s: got %v", format, err)
		}
	}
}

func TestLaterFilesOfATableKeepTheOrderOfColumns(t *testing.T) {
	l := &lake{T: t, Options: filesIn(t.TempDir(), "csv", 0)}
	l.PartitionBy, l.Separator = []string{"p"}, ";"
	l.takes(`{"p":1,"a;b":1,"c":2}`, `{"c":4,"p":2,"a;b":3}`)
	l.takes(`{"p":3,"d":6,"c":5}`)
	l.takes(`{"p":3,"other":7}`)
	expectFiles(t, l.Path, map[string]string{
		"p=1/part-0000000001.csv": "\"a;b\";c\n1;2\n", "p=2/part-0000000002.csv": "\"a;b\";c\n3;4\n",
		"p=3/part-0000000001.csv": "\"a;b\";c;d\n;5;6\n", "p=3/part-0000000002.csv": "other\n7\n",
	})
}
