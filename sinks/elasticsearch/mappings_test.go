package elasticsearch

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// expectTypes checks how the job's index maps fields, each given as path=type.
func (j *job) expectTypes(want ...string) {
	j.Helper()
	type field struct {
		Type       string
		Properties map[string]field
		Doc        *field
	}
	var found map[string]struct{ Mappings field }
	expect(j, json.Unmarshal(j.request("GET", j.sink.Index+"/_mapping", ""), &found), nil)
	var got []string
	for _, pair := range want {
		path, _, _ := strings.Cut(pair, "=")
		at := found[j.sink.Index].Mappings
		if at.Doc != nil {
			at = *at.Doc
		}
		for name := range strings.SplitSeq(path, ".") {
			at = at.Properties[name]
		}
		got = append(got, path+"="+strings.Replace(at.Type, "string", "keyword", 1))
	}
	expect(j, got, want)
}

// withTimes adds fields that hold a time to a block of one row.
func withTimes(block *record.Block, fields ...string) *record.Block {
	for _, field := range fields {
		block.Fields = append(block.Fields, field)
		block.Columns = append(block.Columns, []record.Value{record.Time(1e18)})
	}
	return block
}

// putTemplate makes a template of a kind, _template or _index_template, that lasts as long as the test.
func (j *job) putTemplate(kind, suffix, definition string) {
	j.Helper()
	path := kind + "/" + j.sink.Index + suffix
	j.request("PUT", path, definition)
	j.Cleanup(func() { j.request("DELETE", path, "") })
}

func TestATimeFieldThatComesLateIsMappedAsADate(t *testing.T) {
	write := func(j *job) {
		j.batch(1, plain(`{"n":1}`))
		for i, field := range []string{"paid", "parcel.sent", "paid"} {
			j.restart()
			expect(j, len(j.batch(uint64(2+i), withTimes(plain(`{}`), field))), 0)
		}
	}
	t.Run("fake", func(t *testing.T) {
		j := newJob(t, newFake(t, latest).URL)
		write(j)
		beforeText, _, _ := strings.Cut(string(j.request("GET", j.sink.Index+"/_mapping", "")), textTemplate)
		expect(t, strings.Count(beforeText, `"path_match":"paid"`), 1)
		expect(t, strings.Count(beforeText, `"path_match":"parcel.sent"`), 1)
	})
	onRealServers(t, func(_ *testing.T, j *job) {
		write(j)
		j.expectTypes("paid=date", "parcel.sent=date")
	})
}

func TestTheUsersTemplatesComeBeforeTheSinksMappings(t *testing.T) {
	const mappings = `{"properties":{"port":{"type":"short"}},"dynamic_templates":[
		{"addresses":{"match":"*_ip","mapping":{"type":"ip"}}},
		{"counts":{"match":"*_count","match_mapping_type":"long","mapping":{"type":"integer"}}},
		{"days":{"match":"*_day","match_mapping_type":"date","mapping":{"type":"date"}}}]}`
	check := func(j *job) {
		document := plain(`{"port":80,"host_ip":"10.0.0.1","call_count":3,"first_day":"2020-01-01","n":1,"w":"2020-01-01"}`)
		expect(j, len(j.batch(1, withTimes(document, "at"))), 0)
		j.expectTypes("port=short", "host_ip=ip", "call_count=integer", "first_day=date", "n=double", "w=keyword", "at=date")
	}
	t.Run(elasticsearch2.name, func(t *testing.T) {
		for _, mappingType := range []string{"doc", "_default_"} {
			j := elasticsearch2.newJob(t)
			j.putTemplate("_template", "", fmt.Sprintf(`{"template":"%s*","mappings":{%q:%s}}`, j.sink.Index, mappingType, mappings))
			check(j)
		}
	})
	on(t, laterServers, func(t *testing.T, j *job) {
		j.putTemplate("_template", "", fmt.Sprintf(`{"index_patterns":["%s*"],"mappings":%s}`, j.sink.Index, mappings))
		check(j)
		j = j.real.newJob(t)
		j.putTemplate("_index_template", "", fmt.Sprintf(`{"index_patterns":["%s*"],"template":{"mappings":%s}}`, j.sink.Index, mappings))
		check(j)
	})
}

func TestShardsThatRaceToMapAFieldMakeNoDeadLetters(t *testing.T) {
	onRealServers(t, func(t *testing.T, j *job) {
		j.create(j.sink.Index, `{"settings":{"number_of_shards":3}}`)
		for field := range uint64(3) {
			var rows []*record.Block
			for n := range 12 {
				rows = append(rows, row(fmt.Sprint(n), fmt.Sprintf(`{"f%d":%s}`, field, []string{`7`, `"7"`, `7.5`}[n%3])))
			}
			expect(t, j.batch(1+field, rows...), nil)
		}
	})
}

func TestAnIndexThatACrashLeftWithoutMappingsGetsThem(t *testing.T) {
	onRealServers(t, func(t *testing.T, j *job) {
		j.batch(0)
		found, err := j.writer.(*writer).server.ensureIndex(t.Context(), j.sink.Index, nil)
		expect(t, []any{found, err}, []any{created, nil})
		j.restart()
		j.batch(1, plain(`{"n":1}`))
		j.expectTypes("n=double")
	})
}

func TestAUserWhoMayOnlyCreateAnIndexStillGetsTheMappings(t *testing.T) {
	f := newFake(t, latest)
	f.intercept = func(r *http.Request) (int, any) {
		if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/_mapping") {
			return problem(403, "security_exception", "unauthorized")
		}
		return 0, nil
	}
	j := newJob(t, f.URL)
	j.batch(1, plain(`{"n":1}`))
	expect(t, strings.Count(string(j.request("GET", j.sink.Index+"/_mapping", "")), `"weir_integers"`), 1)
}

func TestAnIndexTakesAsManyFieldsAsWithoutTheSinksMappings(t *testing.T) {
	wide := func(count int) *record.Block {
		var fields []string
		for i := range count {
			fields = append(fields, fmt.Sprintf(`"f%d":1`, i))
		}
		return plain("{" + strings.Join(fields, ",") + "}")
	}
	on(t, laterServers, func(t *testing.T, j *job) {
		expect(t, len(j.batch(1, wide(mostFields-10))), 0)

		// A limit that the user has chosen stands.
		j = j.real.newJob(t)
		j.putTemplate("_template", "", fmt.Sprintf(`{"index_patterns":["%s*"],"settings":{%q:20}}`, j.sink.Index, fieldLimitSetting))
		refused := j.batch(1, wide(30))
		expect(t, len(refused), 1)
		expectError(t, refused[0].Reason, "[20]")
	})
}

func TestAServerThatRefusesGCDeletesGetsAnIndexWithout(t *testing.T) {
	j := newJob(t, newFake(t, serverless).URL)
	j.batch(1, plain(`{"n":1}`))
	expect(t, strings.Count(string(j.request("GET", j.sink.Index+"/_mapping", "")), `"weir_integers"`), 1)
	j.expectDocuments(`{"n":1}`)
}

func TestADataStreamIsRefusedAtTheStart(t *testing.T) {
	// Elasticsearch has data streams only with X-Pack, which its open jars lack.
	j := openSearch.newJob(t)
	name := j.sink.Index
	expectRefusal := func(err error, cause string) {
		t.Helper()
		expectError(t, err, cause)
		expectError(t, err, "choose another index")
		expect(t, spi.IsFatal(err), true)
	}
	// This writer opens before there is a template, so it is like one that may not read them.
	early := *j
	early.batch(0)
	j.putTemplate("_index_template", "", fmt.Sprintf(`{"index_patterns":["%s*"],"data_stream":{}}`, name))
	j.putTemplate("_index_template", "-plain", fmt.Sprintf(`{"index_patterns":["%s-plain*"],"priority":1}`, name))

	expectRefusal(j.idle(), fmt.Sprintf("the index template %q", name))
	plan, _ := j.plan()
	expectRefusal(plan.Verify(t.Context()), "would make")
	_, err := early.try(oneRow)
	expectRefusal(err, "creates data streams only")

	j.request("PUT", "_data_stream/"+name, "")
	defer j.request("DELETE", "_data_stream/"+name, "")
	expectRefusal(j.idle(), "is a data stream")
	_, err = early.try(oneRow)
	expectRefusal(err, "allowed in data streams")

	j.sink.Index = name + "-%Y"
	expectRefusal(j.idle(), "would make")
	j.sink.Index = name + "-plain"
	j.batch(1, plain(`{"n":1}`))
	j.expectDocuments(`{"n":1}`)
}
