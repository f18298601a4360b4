// Command prebuild compiles the client library with $CC, for scripts/release and the checks.
//
//	prebuild GOARCH OUTPUT
package main

import (
	"log"
	"os"

	"nativehook/hook/client"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: prebuild GOARCH OUTPUT")
	}
	if err := client.Compile(client.Compiler(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}
