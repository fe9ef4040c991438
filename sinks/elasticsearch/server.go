package elasticsearch

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/elastic/elastic-transport-go/v8/elastictransport"
	"github.com/elastic/go-elasticsearch/v8/esapi"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/plugin/spi"
)

// requestTimeout is above the minute for which a server waits for a missing shard, so that its own reason comes first.
const requestTimeout = 90 * time.Second

// server is a connection, with what its version asks for.
type server struct {
	address string
	// prefix is the address's path.
	prefix      string
	transport   *elastictransport.Client
	connections *http.Transport
	log         *slog.Logger
	// hide takes secrets out of what the server, or a proxy before it, says.
	hide *strings.Replacer

	// mappingType is empty for servers that need none.
	mappingType string
	// major is the version of Elasticsearch, or of the one that an OpenSearch is most like.
	major int
	// metadata has the names that no field of a document may have.
	metadata []string
}

func (s *Sink) connect(ctx context.Context, address *url.URL, inURL *url.Userinfo, log *slog.Logger) (*server, error) {
	tlsConfig, err := s.Config()
	if err != nil {
		return nil, err
	}
	user, password, apiKey := s.User, s.Password, strings.TrimSpace(s.APIKey)
	if inURL != nil {
		user = inURL.Username()
		if password == "" {
			password, _ = inURL.Password()
		}
	}
	encode := func(pair string) string { return base64.StdEncoding.EncodeToString([]byte(pair)) }
	if strings.Contains(apiKey, ":") {
		apiKey = encode(apiKey)
	}
	header, secrets := http.Header{}, []string(nil)
	switch {
	case apiKey != "":
		header.Set("Authorization", "ApiKey "+apiKey)
		secrets = []string{apiKey, "***", s.APIKey, "***"}
	case user != "":
		header.Set("Authorization", "Basic "+encode(user+":"+password))
		secrets = []string{encode(user + ":" + password), "***"}
		if password != "" {
			secrets = append(secrets, password, "***")
		}
	}
	connections := &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: tlsConfig,
		MaxIdleConnsPerHost: mostLanes, IdleConnTimeout: 30 * time.Second,
	}
	transport, err := elastictransport.NewClient(
		elastictransport.WithURLs(&url.URL{Scheme: address.Scheme, Host: address.Host}),
		elastictransport.WithHeader(header), elastictransport.WithUserAgent("weir"),
		elastictransport.WithTransport(connections), elastictransport.WithDisableRetry(),
	)
	if err != nil {
		return nil, err
	}
	connected := &server{
		address: address.String(), prefix: address.Path, transport: transport, connections: connections,
		log: log, hide: strings.NewReplacer(secrets...),
	}
	if err := connected.learnVersion(ctx, s.Type); err != nil {
		connections.CloseIdleConnections()
		if address.Port() == "9300" {
			err = fmt.Errorf("%w; 9300 is the port that nodes use among themselves, and HTTP is usually on 9200", err)
		}
		return nil, err
	}
	connected.metadata = metadataFields(connected.major)
	return connected, nil
}

// ping takes a refusal to tell the version for an answer too.
func (s *server) ping(ctx context.Context) error {
	err := s.call(ctx, "asking for the version", esapi.InfoRequest{}, new(struct{}))
	if statusOf(err) == http.StatusForbidden {
		return nil
	}
	return err
}

func (s *server) learnVersion(ctx context.Context, mappingType string) error {
	var info struct {
		Version struct{ Number, Distribution string }
	}
	s.major = 8
	ctx, cancel := context.WithTimeout(ctx, clients.GreetingTimeout)
	defer cancel()
	err := s.call(ctx, "asking for the version", esapi.InfoRequest{}, &info)
	switch {
	case statusOf(err) == http.StatusForbidden:
		s.log.Info("this user may not ask for the server's version, so Elasticsearch 7 or later, or OpenSearch, is assumed")
		return nil
	case err != nil:
		return err
	case info.Version.Distribution == "opensearch":
		if strings.HasPrefix(info.Version.Number, "1.") {
			s.major = 7
		}
		return nil
	}
	var major, minor int
	if _, err := fmt.Sscanf(info.Version.Number, "%d.%d", &major, &minor); err != nil {
		return fmt.Errorf("%s gives no version, so it is not Elasticsearch or OpenSearch; url must not name an index", s.address)
	}
	s.major = major
	switch {
	case major < 2:
		return spi.Fatal(fmt.Errorf("%s is Elasticsearch %d.%d; the oldest that works is 2.1", s.address, major, minor))
	case major >= 7:
	case mappingType != "":
		s.mappingType = mappingType
	case major == 6 && minor >= 2:
		s.mappingType = "_doc"
	default:
		s.mappingType = "doc" // a leading underscore is refused
	}
	return nil
}

// request is one that is written out here, since the library knows no mapping types and escapes no names.
type request struct {
	method string
	// path is escaped, and may have a query.
	path string
	// body is sent as JSON, unless it is nil.
	body object
}

// Do implements [esapi.Request].
func (r request) Do(ctx context.Context, transport esapi.Transport) (*esapi.Response, error) {
	var body io.Reader
	if r.body != nil {
		body = jsonBody(r.body)
	}
	sent, err := http.NewRequestWithContext(ctx, r.method, r.path, body)
	if err != nil {
		return nil, err
	}
	if body != nil {
		sent.Header.Set("Content-Type", "application/json")
	}
	response, err := transport.Perform(sent)
	if err != nil {
		return nil, err
	}
	return &esapi.Response{StatusCode: response.StatusCode, Header: response.Header, Body: response.Body}, nil
}

// Perform implements [esapi.Transport]. It adds the prefix itself, since the library would undo the path's escapes.
func (s *server) Perform(r *http.Request) (*http.Response, error) {
	r.URL.RawPath = (&url.URL{Path: s.prefix}).EscapedPath() + r.URL.EscapedPath()
	r.URL.Path = s.prefix + r.URL.Path
	return s.transport.Perform(r)
}

// call makes a request and decodes its answer, unless answer is nil. An answer that is no success is a [*failure].
func (s *server) call(ctx context.Context, doing string, request esapi.Request, answer any) error {
	if err := s.exchange(ctx, request, answer); err != nil {
		return fmt.Errorf("%s at %s: %w", doing, s.address, err)
	}
	return nil
}

func (s *server) exchange(ctx context.Context, request esapi.Request, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := request.Do(ctx, s)
	if errors.As(err, new(x509.UnknownAuthorityError)) {
		return fmt.Errorf("%w; give the authority's certificate as ca_file", err)
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	switch {
	case response.IsError():
		var wrapped struct{ Error json.RawMessage }
		if json.Unmarshal(body, &wrapped) == nil && wrapped.Error != nil {
			body = wrapped.Error
		}
		return s.failure(response.StatusCode, body)
	case err != nil || answer == nil:
		return err
	}
	if err := json.Unmarshal(body, answer); err != nil {
		return fmt.Errorf("the answer is not that of Elasticsearch or OpenSearch: %w", err)
	}
	return nil
}

// jsonBody encodes maps and slices of plain values, which cannot fail.
func jsonBody(v any) io.Reader {
	encoded, _ := json.Marshal(v)
	return bytes.NewReader(encoded)
}

type object = map[string]any

// failure is the server's refusal of a request, or of one action in it.
type failure struct {
	status       int
	kind, reason string
	// shown is the reason without secrets.
	shown string
}

type cause struct {
	Type, Reason string
	CausedBy     *cause `json:"caused_by"`
}

func (s *server) failure(status int, body []byte) *failure {
	f := &failure{status: status, reason: string(bytes.TrimSpace(body))}
	var top cause
	if json.Unmarshal(body, &top) == nil && top.Type != "" {
		f.kind, f.reason = top.Type, top.Reason
		for inner := top.CausedBy; inner != nil; inner = inner.CausedBy {
			f.reason += ": " + inner.Reason
		}
	}
	f.shown = s.hide.Replace(f.reason)
	return f
}

func (f *failure) Error() string {
	kind := f.kind
	if kind == "" {
		kind = http.StatusText(f.status)
	}
	text := "status " + strconv.Itoa(f.status) + ", " + kind
	if f.shown != "" {
		// The reason may quote a record, line breaks and all.
		quoted := fmt.Sprintf("%.1000q", f.shown)
		text += ": " + strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
	}
	switch {
	case f.status == http.StatusUnauthorized:
		text += "; check user and password, or api_key"
	case strings.Contains(f.reason, "more than 1 type"):
		text += "; set type to the one that the index has"
	}
	return text
}

// failureIn returns the failure in err, or nil.
func failureIn(err error) *failure {
	f, _ := errors.AsType[*failure](err)
	return f
}

// statusOf returns the status of the failure in err, or 0.
func statusOf(err error) int {
	if f := failureIn(err); f != nil {
		return f.status
	}
	return 0
}

// isRefusal reports whether the server has refused a request, and would do so again.
func isRefusal(err error) bool { return failureIn(err) != nil && !failureIn(err).isPassing() }

func isMissingIndex(err error) bool {
	return failureIn(err) != nil && failureIn(err).kind == "index_not_found_exception"
}

func (f *failure) lacksRight() bool {
	return f.kind == "security_exception" && f.status != http.StatusUnauthorized ||
		f.status == http.StatusForbidden && !containsAny(f.kind, "cluster_block", "index_closed")
}

func (f *failure) isPassing() bool {
	return f.status == http.StatusTooManyRequests || f.status >= http.StatusInternalServerError
}

// lostMappingRace reports whether another shard has just given a new field another type, which may suit this document
// too: 7 fits a keyword, and "7" a number.
func (f *failure) lostMappingRace() bool {
	return f.status == http.StatusBadRequest &&
		containsAny(f.reason, "of different type", "cannot be changed from type", "conflicts with existing mapp")
}

// blamesDocument reports whether the document is at fault, and not the index, the cluster or the job's rights.
func (f *failure) blamesDocument() bool {
	switch {
	case f.status != http.StatusBadRequest:
		return false
	case f.kind == "illegal_argument_exception":
		// This one kind serves for both.
		return !containsAny(f.reason, "data stream", "op_type", "write index", "more than one ind", "more than 1 type",
			"pipeline with id", "shards open", "append_only", "time_series")
	default:
		return containsAny(f.kind, "mapp", "pars", "x_content", "script")
	}
}

func containsAny(text string, parts ...string) bool {
	for _, part := range parts {
		if strings.Contains(text, part) {
			return true
		}
	}
	return false
}
