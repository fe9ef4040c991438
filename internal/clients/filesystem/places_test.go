package filesystem_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/colinmarc/hdfs/v2"

	_ "github.com/weir/weir/formats"
	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/internal/clients/filesystem"
	_ "github.com/weir/weir/internal/clients/filesystem/hdfs"
	_ "github.com/weir/weir/internal/clients/filesystem/s3"
	"github.com/weir/weir/internal/testing/testserver"
)

func TestMain(m *testing.M) {
	if err := os.Setenv("AWS_EC2_METADATA_DISABLED", "true"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect(t testing.TB, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %.500s, want %.500s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

// place is a folder of a test's own. Weir reaches it through a proxy, and the test with the bare client library.
type place struct {
	testing.TB
	url     string
	account clients.AWS
	proxy   *testserver.Proxy
	// direct is the server's own address.
	direct string
	// renaming is what a client sends to give a file its name.
	renaming []string

	// Names are paths from the folder. names also gives hidden files, and hidden folders.
	names  func() ([]string, error)
	open   func(name string) (io.ReadCloser, error)
	store  func(name string, data []byte) error
	remove func(name string) error
}

type newPlace func(testing.TB) *place

var (
	servers   = map[string]newPlace{"hdfs": onHDFS, "hdfs-3": onHDFS3, "s3": onS3}
	allPlaces = map[string]newPlace{"hdfs": onHDFS, "hdfs-3": onHDFS3, "s3": onS3, "local": onDisk}
)

func eachPlace(t *testing.T, places map[string]newPlace, test func(t *testing.T, p *place)) {
	t.Parallel()
	for name, newPlace := range places {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newPlace(t))
		})
	}
}

// unproxied makes weir talk to the server itself.
func (p *place) unproxied() *place {
	p.url = strings.Replace(p.url, p.proxy.Address(), p.direct, 1)
	p.account.Endpoint = strings.Replace(p.account.Endpoint, p.proxy.Address(), p.direct, 1)
	return p
}

func (p *place) put(name, text string) { must(p, p.store(name, []byte(text))) }

func (p *place) read(name string) ([]byte, error) {
	file, err := p.open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

func (p *place) contents() map[string]string {
	p.Helper()
	names, err := p.names()
	must(p, err)
	files := map[string]string{}
	for _, name := range names {
		data, _ := p.read(name) // A hidden folder is listed as empty.
		files[name] = string(data)
	}
	return files
}

func (p *place) connect() (system filesystem.System, folder string) {
	location, err := filesystem.Locate(p.url, p.account)
	must(p, err)
	system, err = location.Connect(p.Context())
	must(p, err)
	p.Cleanup(func() { _ = system.Close() })
	must(p, system.MakeFolder(location.Path))
	return system, location.Path
}

func onDisk(t testing.TB) *place {
	dir := t.TempDir()
	return &place{
		TB: t, url: dir,
		open:   func(name string) (io.ReadCloser, error) { return os.Open(filepath.Join(dir, name)) },
		remove: func(name string) error { return os.Remove(filepath.Join(dir, name)) },
		store: func(name string, data []byte) error {
			name = filepath.Join(dir, name)
			return errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, data, 0o600))
		},
		names: func() (names []string, err error) {
			err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
				if err == nil && !entry.IsDir() {
					names = append(names, name)
				}
				return err
			})
			return names, err
		},
	}
}

func hdfsClient(t testing.TB, address string) *hdfs.Client {
	client, err := hdfs.New(address)
	must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func closeInHDFS(file *hdfs.FileWriter) (err error) {
	for err = file.Close(); hdfs.IsErrReplicating(err); err = file.Close() {
		time.Sleep(2 * time.Millisecond)
	}
	return err
}

func onHDFS(t testing.TB) *place { return onNameNode(t, testserver.Address(t, "WEIR_TEST_HDFS")) }

func onNameNode(t testing.TB, url string) *place {
	address := strings.TrimPrefix(url, "hdfs://")
	client := hdfsClient(t, address)
	dir, proxy := "/"+testserver.Name(), testserver.NewProxy(t, address)
	must(t, client.Mkdir(dir, 0o755))
	t.Cleanup(func() { _ = client.RemoveAll(dir) })
	return &place{
		TB: t, url: "hdfs://" + proxy.Address() + dir, proxy: proxy, direct: address, renaming: []string{"rename2"},
		open:   func(name string) (io.ReadCloser, error) { return client.Open(path.Join(dir, name)) },
		remove: func(name string) error { return client.Remove(path.Join(dir, name)) },
		store: func(name string, data []byte) error {
			name = path.Join(dir, name)
			must(t, client.MkdirAll(path.Dir(name), 0o755))
			file, err := client.Create(name + "._COPYING_")
			if err != nil {
				return err
			}
			_, err = bytes.NewReader(data).WriteTo(file) // It makes no empty write, whose block could never be closed.
			return errors.Join(err, closeInHDFS(file), client.Rename(name+"._COPYING_", name))
		},
		names: func() (names []string, err error) {
			err = client.Walk(dir, func(name string, info fs.FileInfo, err error) error {
				if err == nil && (!info.IsDir() || info.Name()[0] == '.') {
					names = append(names, name[len(dir)+1:])
				}
				if errors.Is(err, fs.ErrNotExist) {
					return nil
				}
				return err
			})
			return names, err
		},
	}
}

func onS3(t testing.TB) *place {
	endpoint := testserver.Address(t, "WEIR_TEST_S3")
	client := s3.New(s3.Options{
		Region: "us-east-1", BaseEndpoint: &endpoint, UsePathStyle: true, Credentials: credentials.NewStaticCredentialsProvider("test", "test", ""),
	})
	address := strings.TrimPrefix(endpoint, "http://")
	ctx, bucket, prefix, proxy := context.Background(), new("weir"), testserver.Name()+"/", testserver.NewProxy(t, address)
	return &place{
		TB: t, url: "s3://weir/" + prefix, proxy: proxy, direct: address, renaming: []string{"<CompleteMultipartUpload"},
		account: clients.AWS{Endpoint: "http://" + proxy.Address(), AccessKey: "test", SecretKey: "test"},
		open: func(name string) (io.ReadCloser, error) {
			got, err := client.GetObject(ctx, &s3.GetObjectInput{Bucket: bucket, Key: new(prefix + name)})
			if err != nil {
				return nil, err
			}
			return got.Body, nil
		},
		remove: func(name string) error {
			_, err := client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: bucket, Key: new(prefix + name)})
			return err
		},
		store: func(name string, data []byte) error {
			_, err := client.PutObject(ctx, &s3.PutObjectInput{Bucket: bucket, Key: new(prefix + name), Body: bytes.NewReader(data)})
			return err
		},
		names: func() (names []string, err error) {
			for pages := s3.NewListObjectsV2Paginator(client, &s3.ListObjectsV2Input{Bucket: bucket, Prefix: &prefix}); pages.HasMorePages(); {
				page, err := pages.NextPage(ctx)
				if err != nil {
					return nil, err
				}
				for _, object := range page.Contents {
					names = append(names, sdk.ToString(object.Key)[len(prefix):])
				}
			}
			return names, nil
		},
	}
}
