package hive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/plugin/spi"
)

func TestDSNForms(t *testing.T) {
	for dsn, want := range map[string]string{
		"hive://h":                                      "hive://h:10000/default   false false",
		"hive://ann:p%40ss@[::1]:1/db?ssl=true":         "hive://[::1]:1/db ann p@ss true false",
		"jdbc:hive2://h:2/db;user=ann;password=a#b;":    "hive://h:2/db ann a#b false false",
		"jdbc:hive2://h:2/;auth=noSasl":                 "hive://h:2/default   false true",
		"jdbc:hive2://h/;principal=hive/h@R":            "Kerberos",
		"jdbc:hive2://h/;transportMode=http":            "binary transport",
		"jdbc:hive2://a:1,b:1/;serviceDiscoveryMode=zk": "ZooKeeper",
		"jdbc:hive2://h/;password=x;hunter2":            "does not know",
		"hive://ann:1/hunter2@h/db":                     "write it as",
		"hive://ann:hunter2#@h/db":                      "write it as",
	} {
		server, err := Options{DSN: dsn}.Plan()
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintln(server, server.user, server.password, server.secure, server.noSASL)
		}
		if !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s gives %s, want %s", dsn, got, want)
		}
	}
}

// connectTo connects to a server that reads the first bytes and then calls answer.
func connectTo(ctx context.Context, t *testing.T, answer func(net.Conn)) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = conn.Read(make([]byte, 1))
			answer(conn)
			_, _ = io.Copy(io.Discard, conn)
			conn.Close()
		}
	}()
	server, err := Options{DSN: "hive://ann:hunter2@" + listener.Addr().String()}.Plan()
	if err == nil {
		_, err = server.Connect(ctx)
	}
	return err
}

func TestAWrongPasswordIsFatalAndNotShown(t *testing.T) {
	err := connectTo(t.Context(), t, func(conn net.Conn) { _, _ = io.WriteString(conn, "\x03\x00\x00\x00\x0bbad hunter2") })
	if !spi.IsFatal(err) || strings.Contains(err.Error(), "hunter2") {
		t.Fatal(err)
	}
}

func TestASilentServerIsLeftWhenTheContextEnds(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if err := connectTo(ctx, t, func(net.Conn) { cancel() }); err == nil || spi.IsFatal(err) {
		t.Fatal(err)
	}
}

func TestOnlyAFaultyStatementIsFatal(t *testing.T) {
	s := &Session{server: new(Server)}
	faulty := s.refusal("42S02", "org.apache.hive.service.cli.HiveSQLException: Table not found t\n\tat org.apache.X")
	if refusal := new(Refusal); !spi.IsFatal(faulty) || !errors.As(faulty, &refusal) || refusal.Message != "Table not found t" {
		t.Error(faulty)
	}
	if outage := s.refusal("42000", "SemanticException Unable to instantiate SessionHiveMetaStoreClient"); spi.IsFatal(outage) {
		t.Error(outage)
	}
}

func TestJavasNamesOfZones(t *testing.T) {
	for name, want := range map[string]string{"Asia/Shanghai": "+0800", "GMT-03:30": "-0330", "+05:45": "+0545", "Z": "+0000"} {
		zone := ParseZone(name)
		if zone == nil || zone.String() != name || time.Unix(1e9, 0).In(zone).Format("-0700") != want {
			t.Errorf("%s gives %v, want %s", name, zone, want)
		}
	}
	for _, name := range []string{"", "system:user.timezone is undefined as a system property"} {
		if zone := ParseZone(name); zone != nil {
			t.Errorf("%q gives %v", name, zone)
		}
	}
}
