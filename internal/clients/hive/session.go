package hive

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/apache/thrift/lib/go/thrift"
	"github.com/beltran/gohive"
	"github.com/beltran/gohive/hiveserver"

	"github.com/weir/weir/plugin/spi"
)

const (
	connectTimeout = 30 * time.Second
	// callTimeout bounds one request. A statement may run for longer, since it is polled.
	callTimeout = 10 * time.Minute
	// pollTimeout bounds a question about a running statement, which a server that is alive answers within seconds.
	pollTimeout = time.Minute
	// partingTimeout bounds the requests that only tidy up.
	partingTimeout = 2 * time.Second
)

// Session is one connection. It uses gohive's transport and stubs but not its cursor, which ignores contexts, drops an
// error's SQLSTATE, and makes a map for each row.
type Session struct {
	// Spark says that the server is Spark's.
	Spark bool
	// Major is the first number of the server's version.
	Major int

	server *Server
	conn   net.Conn
	client *hiveserver.TCLIServiceClient
	handle *hiveserver.TSessionHandle
	broken bool
}

// Connect signs in and selects the database.
func (s *Server) Connect(ctx context.Context) (*Session, error) {
	session := &Session{server: s}
	err := session.open(ctx)
	if err == nil {
		err = session.Exec(ctx, "USE "+Name(s.Database))
	}
	if err != nil {
		session.Close()
		return nil, fmt.Errorf("%s: %w", s, err)
	}
	return session, nil
}

func (s *Server) dial(ctx context.Context) (net.Conn, error) {
	if !s.secure {
		return new(net.Dialer).DialContext(ctx, "tcp", s.address)
	}
	config, err := s.certificates.Config()
	if err != nil {
		return nil, err
	}
	conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", s.address)
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		err = spi.Fatal(fmt.Errorf("%w; name its authority in `ca_file`", err))
	}
	return conn, err
}

func (s *Session) open(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if s.conn, err = s.server.dial(ctx); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { s.conn.Close() })()
	config := &thrift.TConfiguration{MaxMessageSize: math.MaxInt32}
	var transport thrift.TTransport = thrift.NewStreamTransportRW(s.conn)
	// The server wants both, even where it checks neither.
	user, password := cmp.Or(s.server.user, "anonymous"), cmp.Or(s.server.password, "anonymous")
	if !s.server.noSASL {
		credentials := map[string]string{"username": user, "password": password}
		if transport, err = gohive.NewTSaslTransport(transport, "", "PLAIN", credentials, math.MaxInt32); err == nil {
			err = transport.Open()
		}
		if err != nil {
			return s.explainSignIn(err)
		}
	}
	s.client = hiveserver.NewTCLIServiceClientFactory(transport, thrift.NewTBinaryProtocolFactoryConf(config))
	opened, err := call(ctx, s, s.client.OpenSession, &hiveserver.TOpenSessionReq{
		ClientProtocol: hiveserver.TProtocolVersion_HIVE_CLI_SERVICE_PROTOCOL_V6, Username: &user, Password: &password,
		Configuration: map[string]string{"set:hiveconf:hive.resultset.use.unique.column.names": "false"},
	})
	if err != nil {
		return err
	}
	s.handle = opened.SessionHandle
	product, err := s.info(ctx, hiveserver.TGetInfoType_CLI_DBMS_NAME)
	if err != nil {
		return err
	}
	s.Spark = strings.Contains(product, "Spark")
	version, err := s.info(ctx, hiveserver.TGetInfoType_CLI_DBMS_VER)
	major, _, _ := strings.Cut(version, ".")
	s.Major, _ = strconv.Atoi(major) // a server that does not say counts as an old one
	return err
}

func (s *Session) info(ctx context.Context, kind hiveserver.TGetInfoType) (string, error) {
	reply, err := call(ctx, s, s.client.GetInfo, &hiveserver.TGetInfoReq{SessionHandle: s.handle, InfoType: kind})
	if err != nil || reply.InfoValue == nil {
		return "", err
	}
	return reply.InfoValue.GetStringValue(), nil
}

func (s *Session) explainSignIn(err error) error {
	const refused = "status: 3" // SASL's BAD; a lost connection is reported as 4
	if !strings.Contains(err.Error(), refused) {
		return fmt.Errorf("the server did not answer the sign-in; if it uses TLS or no SASL, add ssl=true or auth=noSasl to `dsn`: %w", err)
	}
	return spi.Fatal(fmt.Errorf("the server refuses the user and password in `dsn`: %s", s.brief(err.Error())))
}

// call makes one request, and ends the connection if ctx ends first.
func call[Request any, Reply interface{ GetStatus() *hiveserver.TStatus }](ctx context.Context, s *Session,
	method func(context.Context, Request) (Reply, error), request Request,
) (reply Reply, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if ctx.Err() != nil {
		return reply, ctx.Err()
	}
	defer context.AfterFunc(ctx, func() { s.conn.Close() })()
	if reply, err = method(context.WithoutCancel(ctx), request); err != nil || reply.GetStatus() == nil {
		s.broken = true
		return reply, fmt.Errorf("the connection is lost: %w", cmp.Or(ctx.Err(), err, errors.ErrUnsupported))
	}
	if status := reply.GetStatus(); status.StatusCode >= hiveserver.TStatusCode_ERROR_STATUS {
		return reply, s.refusal(status.GetSqlState(), status.GetErrorMessage())
	}
	return reply, nil
}

// Refusal is the server's own error. It is marked [spi.Fatal] where the statement itself is at fault.
type Refusal struct{ State, Message string }

func (r *Refusal) Error() string { return r.Message }

var (
	faultyState   = regexp.MustCompile(`^(0A|2[123B]|3[DF]|42|P0)`)
	faultyMessage = regexp.MustCompile(`(Analysis|Parse|Semantic|AlreadyExists|InvalidObject|AccessControl)Exception`)
	// Hive reports the outage of its metastore or file system as a faulty statement too.
	passingMessage = regexp.MustCompile(`TTransportException|Connect(ion)?Exception|Connection refused|SocketTimeout|Unable to instantiate|SafeModeException|Unable to fetch table`)
	errorPreamble  = regexp.MustCompile(`^(org\.apache\.\S+: |Error running query: )+`)
)

func (s *Session) refusal(state, message string) error {
	err := &Refusal{state, s.brief(message)}
	if (faultyState.MatchString(state) || faultyMessage.MatchString(message)) && !passingMessage.MatchString(message) {
		return spi.Fatal(err)
	}
	return err
}

// brief leaves out a message's stack trace, its copy of the statement, and the password.
func (s *Session) brief(message string) string {
	const longest = 600
	message, _, _ = strings.Cut(strings.TrimSpace(message), "\n\tat ")
	message, _, _ = strings.Cut(message, "\n== SQL")
	message, _, _ = strings.Cut(message, ";\n") // a plan follows
	if s.server.password != "" {
		message = strings.ReplaceAll(message, s.server.password, "***")
	}
	message = strings.Join(strings.Fields(errorPreamble.ReplaceAllString(message, "")), " ")
	return strings.ToValidUTF8(message[:min(len(message), longest)], "")
}

// Exec runs a statement and leaves its result unread.
func (s *Session) Exec(ctx context.Context, statement string) error {
	return s.run(ctx, statement, func(*hiveserver.TOperationHandle) error { return nil })
}

func (s *Session) run(ctx context.Context, statement string, read func(*hiveserver.TOperationHandle) error) error {
	started, err := call(ctx, s, s.client.ExecuteStatement, &hiveserver.TExecuteStatementReq{
		SessionHandle: s.handle, Statement: strings.TrimRight(statement, "; \t\r\n"), RunAsync: true,
	})
	if err != nil {
		return err
	}
	operation := started.OperationHandle
	defer part(s, s.client.CloseOperation, &hiveserver.TCloseOperationReq{OperationHandle: operation})
	for pause := time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		polling, cancel := context.WithTimeout(ctx, pollTimeout)
		status, err := call(polling, s, s.client.GetOperationStatus,
			&hiveserver.TGetOperationStatusReq{OperationHandle: operation})
		cancel()
		if err != nil {
			return err
		}
		switch state := status.GetOperationState(); state {
		case hiveserver.TOperationState_FINISHED_STATE:
			return read(operation)
		case hiveserver.TOperationState_INITIALIZED_STATE, hiveserver.TOperationState_PENDING_STATE, hiveserver.TOperationState_RUNNING_STATE:
			time.Sleep(pause)
		default:
			return s.refusal(status.GetSqlState(), cmp.Or(status.GetErrorMessage(), "the statement ended in "+state.String()))
		}
	}
}

// part makes a request whose failure costs nothing: the server tidies up after a lost connection by itself.
func part[Request any, Reply interface{ GetStatus() *hiveserver.TStatus }](s *Session, method func(context.Context, Request) (Reply, error), request Request) {
	if !s.broken {
		ctx, cancel := context.WithTimeout(context.Background(), partingTimeout)
		defer cancel()
		_, _ = call(ctx, s, method, request)
	}
}

// Broken reports whether the connection is lost.
func (s *Session) Broken() bool { return s.broken }

// Close ends the session.
func (s *Session) Close() {
	if s.handle != nil {
		part(s, s.client.CloseSession, &hiveserver.TCloseSessionReq{SessionHandle: s.handle})
	}
	if s.conn != nil {
		s.conn.Close()
	}
}
