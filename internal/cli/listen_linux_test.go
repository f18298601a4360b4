package cli

import (
	"net/url"
	"runtime"
	"testing"
	"weak"
)

func TestALiveRequestLeavesNoOptionsBehind(t *testing.T) {
	options, err := parseParameters(url.Values{"group": {"line"}})
	if err != nil {
		t.Fatal(err)
	}
	left := weak.Make(options)
	runtime.GC()
	if left.Value() != nil {
		t.Error("something keeps the options of a request")
	}
}
