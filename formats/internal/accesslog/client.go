package accesslog

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir/weir/formats/internal/token"
)

var errDockerLog = errors.New("this line has a prefix of JSON, as Docker's json-file driver writes it; " +
	"read it with `format: json`, and then `parse: {format: access_log, field: log}`")

// clientAndUser reads what stands before the time: CLIENT IDENTITY USER, perhaps behind a prefix such as a virtual
// host, a syslog header, or the name of a container or file. The client may be a list from X-Forwarded-For, and a user
// may have spaces. words is scratch space.
//
// Behind a prefix, the client is the first address that a dash follows. Where that is in doubt the line is refused,
// since a wrong client would go unnoticed.
func clientAndUser(head string, words *[]string) (client, user string, err error) {
	*words = slices.AppendSeq((*words)[:0], strings.FieldsSeq(head))
	all := *words
	if len(all) < 3 {
		return "", "", errAccessLine
	}
	start, end := findClient(all)
	client, _, listed := strings.Cut(all[start], ",")
	client = withoutFileName(client)
	identity, names := all[end], all[end+1:]
	if len(names) > 2 && names[0] == "["+client+"]" && names[1] == "-" { // as ingress-nginx repeats the client
		names = names[2:]
	}
	inDoubt := token.IsAddress(identity) || start > 0 && !isHarmlessPrefix(all[:start]) ||
		!token.IsAddress(client) && (hasPrefixJoined(client) || listed && !isUnknown(client))
	switch {
	case inDoubt:
	case len(names) == 1:
		return client, names[0], nil
	case identity == "-" && names[0] == "-" && token.IsAddress(client) && !slices.ContainsFunc(names, token.IsAddress):
		return client, "-", nil // the other words are fields of the site's own, such as its host
	case isOneUser(identity, names, client):
		return client, strings.Join(names, " "), nil
	}
	head = strings.TrimSpace(head)
	return "", "", fmt.Errorf("the client cannot be told from the prefix in %.120q: %w", head, errAccessLine)
}

// findClient returns the words of the client, which are several if they are a list. At least two words follow.
func findClient(words []string) (start, end int) {
	for last := range len(words) - 2 {
		if last > 0 && !strings.HasSuffix(words[last-1], ",") {
			start = last
		}
		if words[last+1] == "-" && (len(words) == 3 || last > start || token.IsAddress(lastHop(words[last]))) {
			return start, last + 1
		}
	}
	return 0, 1
}

func lastHop(list string) string { return withoutFileName(list[strings.LastIndexByte(list, ',')+1:]) }

// isOneUser reports whether several words are a user's name, and not the fields of a line that has a prefix.
func isOneUser(identity string, names []string, client string) bool {
	if identity != "-" && !token.IsAddress(client) || names[0] == "-" || names[len(names)-1] == "-" {
		return false
	}
	return !slices.ContainsFunc(names, token.IsAddress) && (token.IsAddress(client) || !slices.Contains(names, "-"))
}

// isHarmlessPrefix is false for a prefix that may be the client itself, or that says how often the line came.
func isHarmlessPrefix(words []string) bool {
	mayBeClient := func(word string) bool {
		_, err := netip.ParseAddr(strings.Trim(word, `",`))
		return err == nil
	}
	if len(words) > 1 && words[1] == "-" { // a host's name, and then a user whose name holds an address
		return false
	}
	return !mayBeClient(words[0]) && !mayBeClient(words[len(words)-1]) && !slices.Contains(words, "repeated")
}

// isUnknown is true for what a proxy puts in X-Forwarded-For in place of an address.
func isUnknown(hop string) bool { return hop == "unknown" || hop == "-" }

// withoutFileName takes off the FILE: or LINE: that grep puts before an IPv4 address. Before an IPv6 address, there is
// no telling where it ends.
func withoutFileName(word string) string {
	colon := strings.LastIndexByte(word, ':')
	if colon < 0 || strings.Contains(word, "::") || token.IsAddress(word) || !token.IsAddress(word[colon+1:]) {
		return word
	}
	return word[colon+1:]
}

// hasPrefixJoined reports whether a client that is no address is more than a host's name, a hash or a socket.
func hasPrefixJoined(client string) bool {
	if strings.Contains(client, "::") && strings.Trim(client, "[]0123456789abcdefx*:") == "" {
		return false // an IPv6 address in brackets, or with a part masked
	}
	host, port, _ := strings.Cut(client, ":")
	if port != "" && !token.AllDigits(port) && host != "unix" || strings.ContainsAny(client, "|\x1b\x00\"{") {
		return true
	}
	tail := host[len(strings.TrimRight(host, "0123456789.")):]
	return strings.Count(tail, ".") > 3 || strings.Count(tail, ".") == 3 && tail != host && tail[0] != '.'
}
