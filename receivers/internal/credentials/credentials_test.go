package credentials

import (
	"strings"
	"testing"

	"github.com/weir/weir/record"
)

func TestHeadersAreJudgedByTheirNames(t *testing.T) {
	for names, want := range map[string]struct{ inRequests, inMessages bool }{
		"Authorization Proxy-Authorization Cookie X-Api-Key apikey api_key apiKey DD-API-KEY " +
			"X-Auth-Token X-Amz-Security-Token " +
			"Private-Token X-Hub-Signature-256 Ocp-Apim-Subscription-Key X-Client-Secret db.password X-Auth x-csrftoken " +
			"Cf-Access-Jwt-Assertion accessToken sasl.jaas.config": {false, false},
		"X-Shop-Key key X-Session-Id customer_key": {false, true},
		"User-Agent Content-Type Idempotency-Key X-Event-Key partitionKey X-Request-Id author traceparent Nats-Msg-Id " +
			"X-Forwarded-For Keep-Alive signal passenger tokens_used": {true, true},
	} {
		for name := range strings.FieldsSeq(names) {
			for web, want := range map[bool]bool{true: want.inRequests, false: want.inMessages} {
				screen := Screen{Web: web}
				if kept := screen.Append(nil, name, record.Text("value")) != nil; kept != want {
					t.Errorf("%s is kept: %v, in a request: %v", name, kept, web)
				}
			}
		}
	}
}

func TestValuesLoseTheirCredentials(t *testing.T) {
	for value, want := range map[string]string{
		"Bearer abcdefgh12":                      "",
		"Basic YWRhOmxvdmVsYWNl":                 "",
		"eyJhbGciOiJub25lIn0.eyJhIjoxfQ.c2ln":    "",
		"Basic plan":                             "Basic plan",
		"https://ada:pw@shop.test/a?page=2":      "https://shop.test/a?page=2",
		"/in?api%5Fkey=k1&q=tea&key=k2#token=k3": "/in?api%5Fkey=&q=tea&key=#token=",
		"why? a=b":                               "why? a=b",
	} {
		got := ""
		for _, header := range new(Screen).Append(nil, "X-Note", record.Text(value)) {
			got, _ = header.Value.AsText()
		}
		if got != want {
			t.Errorf("%q becomes %q, want %q", value, got, want)
		}
	}
}
