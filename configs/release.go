package configs

import (
	"fmt"
	"strings"
)

// Release is an OpenHarmony release with a hook wire or config rules of its own.
// Later releases compare greater.
type Release int

// The known releases.
const (
	Release41 Release = iota + 1
	Release500
	Release503 // also 5.0.2
	Release510
	Release60
	Release61

	Newest = Release61
)

var releaseNames = map[Release]string{
	Release41: "4.1", Release500: "5.0.0", Release503: "5.0.3", Release510: "5.1.0", Release60: "6.0", Release61: "6.1",
}

// releasesByNumber is keyed by two parts of a version where the third is a build number.
// "5.0" alone is absent, because it stands for several wires.
var releasesByNumber = map[string]Release{
	"4.1": Release41, "5.0.0": Release500, "5.0.2": Release503, "5.0.3": Release503,
	"5.1": Release510, "5.1.0": Release510, "6.0": Release60, "6.0.0": Release60, "6.1": Release61, "6.1.0": Release61,
}

func (r Release) String() string {
	if name, ok := releaseNames[r]; ok {
		return name
	}
	return fmt.Sprintf("Release(%d)", int(r))
}

// ParseRelease reads a version such as "4.1", "v5.0.3" or "OpenHarmony-5.1.0.108".
func ParseRelease(text string) (Release, error) {
	number := strings.ToLower(strings.TrimSpace(text))
	number = strings.TrimSuffix(strings.TrimLeft(strings.TrimPrefix(number, "openharmony"), "- v"), "-release")
	parts := strings.Split(number, ".")
	significant := 3
	if strings.HasPrefix(number, "4.1.") {
		significant = 2
	}
	if release, ok := releasesByNumber[strings.Join(parts[:min(len(parts), significant)], ".")]; ok {
		return release, nil
	}
	if number == "5.0.1" || strings.HasPrefix(number, "5.0.1.") {
		return 0, fmt.Errorf("the wire of release %q is not known, since the source of 5.0.1's client is not public; "+
			"try --dialect 5.0.0, and then --dialect 5.0.3: a client ignores the config of the wrong one, and nativehook says so", text)
	}
	return 0, fmt.Errorf("unknown OpenHarmony release %q; known are 4.1, 5.0.0, 5.0.2, 5.0.3, 5.1.0, 6.0 and 6.1", text)
}
