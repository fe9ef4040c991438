package charset

import (
	"cmp"
	"fmt"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/weir/weir/internal/suggest"
)

// UTF8 is the name of the default encoding.
const UTF8 = "utf-8"

// Find returns the encoding that a WHATWG label stands for, and its own name.
func Find(label string) (encoding.Encoding, string, error) {
	found, err := htmlindex.Get(cmp.Or(label, UTF8))
	if err != nil || found == encoding.Replacement {
		return nil, "", fmt.Errorf("there is no encoding %q%s", label, suggest.Suggest(label, []string{
			UTF8, "utf-16le", "utf-16be", "gbk", "gb18030", "big5", "shift_jis", "euc-kr", "latin1", "windows-1251",
		}))
	}
	name, err := htmlindex.Name(found)
	return found, name, err
}
