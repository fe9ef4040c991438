package kafka

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/internal/clients/kafka"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// position is where reading goes on in a partition, whose name is that of the split.
type position struct {
	topicID kafka.TopicID
	// offset is the next to read, or oldest.
	offset int64
	// epoch is the leader's under which the offset before was written, or unknown. That offset may hold no record for
	// us, but the end of a transaction or an aborted record.
	epoch int32
}

const (
	// oldest stands for the offset at which the log starts, until the broker has told it.
	oldest  = -1
	unknown = -1

	positionVersion = 2
	// staleEpochVersion took the epoch from committed records alone, so it may be older than the offset.
	staleEpochVersion = 1
)

func (p position) encode() []byte {
	data := append(append(make([]byte, 0, 32), positionVersion), p.topicID[:]...)
	return binary.AppendVarint(binary.AppendVarint(data, p.offset), int64(p.epoch))
}

func decodePosition(split string, data []byte) (p position, err error) {
	r := record.NewReader(data)
	version := r.Byte()
	copy(p.topicID[:], r.Next(len(p.topicID)))
	p.offset, p.epoch = r.Varint(), int32(r.Varint())
	if r.Err() != nil || version != positionVersion && version != staleEpochVersion {
		return p, errUnreadable(split)
	}
	if version == staleEpochVersion {
		p.epoch = unknown
	}
	return p, nil
}

func errUnreadable(split string) error {
	return spi.Fatal(fmt.Errorf("the saved position %q is of another version of weir; use that one, or `--reset` this step", split))
}

// origin records where `start` fell in every partition of the topics that were then selected.
//
// A partition with no position may be new, and must be read whole. Or it may be that of a share which had not opened
// yet when the others committed, and must not. So the first chunk of each share carries an origin for all shares'
// partitions, and no position is committed without one. Only topics that no origin covers are ever subject to `start`.
type origin struct {
	Topics  []string `json:"topics,omitempty"`
	Pattern string   `json:"pattern,omitempty"`
	// Positions leaves out the partitions that are read whole.
	Positions map[string][]byte `json:"positions,omitempty"`

	covers selection
}

// originPrefix cannot begin a topic's name.
const originPrefix = "@start "

type origins []origin

func loadOrigins(positions map[string][]byte) (origins, error) {
	var all origins
	for split, data := range positions {
		if !strings.HasPrefix(split, originPrefix) {
			continue
		}
		var o origin
		err := json.Unmarshal(data, &o)
		if err == nil {
			o.covers, err = newSelection(o.Topics, o.Pattern)
		}
		if err != nil {
			return nil, errUnreadable(split)
		}
		all = append(all, o)
	}
	return all, nil
}

// startOf returns the earliest start that any origin gives a partition, and whether any covers its topic.
func (all origins) startOf(p kafka.Partition, id kafka.TopicID) (start position, covered bool) {
	start = position{id, oldest, unknown}
	for _, o := range all {
		if !o.covers.has(p.Topic) {
			continue
		}
		noted, err := decodePosition("", o.Positions[p.String()])
		if err != nil || noted.topicID.Differs(id) {
			return position{id, oldest, unknown}, true
		}
		if !covered || noted.offset < start.offset {
			start.offset, covered = noted.offset, true
		}
	}
	return start, covered
}

// settleOrigin makes an origin for the selected topics, unless there is one.
func (r *reader) settleOrigin(ctx context.Context, layout kafka.Layout) (err error) {
	if r.origins, err = loadOrigins(r.env.Positions); err != nil {
		return err
	}
	name := r.selection.String()
	if slices.ContainsFunc(r.origins, func(o origin) bool { return o.covers.String() == name }) {
		return nil
	}
	var fresh []kafka.Partition
	starts := map[kafka.Partition]int64{}
	for p, seat := range layout.Seats {
		if start, covered := r.origins.startOf(p, seat.TopicID); covered {
			starts[p] = start.offset
		} else {
			fresh = append(fresh, p)
		}
	}
	found, err := r.findStart(ctx, fresh)
	if err != nil {
		return err
	}
	maps.Copy(starts, found)
	made := origin{r.selection.topics, r.selection.source, map[string][]byte{}, r.selection}
	for p, offset := range starts {
		if offset >= 0 {
			made.Positions[p.String()] = position{layout.Seats[p].TopicID, offset, unknown}.encode()
		}
	}
	data, err := json.Marshal(made)
	r.origins = append(r.origins, made)
	r.notes = []spi.Position{{Split: fmt.Sprintf("%s%d %x", originPrefix, r.env.Share.Index, xxh3.HashString(name)), Value: data}}
	return err
}

// findStart returns the offsets that `start` means now. A partition that is left out is read whole.
func (r *reader) findStart(ctx context.Context, partitions []kafka.Partition) (map[kafka.Partition]int64, error) {
	switch {
	case r.Start == clients.Earliest:
		return nil, nil
	case r.Start == fromGroup:
		return r.groupOffsets(ctx, partitions)
	case r.startTime.After(time.Now()):
		return nil, spi.Fatal(fmt.Errorf("start: %s is still to come; give a time that has passed, or latest", r.Start))
	}
	// The ends come first, so that a record written between the two requests is not passed over.
	offsets, err := kafka.Offsets(ctx, r.surveyor.Load(), partitions, kafka.StableEnd)
	if err != nil || r.Start == clients.Latest {
		return offsets, err
	}
	timed, err := kafka.Offsets(ctx, r.surveyor.Load(), partitions, kafka.At(r.startTime.UnixMilli()))
	for p, offset := range timed {
		if offset >= 0 {
			offsets[p] = offset
		}
	}
	return offsets, err
}

func (r *reader) groupOffsets(ctx context.Context, partitions []kafka.Partition) (map[kafka.Partition]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, kafka.Timeout)
	defer cancel()
	committed, err := kadm.NewClient(r.surveyor.Load()).FetchOffsets(ctx, r.Group)
	if err == nil {
		err = committed.Error()
	}
	if err != nil && !isNoGroup(err) {
		return nil, fmt.Errorf("group %s: %w", r.Group, err)
	}
	offsets := map[kafka.Partition]int64{}
	for _, p := range partitions {
		if offset, found := committed.Lookup(p.Topic, p.Number); found {
			offsets[p] = offset.At
		}
	}
	if len(offsets) < len(partitions) {
		r.env.Log.Warn("the group has no offsets for some partitions, which are read from their start",
			"group", r.Group, "partitions", len(partitions)-len(offsets))
	}
	return offsets, nil
}
