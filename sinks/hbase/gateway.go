package hbase

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/plugin/spi"
)

const (
	callTimeout = 2 * time.Minute
	// pageTimeout is below the minute after which the gateway gives up on a region, and calls the scan finished.
	pageTimeout = 50 * time.Second
	// parallelCalls is for deletes, of which the gateway takes one in a request.
	parallelCalls = 16
	scanCells     = 1000
	longestAnswer = 256 << 20
	// keysOnly is a filter that leaves one cell of each row, without its value.
	keysOnly = `{"type":"FilterList","op":"MUST_PASS_ALL","filters":[{"type":"FirstKeyOnlyFilter"},{"type":"KeyOnlyFilter"}]}`
)

// cellSet is the gateway's form of rows. Its bytes travel as base64.
type cellSet struct {
	Rows []storedRow `json:"Row"`
}

type storedRow struct {
	Key   []byte `json:"key"`
	Cells []cell `json:"Cell"`
}

type cell struct {
	Column    []byte `json:"column"`
	Timestamp int64  `json:"timestamp"`
	Value     []byte `json:"$"`
}

type schema struct {
	Name     string         `json:"name"`
	Families []familySchema `json:"ColumnSchema"`
}

type familySchema struct {
	Name string `json:"name"`
	// TTL is in seconds.
	TTL string `json:"TTL,omitempty"`
}

// lifetime returns how long the family's cells last, or 0 if they do not expire.
func (f familySchema) lifetime() time.Duration {
	seconds, err := strconv.Atoi(f.TTL)
	if err != nil || seconds == math.MaxInt32 {
		return 0
	}
	return time.Duration(seconds) * time.Second
}

// scanner asks for the cells of some columns or families whose timestamps are from StartTime up to, but not, EndTime.
type scanner struct {
	Columns   [][]byte `json:"column"`
	StartTime int64    `json:"startTime"`
	EndTime   int64    `json:"endTime"`
	StartRow  []byte   `json:"startRow,omitempty"`
	EndRow    []byte   `json:"endRow,omitempty"`
	Filter    string   `json:"filter,omitempty"`
	// Batch is how many cells a page has, and Caching how many rows the gateway fetches at once.
	Batch   int `json:"batch"`
	Caching int `json:"caching,omitempty"`
}

// gateway makes the REST calls for one table.
type gateway struct {
	table  string // its URL
	login  *url.Userinfo
	client *http.Client
}

func newGateway(table string, login *url.Userinfo, config *tls.Config) *gateway {
	return &gateway{table, login, &http.Client{
		Timeout: callTimeout,
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, MaxIdleConnsPerHost: parallelCalls, IdleConnTimeout: 20 * time.Second,
		},
		// A write that is redirected may come back as a GET, and seem to succeed.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// refusal is an answer that is no success.
type refusal struct {
	status int
	// reason is whole, and text may cut it short.
	reason, text string
}

func (r *refusal) Error() string { return r.text }

// statusOf returns 0 for an error that is not the gateway's answer.
func statusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	return 0
}

// says reports whether err is an answer whose reason holds some words.
func says(err error, words string) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && strings.Contains(r.reason, words)
}

// call sends body, which is JSON or nil, to a path below the table, and decodes the answer into result if there are both.
func (g *gateway) call(ctx context.Context, method, below string, body []byte, result any) (http.Header, error) {
	request, err := http.NewRequestWithContext(ctx, method, g.table+"/"+below, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("X-XSRF-HEADER", "weir") // for hbase.rest.csrf.enabled
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if password, ok := g.login.Password(); ok {
		request.SetBasicAuth(g.login.Username(), password)
	}
	response, err := g.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, longestAnswer))
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading the answer of %s: %w", g.table, err)
	case response.StatusCode >= http.StatusMultipleChoices:
		// A Java stack trace follows the reason.
		reason, _, _ := strings.Cut(string(answer), "\n\tat ")
		return nil, &refusal{response.StatusCode, reason,
			fmt.Sprintf("%s %s: status %d: %.400q", method, g.table, response.StatusCode, strings.Join(strings.Fields(reason), " "))}
	case result != nil && response.StatusCode != http.StatusNoContent && json.Unmarshal(answer, result) != nil:
		return nil, fmt.Errorf("%s does not answer as HBase's REST gateway does: %.80q", g.table, answer)
	}
	return response.Header, nil
}

func (g *gateway) send(ctx context.Context, method, below string, model any) (http.Header, error) {
	body, err := json.Marshal(model)
	if err != nil {
		return nil, err
	}
	return g.call(ctx, method, below, body, nil)
}

// families returns the table's column families.
func (g *gateway) families(ctx context.Context) ([]familySchema, error) {
	ctx, cancel := context.WithTimeout(ctx, clients.GreetingTimeout)
	defer cancel()
	var found schema
	_, err := g.call(ctx, http.MethodGet, "schema", nil, &found)
	return found.Families, err
}

// isMissing goes by the gateway's words, because a proxy that has lost the gateway may answer 404 too.
func isMissing(err error) bool { return says(err, "TableNotFoundException") }

// oldestRegion returns the least ID among the table's regions. An ID is the time at which the region was made, so this
// changes when the table is truncated or made anew, and when the last of its first regions is split or merged.
func (g *gateway) oldestRegion(ctx context.Context) (id int64, err error) {
	var found struct {
		Regions []struct {
			ID int64 `json:"id"`
		} `json:"Region"`
	}
	_, err = g.call(ctx, http.MethodGet, "regions", nil, &found)
	for _, region := range found.Regions {
		if id == 0 || region.ID < id {
			id = region.ID
		}
	}
	return id, err
}

// has gets a row's family, whose names must fit a path. Unlike a scan, a get says if it fails or is denied.
func (g *gateway) has(ctx context.Context, key, family string) (bool, error) {
	_, err := g.call(ctx, http.MethodGet, url.QueryEscape(key)+"/"+url.QueryEscape(family), nil, nil)
	if statusOf(err) == http.StatusNotFound {
		return false, nil
	}
	return err == nil, err
}

// create uses POST, because PUT would drop the other families of a table that someone has made meanwhile.
func (g *gateway) create(ctx context.Context, table, family string) error {
	_, err := g.send(ctx, http.MethodPost, "schema", schema{table, []familySchema{{Name: family}}})
	switch {
	case statusOf(err) == http.StatusNotModified:
		return nil
	case says(err, "NamespaceNotFoundException"):
		return spi.Fatal(fmt.Errorf("%w; create the namespace first", err))
	case statusOf(err) == http.StatusNotFound || statusOf(err) == http.StatusMethodNotAllowed:
		return spi.Fatal(fmt.Errorf("%w; check that url is the REST gateway", err))
	}
	return err
}

// put writes a cell set. The gateway wants a row in the path, and takes the real keys from the body.
func (g *gateway) put(ctx context.Context, rows []byte) error {
	_, err := g.call(ctx, http.MethodPut, "weir", rows, nil)
	return err
}

// erase deletes a row's cells in a family whose timestamps are at most upTo, and hides any such that come later.
func (g *gateway) erase(ctx context.Context, key, family string, upTo int64) error {
	if fitsPath(key) && fitsPath(family) {
		_, err := g.call(ctx, http.MethodDelete, fmt.Sprintf("%s/%s/%d", url.QueryEscape(key), url.QueryEscape(family), upTo), nil, nil)
		return err
	}
	// A conditional delete has its key in the body. The last cell is the condition: that a column which nobody writes is absent.
	_, err := g.send(ctx, http.MethodPut, "weir?check=delete", cellSet{[]storedRow{{[]byte(key), []cell{
		{[]byte(family), upTo, []byte{}}, {[]byte(family + ":\xffweir"), upTo, []byte{}},
	}}}})
	return err
}

// fitsPath reports whether a name is safe in a URL. The gateway reads a last * as a wildcard even when it is escaped,
// and has resources of its own beside the rows; web servers refuse long paths, dots alone and escaped slashes.
func fitsPath(name string) bool {
	unsafe := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`*/\%;`, r) }
	return len(name) <= 1000 && name[0] != '.' && !strings.ContainsFunc(name, unsafe) && !strings.HasPrefix(name, "multiget") &&
		!slices.Contains([]string{"exists", "regions", "scanner", "schema"}, name)
}

// scanUntilQuiet scans at least twice, and until visit has found nothing to act on in a whole scan. The gateway
// answers an error from a region server just as it does the end of the table.
func (g *gateway) scanUntilQuiet(ctx context.Context, wanted scanner, visit func([]storedRow) (acted bool, err error)) error {
	wanted.Batch = scanCells
	for again, first := true, true; again; first = false {
		again = first
		err := g.scan(ctx, wanted, func(rows []storedRow) error {
			acted, err := visit(rows)
			again = again || acted
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// errEnough ends a scan early.
var errEnough = errors.New("enough rows")

// firstRows returns up to count of a family's rows within a scanner's bounds, each with one cell and no value.
func (g *gateway) firstRows(ctx context.Context, family string, bounds scanner, count int) (rows []storedRow, err error) {
	bounds.Columns = [][]byte{[]byte(family)}
	bounds.Filter = keysOnly
	bounds.Batch, bounds.Caching = count, count
	err = g.scan(ctx, bounds, func(page []storedRow) error {
		rows = page
		return errEnough
	})
	if errors.Is(err, errEnough) {
		return rows, nil
	}
	return nil, err
}

// scan passes what a scanner finds to visit, a page at a time.
func (g *gateway) scan(ctx context.Context, wanted scanner, visit func([]storedRow) error) error {
	header, err := g.send(ctx, http.MethodPut, "scanner", wanted)
	if err != nil {
		return err
	}
	// Behind a proxy, the gateway's own idea of its address is of no use.
	below := "scanner/" + url.PathEscape(path.Base(header.Get("Location")))
	defer func() { _, _ = g.call(ctx, http.MethodDelete, below, nil, nil) }()
	for {
		var page cellSet
		paging, cancel := context.WithTimeout(ctx, pageTimeout)
		_, err := g.call(paging, http.MethodGet, below, nil, &page)
		cancel()
		if statusOf(err) == http.StatusGone {
			return fmt.Errorf("table %s is disabled", g.table)
		}
		if err != nil || len(page.Rows) == 0 {
			return err
		}
		if err := visit(page.Rows); err != nil {
			return err
		}
	}
}
