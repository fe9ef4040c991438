// Package realhbase reads and alters the tables of a real HBase with its own Java client, which .ci/servers/hbase runs.
package realhbase

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testing/conformance/fakehbase"
	"github.com/weir/weir/internal/testing/testserver"
)

// The largest cells that the gateway and the region server take.
const (
	GatewayCell = 100_000
	ServerCell  = 80_000
)

// Cluster is the one HBase that all tests share, so each needs table names of its own.
type Cluster struct {
	// Address is the REST gateway's host and port.
	Address string

	t      testing.TB
	client string
}

// Open skips the test if no HBase is running.
func Open(t testing.TB) *Cluster {
	t.Helper()
	return &Cluster{
		Address: testserver.Address(t, "WEIR_TEST_HBASE"), t: t, client: testserver.Address(t, "WEIR_TEST_HBASE_CLIENT"),
	}
}

// run has Client.java carry out a command, and returns what it answers.
func (c *Cluster) run(command string, arguments ...string) []byte {
	c.t.Helper()
	var lines strings.Builder
	for _, argument := range arguments {
		lines.WriteString(base64.StdEncoding.EncodeToString([]byte(argument)) + "\n")
	}
	client := http.Client{Timeout: testserver.Patience}
	response, err := client.Post("http://"+c.client+"/"+command, "text/plain", strings.NewReader(lines.String()))
	if err != nil {
		c.t.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		c.t.Fatalf("%s %.100q: %s (error %v)", command, arguments, answer, err)
	}
	return answer
}

// CreateNamespace makes the namespace of a table.
func (c *Cluster) CreateNamespace(table string) { c.run("namespace", table) }

// Create makes a table.
func (c *Cluster) Create(table string, families ...string) {
	c.run("create", append([]string{table}, families...)...)
}

// Drop disables and deletes a table.
func (c *Cluster) Drop(table string) { c.run("drop", table) }

// Truncate empties a table as the shell's truncate_preserve does.
func (c *Cluster) Truncate(table string) { c.run("truncate", table) }

// Disable takes a table's regions offline.
func (c *Cluster) Disable(table string) { c.run("disable", table) }

// Enable undoes Disable.
func (c *Cluster) Enable(table string) { c.run("enable", table) }

// Split replaces a table's only region by two, of which the second starts at row.
func (c *Cluster) Split(table, row string) { c.run("split", table, row) }

// Expire gives a family a TTL.
func (c *Cluster) Expire(table, family string, seconds int) {
	c.run("expire", table, family, fmt.Sprint(seconds))
}

// Put writes a cell.
func (c *Cluster) Put(table string, cell fakehbase.Cell) {
	family, qualifier, _ := strings.Cut(cell.Column, ":")
	c.run("put", table, cell.Row, family, qualifier, fmt.Sprint(cell.Timestamp), cell.Value)
}

// Delete deletes a row's family up to a timestamp.
func (c *Cluster) Delete(table, row, family string, upTo int64) {
	c.run("delete", table, row, family, fmt.Sprint(upTo))
}

// Cells returns what a scan of a table shows. A missing table has none.
func (c *Cluster) Cells(table string) (cells []fakehbase.Cell) {
	c.t.Helper()
	for line := range bytes.Lines(c.run("scan", table)) {
		var cell struct {
			Row, Column, Value []byte
			Timestamp          int64
		}
		if err := json.Unmarshal(line, &cell); err != nil {
			c.t.Fatal(err)
		}
		cells = append(cells, fakehbase.Cell{
			Row: string(cell.Row), Column: string(cell.Column), Value: string(cell.Value), Timestamp: cell.Timestamp,
		})
	}
	return cells
}
