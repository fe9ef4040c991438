package transforms

import (
	"testing"

	"github.com/weir/weir/plugin/spi"
)

func TestDropReachesIntoObjectsAndLists(t *testing.T) {
	in := blockOfObjects(`{"a":1,"user":{"name":"x","mail":{"to":1,"cc":2}},"user.name":3,"items":[{"card":1,"n":2},7]}`, `{"a":2,"user":"text"}`)
	expectRows(t, &Drop{Fields: []string{"a", "user.name", "user.mail.cc", "items.card", "absent"}}, in,
		`0 {"user":{"mail":{"to":1}},"items":[{"n":2},7]}`, `1 {"user":"text","items":null}`)
	expectRows(t, &Drop{Fields: []string{"user"}}, blockOfObjects(`{"user.a":1,"users":2,"user.b.c":3}`), `0 {"users":2}`)
}

func TestRenameKeepsPlacesAndRenamesAllAtOnce(t *testing.T) {
	rename := func(names ...string) *Rename {
		step := new(Rename)
		for i := 0; i < len(names); i += 2 {
			step.Fields = append(step.Fields, spi.Pair{Left: names[i], Right: names[i+1]})
		}
		return step
	}
	in := blockOfObjects(`{"a":1,"b":2,"c":{"d":3,"e":4}}`, `{"b":5}`)
	expectRows(t, rename("a", "b", "b", "a"), in, `0 {"b":1,"a":2,"c":{"d":3,"e":4}}`, `1 {"b":null,"a":5,"c":null}`)
	expectRows(t, rename("a", "b"), in, `0 {"b":1,"c":{"d":3,"e":4}}`, `1 {"b":5,"c":null}`)
	expectRows(t, rename("c.d", "d", "a", "z"), in, `0 {"z":1,"b":2,"c":{"e":4},"d":3}`, `1 {"z":null,"b":5,"c":null,"d":null}`)
	expectRows(t, rename("c", "z", "c.d", "d", "absent", "a", "none.x", "x"), in,
		`0 {"a":1,"b":2,"z":{"e":4},"d":3}`, `1 {"a":null,"b":5,"z":null,"d":null}`)
	if _, err := rename("a", "z", "b", "z").PlanTransform(&spi.Planner{}); err == nil {
		t.Error("two fields were given one name")
	}
}

func TestFlattenOpensObjectsAndLosesNothing(t *testing.T) {
	in := blockOfObjects(`{"a":{"b":{"c":1},"l":[{"x":1}],"e":{}},"z":{"y":2},"a_b":0}`, `{"a":{"b":7},"a_b":1}`, `{"a":null}`)
	expectRows(t, &Flatten{Separator: "."}, in,
		`0 {"a.b.c":1,"a.l":[{"x":1}],"a.e":{},"z.y":2,"a_b":0}`, `1 {"a.b":7,"a_b":1}`, `2 {"a":null}`)
	expectRows(t, &Flatten{Fields: []string{"a"}, Separator: "_"}, in,
		"1 rejected: flattened, it would have two fields called \"a_b\"; choose another `separator`",
		`0 {"a_b_c":1,"a_l":[{"x":1}],"a_e":{},"z":{"y":2},"a_b":0}`, `2 {"a":null}`)
}
