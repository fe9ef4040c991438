package elasticsearch

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/record"
)

func TestDottedNamesBecomeObjects(t *testing.T) {
	for given, want := range map[string]string{
		`{"a":"b.c"}`:                       `{"a":"b.c"}`,
		`{"a.b":1,"n":2,"a.c.d":3}`:         `{"n":2,"a":{"b":1,"c":{"d":3}}}`,
		`{"a.b":1,"a":{"b":0,"c":2}}`:       `{"a":{"b":1,"c":2}}`,
		`{"a":null,"a.b":1}`:                `{"a":{"b":1}}`,
		`{"l":[1,{"a.b":1}],"o":{"a.b":2}}`: `{"l":[1,{"a":{"b":1}}],"o":{"a":{"b":2}}}`,
		`{"a":1,"a.b":2,".c":3,"d.":4}`:     `{"a":1,"a.b":2,".c":3,"d.":4}`,
	} {
		v, err := record.ParseJSON(given)
		expect(t, err, nil)
		expect(t, string(nested(v).AppendJSON(nil, time.UTC)), want)
		expect(t, string(v.AppendJSON(nil, time.UTC)), given)
	}
}

func TestADottedNameIsStoredAndFoundByThatName(t *testing.T) {
	onRealServers(t, func(t *testing.T, j *job) {
		j.sink.Key = []string{"user.name"}
		expect(t, len(j.batch(1, row("x", `{"count":1,"user.name":"Ann"}`), row("y", `{"count":2,"user.name":"Bo"}`))), 0)
		j.batch(2, removal(row("y", `{"user.name":"Bo"}`)))
		want := `{"count":1,"user.name":"Ann"}`
		if j.real == elasticsearch2 {
			want = `{"count":1,"user":{"name":"Ann"}}`
		}
		j.expectDocuments(want)
		found := j.request("POST", j.sink.Index+"/_search", `{"query":{"term":{"user.name":"Ann"}}}`)
		expect(t, strings.Count(string(found), `"_id":"Ann"`), 1)
	})
}

func TestAFieldWithTheNameOfAMetadataFieldIsRenamed(t *testing.T) {
	onEveryServer(t, func(t *testing.T, j *job) {
		expect(t, len(j.batch(1, plain(`{"_id":"a","o":{"_id":1}}`), plain(`{"_id":"b","_id_":"c"}`))), 0)
		j.expectDocuments(`{"_id_":"a","o":{"_id":1}}`, `{"_id__":"b","_id_":"c"}`)
	})
}

func TestNoMetadataFieldMakesADeadLetter(t *testing.T) {
	onRealServers(t, func(t *testing.T, j *job) {
		rows := []*record.Block{plain(`{"_id.oid":"a"}`), withTimes(plain(`{}`), "_version")}
		for _, name := range append(metadataFields(2), metadataFields(9)...) {
			if name != "_id" && name != "_version" {
				rows = append(rows, plain(fmt.Sprintf(`{%q:"a"}`, name)))
			}
		}
		expect(t, j.batch(1, rows...), nil)
		expect(t, len(j.sourcesIn(j.sink.Index)), len(rows))
		j.expectTypes("_id_.oid=keyword", "_version_=date")
	})
}
