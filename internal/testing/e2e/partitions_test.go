package e2e

import (
	"strings"
	"testing"
)

func TestPartitionsOutlastDeadLettersAndTheirReplay(t *testing.T) {
	t.Parallel()
	const end = "  - sum: {of: n, by: shop, over: all, id: stock}\n  - stdout\n"
	j := newJob(t, "steps:\n  - files: {path: in, format: csv}\n"+end)
	j.write("in/shop=Lund/a.csv", "item,n\npen,1\ncup,two\n")
	j.write("in/shop=Bern/a.csv", "item,n,shop\npen,4,Bern\n")
	j.drain().exits(3)
	j.write("job.yaml", "steps:\n  - files: {path: in, format: csv}\n  - set: {n: 'n == \"two\" ? 2 : n'}\n"+end)
	j.weir("dead", "--replay").exits(0)
	j.wantState(`{"shop":"Lund","sum":3}`, `{"shop":"Bern","sum":4}`)
}

func TestUnreadLineIsReplayedWithItsPartition(t *testing.T) {
	t.Parallel()
	const end = "  - count: {by: host, over: all}\n  - stdout\n"
	j := newJob(t, "steps:\n  - files: {path: in}\n"+end)
	j.write("in/host=db/log", "up\nd\xe9j\xe0\n")
	j.drain().exits(3)
	j.write("job.yaml", "steps:\n  - files: {path: in, encoding: latin1}\n"+end)
	j.weir("dead", "--replay").exits(0)
	j.wantState(`{"host":"db","count":2}`)
}

func TestLookupTableHasItsPartitions(t *testing.T) {
	t.Parallel()
	j := newJob(t, `steps:
  - files: visits.txt
  - lookup: {from: {files: {path: shops, format: csv}}, by: {line: shop}}
  - select: [line, city, year]
  - stdout
`)
	j.write("visits.txt", "7\n8\n")
	j.write("shops/year=2030/shop=7/a.csv", "city\nLund\n")
	j.write("shops/year=2031/shop=8/a.csv", "shop,city\n8,Bern\n")
	wantRows(t, lines(j.once().exits(0).output()),
		`{"line":"7","city":"Lund","year":2030}`, `{"line":"8","city":"Bern","year":2031}`)
}

func TestPartitionsOfATableKeepTheirTypesInItsCopy(t *testing.T) {
	t.Parallel()
	j := newJob(t, "steps:\n  - files: {path: in, format: json}\n  - files: {path: a, format: avro, partition_by: [n, to]}\n")
	j.write("in/rows", `{"id":"x","n":7,"to":"a/b"}`+"\n")
	j.once().exits(0)
	j.write("job.yaml", "steps:\n  - files: {path: a, format: avro}\n  - files: {path: b, format: avro}\n")
	j.once().exits(0)
	wantText(t, strings.Join(j.parts("b"), ""), `"name":"n","type":["null","long"]`)
	j.write("job.yaml", "steps:\n  - files: {path: b, format: avro}\n  - stdout\n")
	wantRows(t, lines(j.once().output()), `{"id":"x","n":7,"to":"a/b"}`)
}
