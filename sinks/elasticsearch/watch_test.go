package elasticsearch

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

var losses = []string{"deleted", "made anew", "emptied"}

// lose does one of the losses to the job's index.
func (j *job) lose(way string) {
	j.Helper()
	index := j.sink.Index
	if way == "emptied" {
		j.request("POST", index+"/_refresh", "")
		var found page
		expect(j, json.Unmarshal(j.request("POST", index+"/_search", `{"size":10000}`), &found), nil)
		var ids []string
		for _, document := range found.Hits.Hits {
			ids = append(ids, document.ID)
		}
		j.deleteByHand(ids...)
		return
	}
	j.request("DELETE", index, "")
	if way == "made anew" {
		j.create(index, `{}`)
	}
}

// create makes an index, and waits for its shards, which Elasticsearch 2 does not.
func (j *job) create(index, definition string) {
	j.Helper()
	j.request("PUT", index, definition)
	if j.real == elasticsearch2 {
		j.request("GET", "_cluster/health/"+index+"?wait_for_status=yellow&timeout=90s", "")
	}
}

// deleteByHand deletes documents as somebody else might, with no refresh.
func (j *job) deleteByHand(ids ...string) {
	j.Helper()
	var info struct {
		Version struct{ Number, Distribution string }
	}
	expect(j, json.Unmarshal(j.request("GET", "", ""), &info), nil)
	var body strings.Builder
	for _, id := range ids {
		target := object{"_index": j.sink.Index, "_id": id}
		if number := info.Version.Number; info.Version.Distribution == "" && number < "6" {
			target["_type"] = "doc"
		} else if info.Version.Distribution == "" && number < "7" {
			target["_type"] = "_doc"
		}
		expect(j, json.NewEncoder(&body).Encode(object{"delete": target}), nil)
	}
	j.request("POST", "_bulk", body.String())
}

// idle gives the writer an empty delivery, and has it look at its index thoroughly.
func (j *job) idle() error {
	j.ahead += thoroughEvery
	if _, err := j.try(spi.Delivery{EndsBatch: true}); err != nil {
		return err
	}
	return j.writer.(spi.Looker).Look(j.Context())
}

func expectLoss(t testing.TB, err error, how string) {
	t.Helper()
	expectError(t, err, how)
	expect(t, spi.LossOf(err) != spi.NoLoss, true)
}

// numbered returns rows whose ids are their numbers.
func numbered(count int) (rows []*record.Block) {
	for n := range count {
		rows = append(rows, row(fmt.Sprint(n), fmt.Sprintf(`{"n":%d}`, n)))
	}
	return rows
}

func (j *job) witnesses() []string { return j.writer.(*writer).ledger.Watched.Witnesses }

func TestALossIsNoticedWhileIdleBeforeAWriteAndAtAStart(t *testing.T) {
	for _, way := range losses {
		t.Run(way, func(t *testing.T) {
			onEveryServer(t, func(t *testing.T, j *job) {
				j.batch(1, row("a", `{"n":1}`), row("b", `{"n":2}`))
				j.lose(way)
				expectLoss(t, j.idle(), way)
				_, err := j.try(spi.Delivery{Sequence: 2, Blocks: []*record.Block{row("a", `{"n":3}`)}})
				expectLoss(t, err, way)
				j.restart()
				expectLoss(t, j.idle(), way)
				j.expectDocuments()

				j.reset()
				j.batch(100, row("a", `{"n":3}`))
				j.expectDocuments(`{"n":3}`)
			})
		})
	}
}

func TestDocumentsThatOthersDeleteAreNoLossUntilNoneIsLeft(t *testing.T) {
	onEveryServer(t, func(t *testing.T, j *job) {
		rows := numbered(2*mostWitnesses + 1)
		j.batch(1, rows...)
		for range 2 {
			j.deleteByHand(j.witnesses()...)
			expect(t, j.idle(), nil)
		}
		j.deleteByHand(j.witnesses()...)
		expectLoss(t, j.idle(), "emptied")
	})
}

func TestTheJobsOwnRemovalsAreNoLossEvenIfTheirReplyIsLost(t *testing.T) {
	f := newFake(t, latest)
	j := newJob(t, f.URL)
	j.batch(1, row("a", `{"n":1}`), row("b", `{"n":2}`))
	// One is removed, and the other's new version is refused, which deletes it too.
	emptying := []*record.Block{removal(row("a", `{}`)), row("b", `{"n":"many"}`)}
	f.item = func(id string) (int, any) {
		// The job dies when the last delete has been sent.
		if id == "b" && len(f.sent) == 2 {
			j.commitErr = errors.New("killed")
		}
		return 0, nil
	}
	_, _ = j.try(spi.Delivery{Sequence: 2, Blocks: emptying})
	j.expectDocuments()
	j.restart()
	j.commitErr = nil
	j.batch(2, emptying...)
	j.lose("deleted")
	expect(t, j.idle(), nil)
}

func TestAnIndexIsStillWatchedOnceTheJobHasRemovedItsWitnesses(t *testing.T) {
	onEveryServer(t, func(t *testing.T, j *job) {
		rows := numbered(mostWitnesses + 1)
		j.batch(1, rows...)
		var removals []*record.Block
		for _, id := range j.witnesses() {
			removals = append(removals, removal(row(id, `{}`)))
		}
		j.batch(2, removals...)
		j.lose("deleted")
		expectLoss(t, j.idle(), "deleted")
	})
}

func TestStateWithNoWitnessesRaisesNoAlarmAndGainsSome(t *testing.T) {
	onEveryServer(t, func(t *testing.T, j *job) {
		const released = `{"version":1,"offset":0,"reserved":4097}`
		j.note = []byte(released)
		expect(t, j.idle(), nil)

		j.batch(1, row("a", `{"n":1}`))
		j.restart()
		j.note = []byte(released)
		expect(t, j.idle(), nil)
		j.lose("deleted")
		expectLoss(t, j.idle(), "deleted")
	})
}

func TestAnEditOfTheServerOrTheIndexIsNoLoss(t *testing.T) {
	j := newJob(t, newFake(t, latest).URL)
	j.batch(1, row("a", `{"n":1}`))
	j.restart()
	j.sink.URL = newFake(t, latest).URL
	j.batch(2, row("a", `{"n":1}`))
	j.restart()
	j.sink.Index += "-2"
	j.batch(3, row("a", `{"n":1}`))
	j.lose("deleted")
	expectLoss(t, j.idle(), j.sink.Index)
}

func TestDocumentsThatMoveBehindAnAliasAreNoLoss(t *testing.T) {
	onRealServers(t, func(t *testing.T, j *job) {
		name := j.sink.Index
		j.batch(1, row("a", `{"n":1}`), row("b", `{"n":2}`))
		copied := newJob(t, j.sink.URL)
		copied.sink.Index = name + "-copy"
		copied.batch(1, row("a", `{"n":1}`), row("b", `{"n":2}`))
		j.request("DELETE", name, "")
		j.request("PUT", name+"-copy/_alias/"+name, "")
		expect(t, j.idle(), nil)
		j.batch(2, row("c", `{"n":3}`))
		j.deleteByHand("a", "b")
		expect(t, j.idle(), nil)
		j.expectDocuments(`{"n":3}`)
	})
}

func TestOnlyThePresentIndexOfALayoutCanBeLost(t *testing.T) {
	const day = 24 * time.Hour
	// start writes to the indexes of yesterday and today. The clock is set to noon, far from the end of a day.
	start := func(t *testing.T) (j *job, today, yesterday string) {
		j = newJob(t, newFake(t, latest).URL)
		j.sink.Index = "day-%a"
		now := time.Date(2200, 1, 7, 4, 0, 0, 0, time.UTC)
		j.ahead = time.Until(now)
		before, after := plain(`{"n":1}`), plain(`{"n":2}`)
		before.Times, after.Times = []int64{now.Add(-day).UnixNano()}, []int64{now.UnixNano()}
		j.batch(1, before, after)
		return j, "day-tue", "day-mon"
	}
	t.Run("today", func(t *testing.T) {
		j, today, yesterday := start(t)
		j.request("DELETE", yesterday, "")
		expect(t, j.idle(), nil)
		j.request("DELETE", today, "")
		expectLoss(t, j.idle(), "index day-tue")
	})
	for name, later := range map[string]time.Duration{"the next day": day, "when the name comes round": 7 * day} {
		t.Run(name, func(t *testing.T) {
			j, today, _ := start(t)
			j.request("DELETE", today, "")
			j.ahead += later
			expect(t, j.idle(), nil)
		})
	}
}

func TestAnIndexUnderALifecyclePolicyMayExpire(t *testing.T) {
	for _, setting := range []string{"index.lifecycle.name", "index.plugins.index_state_management.policy_id"} {
		j := newJob(t, newFake(t, latest).URL)
		j.batch(1, row("a", `{"n":1}`))
		j.request("PUT", j.sink.Index+"/_settings", fmt.Sprintf(`{%q:"month"}`, setting))
		expect(t, j.idle(), nil)
		j.lose("deleted")
		expectLoss(t, j.idle(), "deleted")
		j.ahead += shortestRetention
		expect(t, j.idle(), nil)
		j.batch(2, row("b", `{"n":2}`))
		j.expectDocuments(`{"n":2}`)
	}
}

func TestDocumentsThatExpireAreNoLoss(t *testing.T) {
	j := elasticsearch2.newJob(t)
	j.create(j.sink.Index, `{"mappings":{"doc":{"_ttl":{"enabled":true,"default":"2s"}}}}`)
	// A slow server may let a document expire before it has been read back.
	for sequence := uint64(1); sequence == 1 || len(j.witnesses()) == 0; sequence++ {
		j.batch(sequence, row(fmt.Sprint(sequence), `{"n":1}`))
	}
	testserver.Wait(t, "the documents to expire", func() bool { return len(j.sourcesIn(j.sink.Index)) == 0 })
	expect(t, j.idle(), nil)
}

func TestDocumentsThatAPipelineDropsAreNoLoss(t *testing.T) {
	f := newFake(t, latest)
	f.item = func(string) (int, any) { return 200, object{"status": 200, "result": "noop"} }
	j := newJob(t, f.URL)
	j.batch(1, row("a", `{"n":1}`))
	expect(t, j.idle(), nil)
}

func TestShardsThatAreAwayAreNoLoss(t *testing.T) {
	away := object{"_id": "a", "error": object{"type": "no_shard_available_action_exception"}}
	for verb, answer := range map[string]object{
		"_mget":   {"docs": []object{away}},
		"_search": {"_shards": object{"total": 5, "successful": 4, "failed": 0}},
	} {
		f := newFake(t, latest)
		j := newJob(t, f.URL)
		j.batch(1, row("a", `{"n":1}`))
		j.deleteByHand("a")
		f.intercept = func(r *http.Request) (int, any) {
			if strings.HasSuffix(r.URL.Path, verb) {
				return 200, answer
			}
			return 0, nil
		}
		looked := j.idle()
		_, written := j.try(spi.Delivery{Sequence: 2, Blocks: oneRow.Blocks})
		for _, err := range []error{looked, written} {
			expectError(t, err, "shard")
			expect(t, spi.IsFatal(err), false)
		}
	}
}
