// Goroutines that allocate in C while the collector and its signals run.
package main

/*
#include <stdlib.h>
void *volatile kept;
__attribute__((noinline)) void in_c(void) { kept = malloc(10); }
*/
import "C"

import (
	"fmt"
	"runtime"
	"sync"
)

func main() {
	var workers sync.WaitGroup
	for range 8 {
		workers.Go(func() {
			for i := range 5000 {
				if C.in_c(); i%1000 == 0 {
					runtime.GC()
				}
			}
		})
	}
	workers.Wait()
	fmt.Println("done")
}
