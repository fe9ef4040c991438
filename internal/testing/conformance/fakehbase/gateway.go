// Package fakehbase simulates the part of HBase's REST gateway that the hbase sink uses, for tests that have no Java and
// for faults that a real one does not make on demand. A request that a real gateway would misread fails the test.
package fakehbase

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// Gateway is a running fake.
type Gateway struct {
	URL string
	// Address is its host and port.
	Address string

	t        testing.TB
	limits   Limits
	mu       sync.Mutex
	tables   map[string]*table
	scanners map[string]*scanner
	made     int
	// failing is how many scans are yet to meet a region that fails.
	failing    int
	truncating bool
}

// Limits are what a gateway refuses. The zero value has HBase's defaults.
type Limits struct {
	// Cell is hbase.client.keyvalue.maxsize, and Request is the largest body that a proxy in front lets through.
	Cell, Request int
	// ServerCell, if set, is hbase.server.keyvalue.maxsize.
	ServerCell int
	// Login is user:password, if such a proxy asks for one.
	Login string
	// WriteOnly says that the user may not read.
	WriteOnly bool
}

type scanner struct {
	table string
	batch int
	left  []Cell
}

type cellSet struct{ Row []rowModel }

type rowModel struct {
	Key  []byte `json:"key"`
	Cell []cellModel
}

type cellModel struct {
	Column    []byte `json:"column"`
	Timestamp int64  `json:"timestamp"`
	Value     []byte `json:"$"`
}

// Start runs a gateway with no tables until the test ends.
func Start(t testing.TB, limits Limits) *Gateway {
	if limits.Cell == 0 {
		limits.Cell = 10 << 20
	}
	g := &Gateway{t: t, limits: limits, tables: map[string]*table{}, scanners: map[string]*scanner{}}
	server := httptest.NewServer(http.HandlerFunc(g.serve))
	t.Cleanup(server.Close)
	g.URL, g.Address = server.URL, server.Listener.Addr().String()
	return g
}

// Create makes a table.
func (g *Gateway) Create(name string, families ...string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.tables[name] = g.newTable(families)
}

// Drop deletes a table.
func (g *Gateway) Drop(table string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.tables, table)
}

// Truncate empties a table, which gets new regions.
func (g *Gateway) Truncate(table string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.truncate(table)
}

func (g *Gateway) truncate(table string) {
	old := g.tables[table]
	g.tables[table] = g.newTable(old.families)
	g.tables[table].ttl = old.ttl
}

// TruncateBeforeNextPut has the next put arrive during a truncation. A real gateway waits for the new regions, and
// writes to those.
func (g *Gateway) TruncateBeforeNextPut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.truncating = true
}

// Split gives a table new regions, with the same rows.
func (g *Gateway) Split(table, _ string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.made++
	g.tables[table].region = g.made
}

// Expire gives a family a TTL.
func (g *Gateway) Expire(table, family string, seconds int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.tables[table].ttl[family] = seconds
}

// Put writes a cell as another client would.
func (g *Gateway) Put(table string, c Cell) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.tables[table].put(c)
}

// Delete deletes a row's family up to a timestamp, as another client would.
func (g *Gateway) Delete(table, row, family string, upTo int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.tables[table].delete(row, family, upTo)
}

// FailScans makes the next scans meet an error at once, which a gateway only logs before it calls them finished.
func (g *Gateway) FailScans(count int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.failing = count
}

// Cells returns what a scan of a table shows.
func (g *Gateway) Cells(table string) []Cell {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.tables[table] == nil {
		return nil
	}
	return g.tables[table].visible()
}

// exception is an answer that is no success. A status of 0 marks a fault of the client's.
type exception struct {
	status int
	text   string
}

func misuse(format string, args ...any) *exception {
	return &exception{0, fmt.Sprintf(format, args...)}
}

func decode(r *http.Request, body []byte, model any) *exception {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(model); err != nil || r.Header.Get("Content-Type") != "application/json" {
		return misuse("a body of type %q: %v", r.Header.Get("Content-Type"), err)
	}
	return nil
}

func (g *Gateway) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if e := g.route(w, r, body); e != nil {
		if e.status == 0 {
			g.t.Errorf("%s %.200s: %s", r.Method, r.URL, e.text)
			e.status = http.StatusBadRequest
		}
		http.Error(w, http.StatusText(e.status)+"\r\n"+e.text+"\n\tat org.apache.hadoop.hbase.rest", e.status)
	}
}

func (g *Gateway) route(w http.ResponseWriter, r *http.Request, body []byte) *exception {
	path := r.URL.EscapedPath()
	name, rest, _ := strings.Cut(path[1:], "/")
	user, password, _ := r.BasicAuth()
	ambiguous := func(part string) bool { return strings.Contains(strings.ToUpper(path)+"/", part) }
	t := g.tables[name]
	switch {
	case g.limits.Login != "" && g.limits.Login != user+":"+password:
		return &exception{http.StatusUnauthorized, ""}
	case g.limits.Request > 0 && len(body) > g.limits.Request:
		return &exception{http.StatusRequestEntityTooLarge, ""}
	case len(path) > 8000 || slices.ContainsFunc([]string{"%2F", "%5C", "%25", "%00", "//", "/./", "/../", "*", ";"}, ambiguous):
		return misuse("a web server refuses or rewrites this path")
	case r.Header.Get("Accept") != "application/json":
		return misuse("the answer would not be JSON")
	case rest == "schema":
		return g.schema(w, r, body, name)
	case rest == "scanner" && r.Method == http.MethodPut:
		return g.openScanner(w, r, body, name)
	case strings.HasPrefix(rest, "scanner/"):
		return g.scan(w, r, strings.TrimPrefix(rest, "scanner/"))
	case t == nil && r.Method == http.MethodGet:
		return &exception{http.StatusNotFound, ""}
	case t == nil:
		return &exception{http.StatusNotFound, "org.apache.hadoop.hbase.TableNotFoundException: " + name}
	case rest == "regions" && r.Method == http.MethodGet:
		_ = json.NewEncoder(w).Encode(map[string]any{"name": name, "Region": []any{map[string]int{"id": t.region}}})
		return nil
	case strings.HasPrefix(rest, "multiget") || slices.Contains([]string{"", "exists", "regions", "schema"}, strings.Split(rest, "/")[0]):
		return misuse("this is no row's resource")
	case r.Method == http.MethodGet && g.limits.WriteOnly:
		return &exception{http.StatusForbidden, "org.apache.hadoop.hbase.security.AccessDeniedException"}
	case r.Method == http.MethodGet:
		return findRow(t, rest)
	case r.Method == http.MethodDelete:
		return deleteRow(t, rest)
	case r.Method == http.MethodPut:
		var rows cellSet
		if e := decode(r, body, &rows); e != nil {
			return e
		}
		if r.URL.RawQuery == "check=delete" {
			return checkAndDelete(t, rows)
		}
		if g.truncating {
			g.truncating = false
			g.truncate(name)
		}
		return g.putRows(g.tables[name], rows)
	}
	return misuse("the fake does not know this call")
}

func (g *Gateway) schema(w http.ResponseWriter, r *http.Request, body []byte, name string) *exception {
	var model struct {
		Name         string              `json:"name"`
		ColumnSchema []map[string]string // a family's name and settings
	}
	t := g.tables[name]
	switch {
	case r.Method == http.MethodGet && t == nil:
		return &exception{http.StatusNotFound, "org.apache.hadoop.hbase.TableNotFoundException: " + name}
	case r.Method == http.MethodGet:
		for _, family := range t.families {
			ttl := strconv.Itoa(cmp.Or(t.ttl[family], math.MaxInt32))
			model.ColumnSchema = append(model.ColumnSchema, map[string]string{"name": family, "VERSIONS": "1", "TTL": ttl})
		}
		model.Name = name
		_ = json.NewEncoder(w).Encode(model)
		return nil
	case t != nil || r.Method == http.MethodDelete:
		return misuse("this would disable and alter an existing table")
	case strings.Contains(name, ":") && !strings.HasPrefix(name, "default:"):
		return &exception{http.StatusServiceUnavailable, "org.apache.hadoop.hbase.NamespaceNotFoundException: " + familyOf(name)}
	}
	if e := decode(r, body, &model); e != nil {
		return e
	}
	var families []string
	for _, family := range model.ColumnSchema {
		families = append(families, family["name"])
	}
	g.tables[name] = g.newTable(families)
	w.WriteHeader(http.StatusCreated)
	return nil
}

// putRows checks every row before it writes any, as the gateway's own client does.
func (g *Gateway) putRows(t *table, rows cellSet) *exception {
	var cells []Cell
	for _, row := range rows.Row {
		if len(row.Key) == 0 || len(row.Key) > math.MaxInt16 || len(row.Cell) == 0 {
			return misuse("a row with a key of %d bytes and %d cells", len(row.Key), len(row.Cell))
		}
		for _, c := range row.Cell {
			switch {
			case !bytes.Contains(c.Column, []byte(":")) || c.Timestamp <= 0 || c.Value == nil:
				return misuse("cell %q needs a qualifier, a timestamp and a value", c.Column)
			case !slices.Contains(t.families, familyOf(string(c.Column))):
				return &exception{http.StatusNotFound, "org.apache.hadoop.hbase.regionserver.NoSuchColumnFamilyException"}
			case 19+len(row.Key)+len(c.Column)+len(c.Value) > g.limits.Cell:
				return &exception{http.StatusBadRequest, "java.lang.IllegalArgumentException: KeyValue size too large"}
			case g.limits.ServerCell > 0 && 23+len(row.Key)+len(c.Column)+len(c.Value) > g.limits.ServerCell:
				return &exception{http.StatusServiceUnavailable, fmt.Sprintf(
					"org.apache.hadoop.hbase.DoNotRetryIOException: Cell[%s/%s] exceeds limit of %d bytes", row.Key, c.Column, g.limits.ServerCell)}
			}
			cells = append(cells, Cell{string(row.Key), string(c.Column), string(c.Value), c.Timestamp})
		}
	}
	for _, c := range cells {
		t.put(c)
	}
	return nil
}

// findRow reads ROW/FAMILY. It sends no cells, since the sink goes by the status.
func findRow(t *table, spec string) *exception {
	row, family, _ := strings.Cut(spec, "/")
	row, _ = url.QueryUnescape(row)
	family, _ = url.QueryUnescape(family)
	if !slices.ContainsFunc(t.visible(), func(c Cell) bool { return c.Row == row && familyOf(c.Column) == family }) {
		return &exception{http.StatusNotFound, ""}
	}
	return nil
}

// deleteRow reads ROW/FAMILY/TIMESTAMP. A comma makes a range or a list, + is a space, and a last * is cut off the row.
func deleteRow(t *table, spec string) *exception {
	parts := strings.Split(spec, "/")
	if len(parts) != 3 || strings.Contains(spec, ",") {
		return misuse("a delete needs one row, one family and one timestamp")
	}
	row, _ := url.QueryUnescape(parts[0])
	family, _ := url.QueryUnescape(parts[1])
	upTo, err := strconv.ParseInt(parts[2], 10, 64)
	if err != nil || strings.HasSuffix(row, "*") || !slices.Contains(t.families, family) {
		return misuse("this would delete something else")
	}
	t.delete(strings.ToValidUTF8(row, "\uFFFD"), family, upTo)
	return nil
}

// checkAndDelete takes the last cell as its condition, in which an empty value stands for an absent one.
func checkAndDelete(t *table, rows cellSet) *exception {
	if len(rows.Row) != 1 || len(rows.Row[0].Cell) < 2 || len(rows.Row[0].Key) == 0 {
		return misuse("a conditional delete needs one row, with what to delete and a condition")
	}
	row, cells := string(rows.Row[0].Key), rows.Row[0].Cell
	condition := cells[len(cells)-1]
	if !bytes.Contains(condition.Column, []byte(":")) || condition.Value == nil {
		return misuse("the condition needs a qualifier and a value")
	}
	found := t.cells[place{row, string(condition.Column)}]
	if !t.shows(found) {
		found = Cell{}
	}
	if found.Value != string(condition.Value) {
		return &exception{http.StatusNotModified, ""}
	}
	for _, c := range cells[:len(cells)-1] {
		if !slices.Contains(t.families, string(c.Column)) {
			return misuse("only a family is deleted up to a timestamp; a column loses that one version")
		}
		t.delete(row, string(c.Column), c.Timestamp)
	}
	return nil
}

// openScanner succeeds even if the table is missing, since a scan reaches HBase only when it is read.
func (g *Gateway) openScanner(w http.ResponseWriter, r *http.Request, body []byte, name string) *exception {
	model := struct {
		Column             [][]byte
		StartTime, EndTime int64
		StartRow, EndRow   []byte
		Filter             string
		Batch, Caching     int
	}{EndTime: math.MaxInt64, Batch: math.MaxInt32}
	if e := decode(r, body, &model); e != nil {
		return e
	}
	g.made++
	id := strconv.Itoa(g.made)
	var cells []Cell
	if t := g.tables[name]; t != nil && !g.limits.WriteOnly { // a scan that is denied looks empty
		cells = t.visible()
	}
	cells = slices.DeleteFunc(cells, func(c Cell) bool {
		if c.Row < string(model.StartRow) || model.EndRow != nil && c.Row >= string(model.EndRow) {
			return true
		}
		names := func(column []byte) bool { return string(column) == c.Column || string(column) == familyOf(c.Column) }
		return c.Timestamp < model.StartTime || c.Timestamp >= model.EndTime || model.Column != nil && !slices.ContainsFunc(model.Column, names)
	})
	if strings.Contains(model.Filter, "FirstKeyOnlyFilter") {
		cells = slices.CompactFunc(cells, func(a, b Cell) bool { return a.Row == b.Row })
	}
	g.scanners[id] = &scanner{name, model.Batch, cells}
	w.Header().Set("Location", g.URL+r.URL.Path+"/"+id)
	w.WriteHeader(http.StatusCreated)
	return nil
}

// scan gives a batch of cells, which may end within a row.
func (g *Gateway) scan(w http.ResponseWriter, r *http.Request, id string) *exception {
	s := g.scanners[id]
	switch {
	case s == nil:
		return misuse("there is no such scanner")
	case r.Method == http.MethodDelete:
		delete(g.scanners, id)
		return nil
	case g.tables[s.table] == nil:
		return &exception{http.StatusNotFound, ""}
	case len(s.left) == 0 || g.failing > 0:
		g.failing = max(0, g.failing-1)
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	var page cellSet
	n := min(s.batch, len(s.left))
	for i, c := range s.left[:n] {
		if i == 0 || c.Row != s.left[i-1].Row {
			page.Row = append(page.Row, rowModel{Key: []byte(c.Row)})
		}
		row := &page.Row[len(page.Row)-1]
		row.Cell = append(row.Cell, cellModel{[]byte(c.Column), c.Timestamp, []byte(c.Value)})
	}
	s.left = s.left[n:]
	_ = json.NewEncoder(w).Encode(page)
	return nil
}
