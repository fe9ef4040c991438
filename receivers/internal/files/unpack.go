package files

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"io"
	"path"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/ulikunitz/xz"
	"github.com/ulikunitz/xz/lzma"
)

// unpacker opens what a compressed file or an archive holds. The result is an [io.Closer] if it must be closed.
type unpacker func(file *io.SectionReader) (io.Reader, error)

var (
	gunzip = buffered(func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) })
	bunzip = buffered(func(r io.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil })
	unzstd = buffered(func(r io.Reader) (io.Reader, error) {
		decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	})
)

// unpackers goes by the last ending of a name, in lower case.
var unpackers = map[string]unpacker{
	".gz": gunzip, ".gzip": gunzip, ".zst": unzstd, ".zstd": unzstd, ".bz2": bunzip, ".bzip2": bunzip, ".xz": unxz,
	".lz4":     buffered(func(r io.Reader) (io.Reader, error) { return lz4.NewReader(r), nil }),
	".sz":      buffered(func(r io.Reader) (io.Reader, error) { return s2.NewReader(r), nil }),
	".deflate": buffered(func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) }),
	".lzma":    buffered(func(r io.Reader) (io.Reader, error) { return lzma.NewReader(r) }),
	".zip":     unzip,
	".tar":     untar(buffered(func(r io.Reader) (io.Reader, error) { return r, nil })),
	".tgz":     untar(gunzip), ".tzst": untar(unzstd), ".txz": untar(unxz),
	".tbz": untar(bunzip), ".tbz2": untar(bunzip),
}

func ending(name string) string { return strings.ToLower(path.Ext(name)) }

// unpackerOf returns nil for a file that is read as it is.
func unpackerOf(name string) unpacker {
	unpack := unpackers[ending(name)]
	if unpack != nil && ending(uncompressed(name)) == ".tar" && ending(name) != ".zip" {
		return untar(unpack)
	}
	return unpack
}

func buffered(decompress func(io.Reader) (io.Reader, error)) unpacker {
	return func(file *io.SectionReader) (io.Reader, error) {
		return decompress(bufio.NewReaderSize(file, int(min(file.Size(), 64<<10))))
	}
}

// unxz checks the footer itself, since the library takes a file that breaks off between blocks for a whole one.
func unxz(file *io.SectionReader) (io.Reader, error) {
	stream, err := buffered(func(r io.Reader) (io.Reader, error) { return xz.NewReader(r) })(file)
	return io.MultiReader(stream, xzEnd{file}), err
}

type xzEnd struct{ file *io.SectionReader }

func (e xzEnd) Read([]byte) (int, error) {
	last := make([]byte, min(e.file.Size(), 4<<10))
	if n, err := e.file.ReadAt(last, e.file.Size()-int64(len(last))); n < len(last) {
		return 0, err
	}
	if !bytes.HasSuffix(bytes.TrimRight(last, "\x00"), []byte("YZ")) {
		return 0, io.ErrUnexpectedEOF
	}
	return 0, io.EOF
}

func closeStream(stream io.Reader) {
	if closer, ok := stream.(io.Closer); ok {
		_ = closer.Close()
	}
}

// errMemberEnd says that a member of an archive has ended, and that another follows.
var errMemberEnd = errors.New("the archive's member has ended")

// member is a file in an archive.
type member struct {
	name string
	io.Reader
}

// archive reads members one after another. It gives [errMemberEnd] after each but the last, until enter is called.
type archive struct {
	// next returns the next member that holds data, or [io.EOF].
	next              func() (member, error)
	current, upcoming member
	// outer is the stream that the members are read from, if there is one.
	outer io.Reader
}

func (a *archive) Read(p []byte) (n int, err error) {
	if a.current.Reader == nil {
		a.current, err = a.next()
		if err != nil {
			return 0, err
		}
	}
	if a.upcoming.Reader == nil {
		n, err = a.current.Read(p)
		if !errors.Is(err, io.EOF) {
			return n, err
		} else if n > 0 {
			return n, nil
		}
		a.upcoming, err = a.next()
		if err != nil {
			return 0, err
		}
	}
	return 0, errMemberEnd
}

func (a *archive) enter() { a.current, a.upcoming = a.upcoming, member{} }

func (a *archive) Close() error {
	closeStream(a.outer)
	return nil
}

// holdsData is false for the members that would be skipped in a folder, such as the ._x files of macOS.
func holdsData(name string, size int64) bool { return size != 0 && !hidden(path.Base(name)) }

func untar(decompress unpacker) unpacker {
	return func(file *io.SectionReader) (io.Reader, error) {
		outer, err := decompress(file)
		if err != nil {
			return nil, err
		}
		members := tar.NewReader(outer)
		return &archive{outer: outer, next: func() (member, error) {
			header, err := members.Next()
			for err == nil && (!header.FileInfo().Mode().IsRegular() || !holdsData(header.Name, header.Size)) {
				header, err = members.Next()
			}
			if err == nil {
				return member{header.Name, members}, nil
			}
			if errors.Is(err, io.EOF) { // The checksum of the compression comes after the archive's end.
				if _, damage := io.Copy(io.Discard, outer); damage != nil {
					err = damage
				}
			}
			return member{}, err
		}}, nil
	}
}

func unzip(file *io.SectionReader) (io.Reader, error) {
	directory, err := zip.NewReader(file, file.Size())
	if err != nil {
		return nil, err
	}
	files := directory.File
	return &archive{next: func() (member, error) {
		for len(files) > 0 {
			f := files[0]
			files = files[1:]
			if !f.Mode().IsRegular() || !holdsData(f.Name, f.FileInfo().Size()) {
				continue
			}
			if encrypted := f.Flags&1 != 0; encrypted {
				return member{}, errors.New(f.Name + " is encrypted")
			}
			data, err := f.Open()
			return member{f.Name, data}, err
		}
		return member{}, io.EOF
	}}, nil
}
