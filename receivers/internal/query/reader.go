package query

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

const (
	split    = "result"
	fileName = "result"
)

// The first byte of a stored position.
const (
	partlyRead byte = iota + 1
	whollyRead
)

type position struct {
	offset, rows int64
	hash         uint64
	done         bool
}

func (p position) encode() []byte {
	if p.done {
		return []byte{whollyRead}
	}
	return binary.LittleEndian.AppendUint64(binary.AppendVarint(binary.AppendVarint([]byte{partlyRead}, p.offset), p.rows), p.hash)
}

func decodePosition(data []byte) (position, error) {
	r := record.NewReader(data)
	switch state := r.Byte(); {
	case len(data) == 0:
		return position{}, nil
	case state == whollyRead:
		return position{done: true}, nil
	case state == partlyRead:
		if p := (position{offset: r.Varint(), rows: r.Varint(), hash: r.Uint64()}); r.Err() == nil {
			return p, nil
		}
	}
	return position{}, spi.Fatal(errors.New("the saved position is damaged, or from a newer version of weir"))
}

var errDamaged = errors.New("the file that keeps the query's result is damaged")

type reader struct {
	source string
	// kept is the file's path if later runs go on from it.
	kept string
	file *os.File
	size int64
	at   position
}

func (s Source) open(ctx context.Context, env *spi.ReceiverEnv) (spi.Reader, error) {
	target, err := decodePosition(env.Positions[split])
	if err != nil {
		return nil, err
	}
	r := &reader{source: s.name()}
	if env.Dir != "" {
		r.kept = filepath.Join(env.Dir, fileName)
	}
	// Even a position that says so may not be committed yet, so the file stays.
	if r.at.done = target.done; target.done {
		return r, nil
	}
	if target.offset > 0 && r.kept != "" {
		if r.file, err = os.Open(r.kept); err == nil && r.seek(target) == nil {
			return r, nil
		}
		_ = r.Close()
		env.Log.Warn("the kept result of the query is missing or damaged, so the query runs again")
	}
	if err = r.fetch(ctx, s); err == nil {
		if err = r.seek(target); errors.Is(err, errDamaged) && target.offset > 0 {
			err = spi.Fatal(fmt.Errorf("%d rows of the query were read from a file that is lost, and its result now starts with other rows, "+
				"so going on would miss some and repeat others; run the job where it ran before, or start again with `--reset all`", target.rows))
		}
	}
	if err != nil {
		_ = r.Close()
		return nil, err
	}
	return r, nil
}

// fetch runs the query into a new file. One that it leaves unfinished has no last frame, and so counts as damaged.
func (r *reader) fetch(ctx context.Context, s Source) (err error) {
	if r.kept == "" {
		if r.file, err = os.CreateTemp("", "weir-query-"); err != nil {
			return spi.Fatal(fmt.Errorf("cannot keep the query's result: %w; set TMPDIR to a folder that can be written", err))
		}
		// Where an open file can be removed, not even a kill leaves it behind.
		_ = os.Remove(r.file.Name())
	} else if err = os.MkdirAll(filepath.Dir(r.kept), 0o700); err == nil {
		r.file, err = os.OpenFile(r.kept, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	}
	if err != nil {
		return fmt.Errorf("cannot keep the query's result: %w", err)
	}
	result := newResult(r.file)
	result.types = s.types
	if err := s.Run(ctx, result); err != nil {
		return err
	}
	if err := result.finish(); err != nil || r.kept == "" {
		return err
	}
	return r.file.Sync()
}

// seek goes to target, having checked that the file has the same rows before it. Unless that is the start of a file
// just written, it checks the rest too, so that damage is mended by a new run of the query.
func (r *reader) seek(target position) error {
	info, err := r.file.Stat()
	if err != nil {
		return err
	}
	r.size, r.at = info.Size(), position{}
	var data []byte
	found := target.offset == 0
	for target.offset > 0 && !r.at.done {
		if data, err = r.next(data); err != nil {
			return err
		}
		found = found || r.at == target
	}
	if r.at = target; !found {
		return errDamaged
	}
	return nil
}

// next reads a frame's data into the memory of dst.
func (r *reader) next(dst []byte) ([]byte, error) {
	var header [headerBytes]byte
	left := r.size - r.at.offset - headerBytes
	if left < 0 {
		return nil, errDamaged
	}
	if _, err := r.file.ReadAt(header[:], r.at.offset); err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	numbers := record.NewReader(header[:])
	length, rows, hash := numbers.Uint64(), numbers.Uint64(), numbers.Uint64()
	if length > uint64(left) {
		return nil, errDamaged
	}
	dst = slices.Grow(dst[:0], int(length))[:length]
	if _, err := r.file.ReadAt(dst, r.at.offset+headerBytes); err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	if xxh3.HashSeed(dst, r.at.hash) != hash {
		return nil, errDamaged
	}
	r.at = position{offset: r.at.offset + headerBytes + int64(length), rows: r.at.rows + int64(rows), hash: hash, done: length == 0}
	return dst, nil
}

func (r *reader) Read(_ context.Context, chunk *spi.Chunk) error {
	if r.at.done {
		return io.EOF
	}
	line := r.at.rows + 1
	data, err := r.next(chunk.Data)
	if err != nil {
		return err
	}
	// The last rows carry the end, so that no commit leaves a job which has them all in need of the file.
	if r.at.done = r.at.done || r.size-r.at.offset == headerBytes; r.at.done {
		r.at.offset = r.size
		_ = r.Close()
	}
	chunk.Data, chunk.Source, chunk.Line, chunk.Unread = data, r.source, line, r.size-r.at.offset
	chunk.Positions = []spi.Position{{Split: split, Value: r.at.encode()}}
	return nil
}

// Committed frees the disk once no restart can need the result.
func (r *reader) Committed(positions []spi.Position) {
	for _, p := range positions {
		if at, _ := decodePosition(p.Value); at.done && r.kept != "" {
			_ = os.Remove(r.kept) // if it stays, it goes with the step's folder
		}
	}
}

func (*reader) Wait(context.Context) {}

func (r *reader) Close() error {
	if r.file == nil {
		return nil
	}
	err := r.file.Close()
	if r.kept == "" {
		_ = os.Remove(r.file.Name())
	}
	r.file = nil
	return err
}
