package aws

import (
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
)

// httpClient keeps the SDK from losing an answer that comes quickly.
//
// The SDK closes a request's body as soon as the answer's header has come, and from then on the body's WriteTo fails
// with io.EOF. If net/http only then checks that the body has no more bytes, it takes that for a failed write, and
// closes the connection under the answer. The call fails, or is made again, although the service has carried it out.
// From Read, io.EOF is no failure, so the client hides WriteTo.
type httpClient struct{ aws.HTTPClient }

// newHTTPClient builds on the client of the shared settings, which holds AWS_CA_BUNDLE.
func newHTTPClient(shared aws.HTTPClient, options []func(*http.Transport)) httpClient {
	client, configured := shared.(*awshttp.BuildableClient)
	if !configured {
		client = awshttp.NewBuildableClient()
	}
	return httpClient{client.WithTransportOptions(options...)}
}

func (c httpClient) Do(request *http.Request) (*http.Response, error) {
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = struct{ io.ReadCloser }{request.Body}
	}
	return c.HTTPClient.Do(request)
}
