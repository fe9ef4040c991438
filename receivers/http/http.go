// Package http holds the `http` receiver, which takes requests or follows a response that never ends. Only its option
// struct is promised to other modules.
package http

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
)

func init() {
	spi.Register[HTTP]("http", "Takes records that are posted to it, or follows a streaming response.")
}

// HTTP is the `http` receiver.
type HTTP struct {
	Listen   string        `weir:"listen,main" doc:"The address to take requests on; a port alone means loopback."`
	URL      string        `weir:"url,secret" doc:"The streaming response to follow."`
	Token    string        `weir:"token,secret" doc:"A bearer token: the one to send to url, or the one that a listener demands."`
	User     string        `weir:"user" doc:"The name for basic authentication, sent or demanded in the same way."`
	Password string        `weir:"password,secret" doc:"The password of user."`
	MaxBody  spi.Size      `weir:"max_body" default:"16MiB" doc:"A listener refuses a request that is larger, once unpacked."`
	Headers  spi.Pairs     `weir:"headers,secret" doc:"Headers to send to url, as a mapping of names to values."`
	Body     string        `weir:"body,secret" doc:"What to post to url, which is otherwise fetched with GET."`
	Stall    time.Duration `weir:"stall" default:"90s" doc:"How long the other side may send nothing, not even a keep-alive, before it is cut off."`
	Meta     bool          `weir:"meta" doc:"Whether records get _path and _headers from a request, or _event and _id from a server-sent event."`
	clients.Certificates
	spi.ReadOptions
}

// PlanReceiver implements [spi.Receiver].
func (h *HTTP) PlanReceiver(p *spi.Planner) (spi.ReceiverPlan, error) {
	plan, err := spi.ReceiverPlan{}, errors.New("http needs an address: `listen: 8080` or `url: https://host/stream`")
	switch {
	case h.Listen != "" && h.URL != "":
		err = spi.BadOption("listen", "http either listens or follows a url; remove one, or join two receivers with union")
	case h.Listen != "":
		plan, err = h.planListener(p)
	case h.URL != "":
		plan, err = h.planFollower(p)
	}
	return plan, errors.Join(err, h.Check(),
		refuse(h.Token != "" && h.User != "", "token", "give either token, or user and password"),
		refuse(h.Password != "" && h.User == "", "password", "it needs a user"),
		refuse(!httpguts.ValidHeaderFieldValue(h.Token), "token", "it holds a line break or a control character"))
}

func refuse(wrong bool, option, why string) error {
	if wrong {
		return spi.BadOption(option, "%s", why)
	}
	return nil
}

func (h *HTTP) planReading(p *spi.Planner, meta ...string) (*spi.Reading, error) {
	if !h.Meta {
		meta = nil
	}
	return framing.PlanMessages(h.ReadOptions, p, meta...)
}

func (h *HTTP) planListener(p *spi.Planner) (spi.ReceiverPlan, error) {
	const largestBody = 1 << 30
	address, addressErr := clients.TCPAddress("listen", h.Listen, 0)
	if strings.HasPrefix(h.Listen, "http") && strings.Contains(h.Listen, "://") {
		addressErr = spi.BadOption("listen", "this takes host:port; to read from a server, give its address as `url`")
	}
	reading, readingErr := h.planReading(p, "_path", "_headers")
	l := &listener{HTTP: h, address: address, reading: reading}
	return spi.ReceiverPlan{Source: address, Reading: reading, Listen: l.run}, errors.Join(addressErr, readingErr,
		refuse(len(h.Headers) > 0, "headers", "they are sent to a `url`, and this receiver listens"),
		refuse(h.Body != "", "body", "it is sent to a `url`, and this receiver listens"),
		refuse(h.MaxBody > largestBody, "max_body", "the most is 1GiB, since a request is held in memory"),
		refuse(h.CAFile != "" && h.CertFile == "", "ca_file", "a listener checks senders' certificates only over TLS; add cert_file and key_file"))
}

func (h *HTTP) planFollower(p *spi.Planner) (spi.ReceiverPlan, error) {
	reading, err := h.planReading(p, "_event", "_id")
	address, parseErr := url.Parse(h.URL)
	if parseErr != nil || !slices.Contains([]string{"http", "https"}, address.Scheme) || address.Hostname() == "" {
		return spi.ReceiverPlan{}, errors.Join(err, spi.BadOption("url", "it is not an address such as https://host/stream"))
	}
	header := http.Header{}
	for _, pair := range h.Headers {
		if !httpguts.ValidHeaderFieldName(pair.Left) || !httpguts.ValidHeaderFieldValue(pair.Right) {
			err = errors.Join(err, spi.BadOption("headers", "one has a name or value that HTTP does not allow; write them as {X-Api-Key: $KEY}"))
		}
		header.Add(pair.Left, pair.Right)
	}
	// Keys are often in the query.
	source := address.Scheme + "://" + address.Host + address.EscapedPath()
	f := &follower{HTTP: h, source: source, header: header, reading: reading}
	return spi.ReceiverPlan{Source: source, Reading: reading, Reach: h.Reach(address.Host), Listen: f.run}, err
}
