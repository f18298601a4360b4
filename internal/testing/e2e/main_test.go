// Package e2e tests the nativehook binary as its users run it.
package e2e

import (
	"testing"

	"nativehook/internal/testing/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }
