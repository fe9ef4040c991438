// Package hivetest leads tests to Apache Hive, and runs their statements through Hive's own JDBC driver.
package hivetest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
)

// Server is a HiveServer2 whose own zone is America/New_York.
type Server struct {
	// DSN is for a hive step.
	DSN string
	// Major is 4 or 2.
	Major int

	gateway string
}

// Each runs a parallel subtest for each version of Hive.
func Each(t *testing.T, test func(t *testing.T, server *Server)) {
	t.Parallel()
	EachAlone(t, func(t *testing.T, server *Server) {
		t.Parallel()
		test(t, server)
	})
}

// EachAlone is [Each] for a test beside which no other may run, as when it measures the process's memory.
func EachAlone(t *testing.T, test func(t *testing.T, server *Server)) {
	for major, variable := range map[int]string{4: "WEIR_TEST_HIVE", 2: "WEIR_TEST_HIVE_2"} {
		t.Run(fmt.Sprint("hive-", major), func(t *testing.T) {
			test(t, &Server{DSN: testserver.Address(t, variable), Major: major, gateway: testserver.Address(t, variable+"_JDBC")})
		})
	}
}

// Query runs a statement, and returns the names of its columns and its rows as the driver spells them. Null is nil.
func (s *Server) Query(statement string) (names []string, rows [][]*string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*testserver.Patience) // it may wait behind others' jobs
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.gateway, strings.NewReader(statement))
	if err != nil {
		return nil, nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return nil, nil, errors.Join(fmt.Errorf("%s: %s", statement, body), err)
	}
	if err := json.Unmarshal(body, &rows); err != nil || len(rows) == 0 {
		return nil, nil, err
	}
	for _, name := range rows[0] {
		names = append(names, *name)
	}
	return names, rows[1:], nil
}

// Run runs a statement that must succeed, and returns its rows with | between the values and NULL for null.
func (s *Server) Run(t testing.TB, statement string) (lines []string) {
	t.Helper()
	_, rows, err := s.Query(statement)
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range rows {
		values := make([]string, len(row))
		for i, value := range row {
			values[i] = "NULL"
			if value != nil {
				values[i] = *value
			}
		}
		lines = append(lines, strings.Join(values, "|"))
	}
	return lines
}

// Table returns a name that no other test uses, and drops the table of that name when the test ends.
func (s *Server) Table(t testing.TB) string {
	name := testserver.Name()
	t.Cleanup(func() { s.Run(t, "DROP TABLE IF EXISTS "+name) })
	return name
}
