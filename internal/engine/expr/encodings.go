package expr

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"hash"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir/record"
)

var encodingFunctions = map[string]function{
	"md5":         digest(md5.New),
	"sha1":        digest(sha1.New),
	"sha256":      digest(sha256.New),
	"to_base64":   {usage: "text", run: toBase64},
	"from_base64": {usage: "text", run: fromBase64},
	"to_json":     {usage: "x", takesNull: true, run: toJSON},
	"from_json":   {usage: "json", run: fromJSON},
}

func digest(newHash func() hash.Hash) function {
	return function{usage: "text", run: func(c call) record.Value {
		h := newHash()
		h.Write([]byte(c.text(0)))
		start := len(c.bytes)
		c.bytes = hex.AppendEncode(c.bytes, h.Sum(nil))
		return c.textFrom(start)
	}}
}

func toBase64(c call) record.Value {
	text := c.text(0)
	start := len(c.bytes)
	c.bytes = base64.StdEncoding.AppendEncode(c.bytes, []byte(text))
	return c.textFrom(start)
}

// fromBase64 also reads the alphabet of URLs and tokens, with or without padding.
func fromBase64(c call) record.Value {
	text := strings.TrimRight(strings.TrimSpace(c.text(0)), "=")
	alphabet := base64.RawStdEncoding
	if strings.ContainsAny(text, "-_") {
		alphabet = base64.RawURLEncoding
	}
	decoded, err := alphabet.DecodeString(text)
	if err != nil || !utf8.Valid(decoded) {
		return c.refuse(0, "base64 of UTF-8 text")
	}
	return record.Text(record.View(decoded))
}

func toJSON(c call) record.Value {
	start := len(c.bytes)
	c.bytes = c.args[0].AppendJSON(c.bytes, c.zone)
	return c.textFrom(start)
}

func fromJSON(c call) record.Value {
	text := c.text(0)
	// The parser has memory of its own, so the values are counted first. Each follows a comma or an opening bracket.
	if len(text) > maxValues && strings.Count(text, ",")+strings.Count(text, "[")+strings.Count(text, "{") > maxValues {
		return c.fail(errManyValues)
	}
	v, err := record.ParseJSON(text)
	if err != nil {
		return c.refuse(0, fmt.Sprintf("JSON (%v)", err))
	}
	return v
}
