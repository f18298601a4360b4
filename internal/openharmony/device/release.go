package device

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"

	"nativehook/configs"
)

const fullName = "const.ohos.fullname"

// IsOpenHarmony reports whether the system names an OpenHarmony release, known or not.
func (d Device) IsOpenHarmony() bool {
	name, _ := d.Get(fullName)
	return name != ""
}

var releasesByAPI = map[string]configs.Release{
	"11": configs.Release41, "12": configs.Release500, "14": configs.Release503, "15": configs.Release503,
	"18": configs.Release510, "20": configs.Release60, "23": configs.Release61,
}

// marks are parts of a log line in the stock client, each there from one release on.
var marks = map[string]configs.Release{
	", jsStackReport: ": configs.Release500, ", largestSize: ": configs.Release510, ", offline:": configs.Release60, ", asyncFlag:": configs.Release61,
}

// Release returns the release whose wire the device speaks. Its name, its API level and
// its client library must agree, since an unknown wire could harm the app.
func (d Device) Release() (configs.Release, error) {
	name, err := d.Get(fullName)
	if err != nil {
		return 0, err
	}
	if name == "" {
		return 0, ErrNotOpenHarmony
	}
	release, err := configs.ParseRelease(name)
	if err != nil {
		return 0, err
	}
	api, _ := d.Get("const.ohos.apiversion") // a device that does not say is taken at its name
	if api != "" && releasesByAPI[api] != release {
		return 0, fmt.Errorf("the device is %s, but its API level %s is not that release's", name, api)
	}
	for _, path := range d.Libraries {
		if IsLent(path) {
			continue
		}
		library, err := os.ReadFile(path)
		if err == nil && !IsOwnClient(library) && !isClientOf(release, library) {
			return 0, fmt.Errorf("the device is %s, but %s is not that release's client", name, path)
		}
	}
	return release, nil
}

func isClientOf(release configs.Release, library []byte) bool {
	for mark, since := range marks {
		if bytes.Contains(library, []byte(mark)) != (release >= since) {
			return false
		}
	}
	return true
}

// DoubtAboutWire returns a note if the device is a build whose client has no public source, or "".
func (d Device) DoubtAboutWire() string {
	const last61Build = 31 // 6.1-LTS differs from 6.1 only by a later build number
	name, _ := d.Get(fullName)
	number, is61 := strings.CutPrefix(name, "OpenHarmony-6.1.0.")
	build, _ := strconv.Atoi(number)
	if !is61 || build <= last61Build {
		return ""
	}
	return name + " is 6.1-LTS, whose wire is unconfirmed: it is taken for 6.1's, and a client that ignores our config is reported"
}
