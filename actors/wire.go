package actors

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"sync"

	"github.com/fxamacker/cbor/v2"
	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/plugin"
)

// clusterTransport serves a job that is spread over nodes. A message for another node is its address and kind, then the
// message, in CBOR; the bulk of a chunk or parcel follows as it is.
type clusterTransport struct {
	*localTransport
	g       *generation
	link    Link
	rereads bool
}

// wireKinds lists the messages that can cross nodes, all of which run one version of weir.
var wireKinds = []reflect.Type{
	reflect.TypeFor[tick](), reflect.TypeFor[pause](), reflect.TypeFor[settled](), reflect.TypeFor[advance](),
	reflect.TypeFor[deliver](), reflect.TypeFor[sinkCommitted](), reflect.TypeFor[mapChunk](), reflect.TypeFor[*parcel](),
	reflect.TypeFor[barrier](), reflect.TypeFor[credit](), reflect.TypeFor[cut](), reflect.TypeFor[inputEnded](),
	reflect.TypeFor[news](), reflect.TypeFor[failure](), reflect.TypeFor[delivered](), reflect.TypeFor[sinkCommit](),
	reflect.TypeFor[report](), reflect.TypeFor[acknowledged](), reflect.TypeFor[inquiry](), reflect.TypeFor[finding](),
	reflect.TypeFor[lookDue](), reflect.TypeFor[hurryLook](),
}

type wireHeader struct {
	_    struct{} `cbor:",toarray"`
	To   Address
	Kind int
}

var (
	// Paths and keys need not be UTF-8, and a report may be long.
	wireDecoding, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32}.DecMode()
	wireBuffers     = sync.Pool{New: func() any { return new(bytes.Buffer) }}
)

func newClusterTransport(g *generation, local *localTransport, peers []string, rereads bool) *clusterTransport {
	t := &clusterTransport{localTransport: local, g: g, rereads: rereads}
	name := fmt.Sprintf("%s-%d", g.identity.Instance, g.identity.Generation)
	t.link = g.job.config.Cluster.Connect(name, peers, func(message []byte) {
		<-g.started
		if err := guarded(func() error { return t.receive(message) }); err != nil {
			g.end(fmt.Errorf("cannot read a message from another node, which may run another version of weir: %w", err))
		}
	}, g.end)
	return t
}

// Send implements [Transport].
func (t *clusterTransport) Send(to Address, message any) {
	node := t.g.placement.nodeOf(to)
	if node == t.g.job.node {
		t.localTransport.Send(to, message)
		return
	}
	var bulk []byte
	switch m := message.(type) {
	case *parcel:
		defer m.recycle()
		head := *m
		bulk, head.Data, message = m.Data, nil, &head
	case mapChunk:
		defer chunkPool.Put(m.Chunk)
		head := *m.Chunk
		bulk, head.Data, head.Positions, head.Parts, m.Chunk = head.Data, nil, nil, nil, &head
		// A small chunk is the end of a live file, which may be renamed at any moment, and is cheap to send.
		if t.rereads && head.Verbatim && len(bulk) >= plugin.ChunkBytes/2 && t.g.plan.Steps[m.Receiver.Step].Node == plugin.AnyNode {
			m.Reread, bulk = &reread{len(bulk), xxh3.Hash(bulk)}, nil
		}
		message = m
	}
	buffer := wireBuffers.Get().(*bytes.Buffer)
	defer wireBuffers.Put(buffer)
	buffer.Reset()
	must(cbor.MarshalToBuffer(wireHeader{To: to, Kind: slices.Index(wireKinds, reflect.TypeOf(message))}, buffer))
	must(cbor.MarshalToBuffer(message, buffer))
	buffer.Write(bulk)
	t.link.Send(node, buffer.Bytes())
}

func (t *clusterTransport) receive(data []byte) error {
	var header wireHeader
	data, err := wireDecoding.UnmarshalFirst(data, &header)
	if err != nil {
		return err
	}
	decoded := reflect.New(wireKinds[header.Kind])
	bulk, err := wireDecoding.UnmarshalFirst(data, decoded.Interface())
	if err != nil {
		return err
	}
	message := decoded.Elem().Interface()
	switch m := message.(type) {
	case *parcel:
		p := parcelPool.Get().(*parcel)
		m.Data = append(p.Data, bulk...)
		*p, message = *m, p
	case mapChunk:
		chunk := chunkPool.Get().(*plugin.Chunk)
		m.Chunk.Data = append(chunk.Data[:0], bulk...)
		*chunk, m.Chunk = *m.Chunk, chunk
		message = m
	case failure:
		// The coordinator may not have started yet.
		t.g.end(m.err())
		return nil
	case news:
		t.g.job.board.takeNews(m)
		return nil
	}
	t.localTransport.Send(header.To, message)
	return nil
}

// Close implements [Transport].
func (t *clusterTransport) Close() { t.link.Close(t.g.isLocal(coordinatorAddress)) }

var errMisread = errors.New("the input looks different from another node, so from now on it is sent over the network")

func (r *reread) fill(chunk *plugin.Chunk, plan *job.Receiver) error {
	chunk.Data = slices.Grow(chunk.Data[:0], r.Bytes)[:r.Bytes]
	if err := plan.Reread(chunk.Source, chunk.Offset, chunk.Data); err != nil {
		return fmt.Errorf("%w: %w", errMisread, err)
	}
	if xxh3.Hash(chunk.Data) != r.Hash {
		return fmt.Errorf("%w: %s", errMisread, chunk.Source)
	}
	return nil
}
