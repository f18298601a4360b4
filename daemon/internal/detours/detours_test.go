package detours

import (
	"errors"
	"os"
	"strings"
	"testing"

	"nativehook/daemon/internal/feature/featuretest"
	"nativehook/internal/coverage"
	"nativehook/internal/event"
)

type client struct{ failure error }

func (client) Detour([]event.Detour)  {}
func (c client) DetourFailure() error { return c.failure }

type found struct {
	Planner
	pools map[string]bool
	other string
}

func (f found) PoolFunctions() map[string]bool { return f.pools }
func (f found) HasOtherThanLibc() bool         { return f.other != "" }
func (f found) Names() string                  { return f.other }

func TestAClientThatCannotPatchIsAGapOnlyIfItHadTo(t *testing.T) {
	refused := errors.New("its code cannot be made writable")
	for name, tc := range map[string]struct {
		found   found
		failure error
		want    string
	}{
		"only libc":      {found{}, refused, ""},
		"jemalloc":       {found{other: "jemalloc"}, refused, "jemalloc cannot be hooked: its code cannot be made writable"},
		"a patched pool": {found{pools: map[string]bool{"take": true, "drop": true}}, nil, ""},
		"a refused pool": {found{pools: map[string]bool{"take": true, "drop": true}}, refused, "drop and take cannot be hooked: its code cannot be made writable"},
	} {
		parts := featuretest.Parts(t, os.Getpid(), new(featuretest.Connection))
		New(parts, client{tc.failure}, tc.found).Finish()
		if got := strings.Join(parts.Subject.Coverage().Reasons(coverage.Unhooked), "; "); got != tc.want {
			t.Errorf("%s: the gaps are %q, want %q", name, got, tc.want)
		}
	}
}
