// Command hdc is the stand-in for OpenHarmony's. Like that one, it leaves the work to a server, and always exits 0.
package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
)

func main() {
	server, err := net.Dial("tcp", os.Getenv("STAND_IN_HDC"))
	if err != nil {
		fmt.Print("[Fail]Connect server failed\r\n")
		return
	}
	dir, _ := os.Getwd()
	fmt.Fprintf(server, "%s\x01", strings.Join(append([]string{dir}, os.Args[1:]...), "\x00"))
	_, _ = io.Copy(os.Stdout, server)
}
