// Command prebuild compiles the libraries with $CC, for scripts/release and the checks.
//
//	prebuild GOARCH DIR
package main

import (
	"fmt"
	"log"
	"os"

	"nativehook/hook/client"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: prebuild GOARCH DIR")
	}
	for _, unit := range []client.Unit{client.Hook, client.App, client.Demo} {
		if err := unit.Compile(client.Compiler(), os.Args[1], fmt.Sprintf("%s/%s-%s.so", os.Args[2], unit, os.Args[1])); err != nil {
			log.Fatal(err)
		}
	}
}
