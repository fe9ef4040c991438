package e2e

import (
	"os/exec"
	"testing"
)

// A run cannot show this, since Go falls back on the zone files of the machine and of its own installation.
func TestBinaryAndGoAPICarryTheirOwnTimeZones(t *testing.T) {
	t.Parallel()
	needs(t, "go")
	for _, program := range []string{"../../../cmd/weir", "../../../examples/embedded"} {
		linked, err := exec.Command("go", "list", "-deps", program).Output()
		must(t, err)
		wantText(t, string(linked), "\ntime/tzdata\n")
	}
}
