package filesystem_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os/user"
	"path"
	"strings"
	"testing"

	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
)

// onHDFS3 is a place whose files the test reads and writes through WebHDFS, and so with Hadoop's own client.
func onHDFS3(t testing.TB) *place {
	p := onNameNode(t, testserver.Address(t, "WEIR_TEST_HDFS_3"))
	folder := p.hdfsFolder()
	p.open = func(name string) (io.ReadCloser, error) {
		data, err := webHDFS(t, http.MethodGet, path.Join(folder, name), "OPEN", nil)
		return io.NopCloser(bytes.NewReader(data)), err
	}
	client := hdfsClient(t, p.direct)
	p.store = func(name string, data []byte) error {
		name = path.Join(folder, name)
		if _, err := webHDFS(t, http.MethodPut, name+"._COPYING_", "CREATE", data); err != nil {
			return err
		}
		return client.Rename(name+"._COPYING_", name)
	}
	return p
}

func (p *place) hdfsFolder() string { return "/" + path.Base(p.url) }

// webHDFS does an operation, which may be followed by its parameters.
func webHDFS(t testing.TB, method, name, operation string, body []byte) ([]byte, error) {
	me, err := user.Current()
	if err != nil {
		return nil, err
	}
	address := fmt.Sprintf("%s/webhdfs/v1%s?user.name=%s&op=%s", testserver.Address(t, "WEIR_TEST_HDFS_3_WEB"),
		(&url.URL{Path: name}).EscapedPath(), url.QueryEscape(me.Username), operation)
	request, err := http.NewRequest(method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode/100 != 2 {
		return nil, fmt.Errorf("%s %s: %s: %s", operation, name, response.Status, answer)
	}
	return answer, err
}

func TestErasureCodingIsRefusedWithTheWayOn(t *testing.T) {
	t.Parallel()
	const wayOn = "hdfs ec -setPolicy -replicate"
	p := onHDFS3(t)
	folder := p.hdfsFolder()
	p.put("replicated", "a\n")
	_, err := webHDFS(t, http.MethodPut, folder, "SETECPOLICY&ecpolicy=RS-6-3-1024k", nil)
	must(t, err)
	// A file keeps the layout that it was made with.
	expect(t, p.reading("").drain(), "a\n")

	if err := p.writing().deliver(`{"n":1}`); !spi.IsFatal(err) || !strings.Contains(err.Error(), wayOn) {
		t.Errorf("writing: got %v", err)
	}
	expect(t, p.contents(), map[string]string{"replicated": "a\n"})

	// One data node cannot hold stripes, so this file is empty.
	p.put("striped", "")
	system, _ := p.connect()
	_, _, err = system.Open(folder+"/striped", filesystem.Info{})
	if !errors.Is(err, fs.ErrInvalid) || !strings.Contains(err.Error(), wayOn) {
		t.Errorf("reading: got %v", err)
	}
}
