package web

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"maps"
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weir/weir/internal/server/control"
)

const (
	sessionPath = "/api/session"
	codesPath   = "/api/codes"

	codeLife    = 24 * time.Hour
	sessionLife = 7 * 24 * time.Hour
)

// rights is what a request may do, from least to most.
type rights int

const (
	none rights = iota
	// watching is what a session gives. A code is printed in logs, so it must not lead to running jobs as the node's user.
	watching
	all
)

var watched = regexp.MustCompile(`^GET /api/(nodes|jobs(/[^/]+(/(history|results|state|dead|dead/recent))?)?)$|^POST /api/jobs/[^/]+/dead/replay$`)

func rightsFor(r *http.Request) rights {
	switch request := r.Method + " " + r.URL.EscapedPath(); {
	case request == "POST "+sessionPath:
		return none
	case request == "DELETE "+sessionPath, watched.MatchString(request):
		return watching
	}
	return all
}

// keys knows the token and what stands for it. A session is signed with the token, so it holds across restarts and on
// every node, until it is signed out of or the token changes. A code is known to this process alone.
type keys struct {
	token string
	// signOuts is nil where no session holds.
	signOuts control.SignOuts
	now      func() time.Time
	watchers watchers

	mu    sync.Mutex
	codes map[[sha256.Size]byte]time.Time // to their ends
}

func newKeys(token string, signOuts control.SignOuts) *keys {
	return &keys{token: token, signOuts: signOuts, now: time.Now, codes: map[[sha256.Size]byte]time.Time{}}
}

// bearerOf returns the token or session that a request shows, or "".
func bearerOf(r *http.Request) string {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return given
}

// rightsOf fails if it cannot tell whether the request's session has been signed out of.
func (k *keys) rightsOf(r *http.Request) (rights, error) {
	given := bearerOf(r)
	if k.isToken(given) {
		return all, nil
	}
	if !k.isSession(given) {
		return none, nil
	}
	if ended, err := k.signOuts.Has(r.Context(), digestOf(given)); ended || err != nil {
		return none, err
	}
	return watching, nil
}

func (k *keys) admits(r *http.Request) bool {
	has, _ := k.rightsOf(r) // a failure gives no rights
	return has != none
}

func (k *keys) isToken(given string) bool {
	// Comparing digests hides the token's length too.
	got, want := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(k.token))
	return given != "" && hmac.Equal(got[:], want[:])
}

// newSession returns a session that no other browser has: its expiry as a Unix time, a name, and their signature.
func (k *keys) newSession() string {
	return k.sign(strconv.FormatInt(k.now().Add(sessionLife).Unix(), 10) + "." + rand.Text())
}

func (k *keys) sign(text string) string {
	mac := hmac.New(sha256.New, []byte(k.token))
	mac.Write([]byte("weir dashboard session " + k.signOuts.Realm() + " " + text))
	return text + "." + hex.EncodeToString(mac.Sum(nil))
}

func expiryOf(session string) time.Time {
	text, _, _ := strings.Cut(session, ".")
	seconds, _ := strconv.ParseInt(text, 10, 64) // anything else has long expired
	return time.Unix(seconds, 0)
}

func digestOf(session string) string {
	digest := sha256.Sum256([]byte(session))
	return hex.EncodeToString(digest[:])
}

// isSession reports whether a session is well signed and has not expired.
func (k *keys) isSession(given string) bool {
	signed := given[:max(0, strings.LastIndexByte(given, '.'))]
	return k.signOuts != nil && k.now().Before(expiryOf(given)) && hmac.Equal([]byte(given), []byte(k.sign(signed)))
}

func (k *keys) newCode() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	maps.DeleteFunc(k.codes, func(_ [sha256.Size]byte, end time.Time) bool { return k.now().After(end) })
	code := rand.Text()
	k.codes[sha256.Sum256([]byte(code))] = k.now().Add(codeLife)
	return code
}

// redeem reports whether a code was good, which it is no longer.
func (k *keys) redeem(code string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	digest := sha256.Sum256([]byte(code))
	defer delete(k.codes, digest)
	return k.now().Before(k.codes[digest])
}

type signIn struct {
	Code  string `json:"code,omitempty" doc:"The one-time code of a dashboard's address."`
	Token string `json:"token,omitempty" doc:"The token, in place of a code."`
}

type signedIn struct {
	Session string `json:"session" doc:"Stands for the token for seven days or until it is ended, in requests that watch jobs or replay dead letters."`
}

type invitation struct {
	Code string `json:"code" doc:"Opens the dashboard once within a day, at this server's /#code=CODE."`
}

func (a *api) signOut(ctx context.Context, in *RequestBody) (*struct{}, error) {
	session := bearerOf(in.r)
	if !a.keys.isSession(session) {
		return nil, newProblem(http.StatusBadRequest, "send the session that is to end, in place of the token")
	}
	if err := a.keys.signOuts.Add(ctx, digestOf(session), expiryOf(session)); err != nil {
		return nil, a.problem(err)
	}
	return nil, nil
}

func (a *api) registerSessions() {
	if a.keys.signOuts == nil {
		return
	}
	answer(a, post("makeCode", codesPath, "Make a one-time code for the dashboard"), func(context.Context, *struct{}) (invitation, error) {
		return invitation{a.keys.newCode()}, nil
	})
	op := post("signIn", sessionPath, "Trade a one-time code, or the token, for a session")
	op.Security = []map[string][]string{{}}
	answer(a, op, func(_ context.Context, in *RequestBody) (signedIn, error) {
		const mostBytes = 16 << 10
		body, err := io.ReadAll(http.MaxBytesReader(in.w, in.r.Body, mostBytes))
		var given signIn
		switch {
		case err != nil:
			return signedIn{}, unreadable(err)
		case decodeStrictly(body, &given) != nil || (given.Code == "") == (given.Token == ""):
			return signedIn{}, newProblem(http.StatusBadRequest, "send a JSON object with either `code` or `token`")
		case given.Code != "" && !a.keys.redeem(given.Code):
			return signedIn{}, newProblem(http.StatusUnauthorized, "this address has been used, or is too old; `weir dashboard` prints a new one")
		case given.Token != "" && !a.keys.isToken(strings.TrimSpace(given.Token)):
			return signedIn{}, newProblem(http.StatusUnauthorized, "that is not the token")
		}
		return signedIn{a.keys.newSession()}, nil
	})
	signOut := huma.Operation{
		OperationID: "signOut", Method: http.MethodDelete, Path: sessionPath,
		Summary: "End the session that the request shows, on every node",
	}
	huma.Register(a, signOut, a.signOut)
	// The body is described after registering, or huma would read it, and quote it in errors.
	schema := a.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[signIn](), true, "")
	a.OpenAPI().Paths[op.Path].Post.RequestBody = &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{jsonType: {Schema: schema}}}
}
