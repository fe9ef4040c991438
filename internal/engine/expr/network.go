package expr

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir/record"
)

var networkFunctions = map[string]function{
	"url_decode": {usage: "text", run: urlDecode},
	"url_encode": {usage: "text", run: func(c call) record.Value { return record.Text(url.QueryEscape(c.text(0))) }},
	"parse_url":  {usage: "text", run: parseURL},
	"url_param":  {usage: "text, name", run: urlParameter},
	"in_cidr":    {usage: "text, range", takesNull: true, run: test(inCIDR).run, prepare: prepareRanges, preparesList: true},
}

func urlDecode(c call) record.Value {
	text, err := url.QueryUnescape(c.text(0))
	if err != nil || !utf8.ValidString(text) {
		return c.refuse(0, "percent-encoded UTF-8")
	}
	return record.Text(text)
}

// cutURL takes the query and the fragment off a URL. Logs are full of paths with a stray %, which package url refuses,
// so only what stands before the path is left to it.
func cutURL(text string) (before, query, fragment string) {
	before, fragment, _ = strings.Cut(strings.TrimSpace(text), "#")
	before, query, _ = strings.Cut(before, "?")
	return before, query, fragment
}

// parseURL gives the parts of a URL, or of a path with its query. They stay percent-encoded.
func parseURL(c call) record.Value {
	path, query, fragment := cutURL(c.text(0))
	origin := new(url.URL)
	if scheme, rest, found := strings.Cut(path, "://"); found && !strings.Contains(scheme, "/") {
		authority, _, _ := strings.Cut(rest, "/")
		var err error
		if origin, err = url.Parse(scheme + "://" + authority); err != nil {
			return c.refuse(0, "a URL")
		}
		path = rest[len(authority):]
	}
	port, hasPort := record.ParseNumber(origin.Port())
	if !hasPort {
		port = record.Null()
	}
	start := len(c.members)
	c.members = append(c.members,
		record.Field{Name: "scheme", Value: textOrNull(origin.Scheme)},
		record.Field{Name: "host", Value: textOrNull(strings.ToLower(origin.Hostname()))},
		record.Field{Name: "port", Value: port},
		record.Field{Name: "path", Value: textOrNull(path)},
		record.Field{Name: "query", Value: textOrNull(query)},
		record.Field{Name: "fragment", Value: textOrNull(fragment)})
	return record.Object(c.members[start:])
}

func textOrNull(text string) record.Value {
	if text == "" {
		return record.Null()
	}
	return record.Text(text)
}

// urlParameter gives the first value of a parameter, decoded.
func urlParameter(c call) record.Value {
	before, query, _ := cutURL(c.text(0))
	if name, _, isPair := strings.Cut(before, "="); query == "" && isPair && !strings.Contains(name, "/") {
		query = before
	}
	wanted := c.text(1)
	for pair := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(pair, "=")
		if pair != "" && unescapeLeniently(name) == wanted {
			return record.Text(unescapeLeniently(value))
		}
	}
	return record.Null()
}

// unescapeLeniently leaves text as it is if it is not percent-encoded UTF-8, as in discount=10%.
func unescapeLeniently(text string) string {
	if decoded, err := url.QueryUnescape(text); err == nil && utf8.ValidString(decoded) {
		return decoded
	}
	return text
}

// prepareRanges reads one range, or a list of them. An address alone is a range of one.
func prepareRanges(c call, _ string) (any, error) {
	written := c.args[1].Items()
	if c.args[1].Kind() != record.KindList {
		written = c.args[1:2]
	}
	ranges := []netip.Prefix{}
	for _, v := range written {
		text, _ := v.AsText()
		text = strings.TrimSpace(text)
		prefix, err := netip.ParsePrefix(text)
		if address, addressErr := netip.ParseAddr(text); addressErr == nil {
			prefix, err = address.Prefix(address.BitLen())
		}
		if err != nil && !v.IsNull() {
			return nil, fmt.Errorf("%s is not a range of addresses such as 10.0.0.0/8", v)
		}
		ranges = append(ranges, prefix)
	}
	return ranges, nil
}

func inCIDR(c call) bool {
	ranges, _ := c.prepared().([]netip.Prefix)
	text := strings.TrimSpace(c.text(0))
	address, err := netip.ParseAddr(text)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(text)
		address = withPort.Addr()
	}
	if !address.IsValid() {
		c.refuse(0, "an IP address")
	}
	address = address.WithZone("")
	return slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(address) || r.Contains(address.Unmap()) })
}
