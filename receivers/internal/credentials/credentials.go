// Package credentials keeps passwords, keys and tokens out of the headers that `meta` adds to records, from where they
// would reach saved state, dead letters and sinks.
package credentials

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/weir/weir/record"
)

// The patterns are for names in lower case, with a hyphen between words.
var (
	secretName = regexp.MustCompile(`token($|-)|secret|passw|passphrase|passcode|credential|cookie|signature|hmac|jwt|` +
		`authoriz|authenticat|assertion|oidc|saml|csrf|xsrf|jaas|(^|-)(o?auth[nz]?|pass|pwd|sig|otp|pin|bearer)($|-)|` +
		`(api|access|private|auth|license|licence|subscription|app|application|functions?|account|client|master|admin|` +
		`write|insert|ingest|signing|encryption|service|session|security|consumer|developer)-?key`)
	// Among HTTP clients, a session or an unknown key is one that lets its bearer in. In a message it is data.
	webSecretName = regexp.MustCompile(`key$|session|sessid|(^|-)sid$|honeycomb-team`)
	dataKeyName   = regexp.MustCompile(
		`(idempotency|partition|routing|message|record|event|shard|sort|ordering|cache|dedupe?)-?key$`)

	wordBreak = regexp.MustCompile(`([a-z\d])([A-Z])|[^a-zA-Z\d]+`)
	// secretValue matches the schemes of HTTP authentication, and a JSON Web Token.
	secretValue = regexp.MustCompile(`^(?i:bearer) \S{8,}$|^Basic [A-Za-z\d+/]{11,}=*$|^eyJ[\w-]+\.[\w-]+\.[\w-]*$`)
	userInfo    = regexp.MustCompile(`://[^/?#@\s]*@`)
	parameter   = regexp.MustCompile(`[?&#;][^?&#;=\s]+=[^?&#;\s]*`)
)

// mostNames bounds the names whose verdict a [Screen] remembers.
const mostNames = 1024

// Screen judges headers. It is used by one goroutine at a time, and its zero value is for the headers of messages.
type Screen struct {
	// Web says that the headers are those of HTTP requests.
	Web bool

	verdicts map[string]bool
}

// Append appends a header, unless it is a credential. An address in its value loses any password or secret parameter.
func (s *Screen) Append(headers []record.Field, name string, value record.Value) []record.Field {
	text, _ := value.AsText()
	if s.isSecret(name) || looksSecret(text) {
		return headers
	}
	if strings.Contains(text, "://") || strings.Contains(text, "?") {
		value = record.Text(cleanAddress(text))
	}
	return append(headers, record.Field{Name: name, Value: value})
}

func (s *Screen) isSecret(name string) bool {
	secret, known := s.verdicts[name]
	if known {
		return secret
	}
	if s.verdicts == nil || len(s.verdicts) >= mostNames {
		s.verdicts = map[string]bool{}
	}
	secret = namesSecret(name, s.Web)
	s.verdicts[strings.Clone(name)] = secret
	return secret
}

func namesSecret(name string, web bool) bool {
	name = strings.ToLower(wordBreak.ReplaceAllString(name, "$1-$2"))
	return secretName.MatchString(name) || web && webSecretName.MatchString(name) && !dataKeyName.MatchString(name)
}

func looksSecret(text string) bool {
	return text != "" && strings.IndexByte("Bbe", text[0]) >= 0 && secretValue.MatchString(text)
}

// cleanAddress keeps the names of secret parameters, and drops their values.
func cleanAddress(text string) string {
	return parameter.ReplaceAllStringFunc(userInfo.ReplaceAllString(text, "://"), func(pair string) string {
		spelled, value, _ := strings.Cut(pair, "=")
		name, err := url.QueryUnescape(spelled[1:])
		if err != nil || name == "code" || namesSecret(name, true) || looksSecret(value) {
			return spelled + "="
		}
		return pair
	})
}
