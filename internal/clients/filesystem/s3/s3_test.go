package s3

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/internal/testing/testserver"
)

func connectTo(t *testing.T, endpoint string) *system {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	account := clients.AWS{Endpoint: endpoint, AccessKey: "test", SecretKey: "test"}
	connected, err := connect(t.Context(), filesystem.Location{Scheme: "s3", Host: "weir", Account: account})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = connected.Close() })
	return connected.(*system)
}

func TestALargeFileIsUploadedInParts(t *testing.T) {
	s, name := connectTo(t, testserver.Address(t, "WEIR_TEST_S3")), "/"+testserver.Name()
	s.partBytes = 5 << 20
	text := strings.Repeat("eleven byte", 1<<20)
	err := s.Replace(name, func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	file, info, err := s.Open(name, filesystem.Info{})
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if got, err := io.ReadAll(io.NewSectionReader(file, 0, info.Stamp.Size)); err != nil || string(got) != text {
		t.Errorf("read %d other bytes back, and %v", len(got), err)
	}
}

func TestRequestsGoToTheRegionThatTheServerNames(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if !strings.Contains(request.Header.Get("Authorization"), "/eu-north-1/") {
			w.Header().Set("X-Amz-Bucket-Region", "eu-north-1")
			w.WriteHeader(http.StatusMovedPermanently)
		}
	}))
	defer server.Close()
	if _, err := connectTo(t, server.URL).Stat("/file"); err != nil {
		t.Error(err)
	}
}
