//go:build !linux

package live

import (
	"errors"
	"net"
)

func bindUnix(string) (net.Listener, error) {
	return nil, errors.New("only a recorder listens, and it needs Linux")
}
