package actors

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin"
)

// The keys of a job's ledger, where N is a step's number:
//
//	identity                    the instance and generation, and the steps that own state
//	progress                    time and the record balance
//	seen/STEP/FIELD             a watched field that some record has had
//	dead/PIECE                  dead letters
//	step/N/position/SPLIT       a receiver's position
//	step/N/log/FROM-TO/PIECE    a piece of the state log of a reducer's key groups
//	step/N/edge/EDGE            how a reducer's rows have gone down an edge
//	step/N/zone                 the job's zone, once a time has gone into the reducer's state
//	step/N/migrated             that its state is no longer that of format 1, for a reducer to which that matters
//	step/N/out/SEQUENCE         a sink's undelivered output
//	step/N/next, step/N/note    its next sequence, and its own note
//	step/N/durable              the last sequence that it has made durable, which may still be in its output
//	step/N/inherited            the note of a write that was half done when the backup was taken that it comes from
//	step/N/refused/SEQUENCE     rows that it has left out of a delivery which is not yet durable
//	step/N/marks                that it has got a column for removed rows, which its plan does not ask for
//	step/N/before               that its Before has run
//	step/N/partial              that it may have been sent rows which the state does not keep
//	step/N/removed              that it has been sent a removal
//	step/N/refills              how often its destination has been filled again
//	step/N/lost                 its durable sequence when a loss last stopped the job
const (
	keyIdentity = "identity"
	keyProgress = "progress"
	keySeen     = "seen/"
	keyDead     = "dead/"
	keyStep     = "step/"

	underPosition  = "position/"
	underLog       = "log/"
	underEdge      = "edge/"
	underZone      = "zone"
	underMigrated  = "migrated"
	underOut       = "out/"
	underNext      = "next"
	underNote      = "note"
	underDurable   = "durable"
	underInherited = "inherited"
	underRefused   = "refused/"
	underMarks     = "marks"
	underBefore    = "before"
	underPartial   = "partial"
	underRemoved   = "removed"
	underRefills   = "refills"
	underLost      = "lost"
	underMoved     = "moved"
)

func stepKey(number int, rest string) string { return keyStep + strconv.Itoa(number) + "/" + rest }

func outKey(sink int, sequence uint64) string {
	return stepKey(sink, fmt.Sprintf("%s%020d", underOut, sequence))
}

func seenKey(watch *job.Watch) string { return keySeen + watch.Step.Handle + "/" + watch.Field }

// edgeName stays the same across edits, for as long as the state at both ends does.
func edgeName(to, input int) string { return fmt.Sprintf("%d.%d", to, input) }

func edgeKey(from, to, input int) string { return stepKey(from, underEdge+edgeName(to, input)) }

type identity struct {
	// Instance is new whenever the job starts from no state.
	Instance   string    `json:"instance"`
	Generation uint64    `json:"generation"`
	Steps      job.Saved `json:"steps"`
	// Run is the [Config.RunID] that last started, and Before what had been done by then.
	Run    string    `json:"run,omitempty"`
	Before RunStatus `json:"before"`
	// Restored says that the state comes from a backup, and no plan has adopted it yet.
	Restored bool `json:"restored,omitempty"`
}

type progress struct {
	// Now is the arrival time.
	Now     int64  `json:"now"`
	Batches uint64 `json:"batches"`
	// Finished says that a batch job has committed its results, and has only to deliver them.
	Finished bool `json:"finished,omitempty"`
	// Unemitted says that reducers have taken records since the last batch ended.
	Unemitted bool                  `json:"unemitted,omitempty"`
	Stages    map[int]stageTime     `json:"stages"` // by number
	Clocks    map[string]savedClock `json:"clocks"` // by handle
	Balance   map[string]Counts     `json:"balance"`
}

type stageTime struct {
	Watermark int64 `json:"watermark"`
	Horizon   int64 `json:"horizon"`
}

func (p *progress) stage(reducer *job.Reducer) stageTime { return p.stageOf(reducer.Number) }

func (p *progress) stageOf(number int) stageTime {
	if saved, ok := p.Stages[number]; ok {
		return saved
	}
	return stageTime{math.MinInt64, math.MinInt64}
}

// letterPiece describes a piece of dead letters.
type letterPiece struct {
	Count int64 `json:"count"`
	Bytes int64 `json:"bytes"`
}

func set(key string, value []byte) persistence.Change {
	return persistence.Change{Key: key, Entry: persistence.Entry{Value: value}}
}

func setJSON(key, piece string, value any) persistence.Change {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // only our own structs come here
	}
	return persistence.Change{Key: key, Entry: persistence.Entry{Piece: piece, Value: data}}
}

func remove(key string) persistence.Change { return persistence.Change{Key: key, Delete: true} }

// readJSON decodes an entry, which gives the zero value if it is missing. Entries have passed their checksum.
func readJSON[T any](entry persistence.Entry) T {
	var value T
	if len(entry.Value) > 0 {
		if err := json.Unmarshal(entry.Value, &value); err != nil {
			panic(fmt.Errorf("%w: %w", persistence.ErrDamaged, err))
		}
	}
	return value
}

// savedSteps returns the steps that own state in a commit, and notes which have something to lose.
func savedSteps(view *persistence.View, dir, node string) job.Saved {
	saved := readJSON[identity](view.Get(keyIdentity)).Steps
	for i := range saved.Steps {
		step := &saved.Steps[i]
		step.Zone = string(view.Get(stepKey(step.Number, underZone)).Value)
		if step.Zoned {
			step.Zone = cmp.Or(step.Zone, saved.Zone)
		}
		step.Lost = slices.DeleteFunc(step.Lost, func(lost job.LostInput) bool {
			return view.Get(edgeKey(lost.Reducer, step.Number, 0)).Value == nil // its rows have been removed
		})
		step.Recipes = map[int]string{}
		for input := range step.Tagged {
			step.Recipes[input] = readJSON[sentBy](view.Get(edgeKey(input/2, step.Number, input%2))).Recipe
		}
		step.Unreached = step.Kind == plugin.KindSink
		step.Holds = persistence.SpoolHasUnread(spoolDir(dir, step.Number), committedSpool(view, step.Number, node))
		for rest, entry := range view.Under(stepKey(step.Number, "")) {
			ofOutbox := slices.Contains([]string{underNext, underMarks, underPartial, underRemoved}, rest)
			step.Unreached = step.Unreached && (ofOutbox || strings.HasPrefix(rest, underOut))
			holdsKeys := strings.HasPrefix(rest, underLog) && readJSON[logPiece](entry).Keys > 0
			position := strings.HasPrefix(rest, underPosition) && !strings.HasPrefix(rest, underPosition+spoolSplits)
			step.Holds = step.Holds || holdsKeys || position || strings.HasPrefix(rest, underOut)
		}
		step.Unreached = step.Unreached && step.Holds
	}
	return saved
}

// halfDone returns the changes that let a restored job's sinks finish the writes that its backup caught between their
// two steps.
func halfDone(backup []persistence.Change) (changes []persistence.Change) {
	entries := map[string]persistence.Entry{}
	for _, change := range backup {
		entries[change.Key] = change.Entry
	}
	for _, step := range readJSON[identity](entries[keyIdentity]).Steps.Steps {
		durable, note := readJSON[uint64](entries[stepKey(step.Number, underDurable)]), entries[stepKey(step.Number, underNote)]
		if _, waits := entries[outKey(step.Number, durable)]; waits && note.Value != nil {
			changes = append(changes, set(stepKey(step.Number, underInherited), note.Value))
		}
	}
	return changes
}

// discard returns the changes that delete the state of every step that is not among the kept, unless a sink has yet to
// remove its rows. It also forgets the edges that the last plan did not have, so that one which comes back is new.
func discard(view *persistence.View, kept job.Saved) []persistence.Change {
	numbers, edges := map[string]bool{}, map[string]bool{}
	for _, step := range kept.Steps {
		numbers[strconv.Itoa(step.Number)] = true
		for _, lost := range step.Lost {
			numbers[strconv.Itoa(lost.Reducer)] = true
		}
	}
	for _, step := range readJSON[identity](view.Get(keyIdentity)).Steps.Steps {
		for input := range step.Inputs() {
			edges[edgeKey(input/2, step.Number, input%2)] = true
		}
	}
	var changes []persistence.Change
	for key := range view.Under(keyStep) {
		number, rest, _ := strings.Cut(key, "/")
		if !numbers[number] || strings.HasPrefix(rest, underEdge) && !edges[keyStep+key] {
			changes = append(changes, remove(keyStep+key))
		}
	}
	return changes
}

func removeUnder(view *persistence.View, prefix string) []persistence.Change {
	var changes []persistence.Change
	for rest := range view.Under(prefix) {
		changes = append(changes, remove(prefix+rest))
	}
	return changes
}
