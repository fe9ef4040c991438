package sqldb

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/testserver/sqltest"
)

func TestASlowStatementGoesOnAndAHungServerIsAnOutage(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		proxy, dsn := db.Proxied()
		system := systemOf(db)
		database, err := system.Plan(Access{DSN: dsn})
		if err != nil {
			t.Fatal(err)
		}
		database.probeAfter = 50 * time.Millisecond
		slow, err := database.Connect(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		defer slow.Close()
		if err := slow.Exec(t.Context(), db.Pick("DO SLEEP(0.3)", "SELECT pg_sleep(0.3)")); err != nil {
			t.Fatal(err)
		}

		// The probes above may still be reading the first database's settings.
		impatient, _ := system.Plan(Access{DSN: dsn})
		conn, err := impatient.Connect(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		impatient.probeAfter, impatient.connectTimeout = 50*time.Millisecond, 100*time.Millisecond
		proxy.Hang()
		err = conn.Query(t.Context(), "SELECT 1", nil, Rows{Row: func([]Cell) error { return nil }})
		if !errors.Is(err, errHung) || FaultOf(err) != Passing {
			t.Errorf("got %v", err)
		}
	})
}

func TestAHungHostIsAnOutageThoughTheNextOneAnswers(t *testing.T) {
	db := sqltest.Postgres.New(t)
	proxy, dsn := db.Proxied()
	database, err := Postgres.Plan(Access{DSN: strings.Replace(dsn, proxy.Address(), proxy.Address()+","+db.Address.Host, 1)})
	if err != nil {
		t.Fatal(err)
	}
	conn, err := database.Connect(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	database.probeAfter, database.connectTimeout = 50*time.Millisecond, time.Second
	proxy.Hang()
	ctx, cancel := context.WithTimeout(t.Context(), testserver.Patience)
	defer cancel()
	if err := conn.Exec(ctx, "SELECT 1"); !errors.Is(err, errHung) {
		t.Errorf("got %v", err)
	}
}
