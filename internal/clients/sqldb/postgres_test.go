package sqldb

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir/weir/internal/testing/testserver"
)

func TestASilentHostDoesNotKeepTheNextFromBeingTried(t *testing.T) {
	testserver.Long(t, "waits out a timeout")
	var hosts [2]net.Listener
	for i := range hosts {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		hosts[i] = listener
	}
	database, err := Postgres.Plan(Access{DSN: fmt.Sprintf("postgres://ann@%s,%s/shop", hosts[0].Addr(), hosts[1].Addr())})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 6*time.Second)
	defer cancel()
	go func() {
		_, _ = database.Connect(ctx)
		_ = hosts[1].Close()
	}()
	conn, err := hosts[1].Accept()
	if err != nil {
		t.Fatal("the second host was never tried")
	}
	_ = conn.Close()
}

func TestEveryFailedTryIsOnTheErrorsOneLine(t *testing.T) {
	database, err := Postgres.Plan(Access{DSN: fmt.Sprintf("postgres://ann@%s/shop", testserver.FreeAddress(t))})
	if err != nil {
		t.Fatal(err)
	}
	_, err = database.Connect(t.Context())
	if text := fmt.Sprint(err); strings.Contains(text, "\n") || strings.Count(text, "dial error") != 1 {
		t.Errorf("the error is %q", text)
	}
}

func TestRunningOutOfIDsBlamesNoRow(t *testing.T) {
	for answer, want := range map[*pgconn.PgError]Fault{
		{Code: "2200H", Routine: "nextval_internal"}:    Passing,
		{Code: "54000", Routine: "GetNewTransactionId"}: Passing,
		{Code: "54000", Routine: "GetNewMultiXactId"}:   Passing,
		{Code: "54000", Routine: "index_form_tuple"}:    Unfit,
	} {
		if got := FaultOf(answer); got != want {
			t.Errorf("%s in %s is fault %d, want %d", answer.Code, answer.Routine, got, want)
		}
	}
}
