package seccomp

import (
	"testing"

	"nativehook/internal/linux/procfs"
)

func TestWhoHasAFilterOfItsOwn(t *testing.T) {
	const none, container = "Name:\tx\nSeccomp:\t0\n", "Name:\tx\nSeccomp:\t2\n"
	for name, tc := range map[string]struct {
		theirs, ours procfs.StatusFile
		want         bool
	}{
		"the container's, counted":      {container + "Seccomp_filters:\t1\nNoNewPrivs:\t1\n", container + "Seccomp_filters:\t1\n", false},
		"one more, counted":             {container + "Seccomp_filters:\t2\n", container + "Seccomp_filters:\t1\n", true},
		"none":                          {none, none, false},
		"we have none":                  {container, none, true},
		"it cannot have added one":      {container + "NoNewPrivs:\t0\nCapPrm:\t00000000a80425fb\n", container, false},
		"it has given up its privilege": {container + "NoNewPrivs:\t1\n", container, true},
		"it has CAP_SYS_ADMIN":          {container + "CapPrm:\t0000000000200000\n", container, true},
	} {
		if got := hasMoreFilters(tc.theirs, tc.ours); got != tc.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
