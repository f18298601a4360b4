//go:build release

package client

import "embed"

//go:embed prebuilt
var libraries embed.FS

func init() { prebuilt = libraries }
