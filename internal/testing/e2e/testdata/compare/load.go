// Goroutines call C, which allocates and calls back, while the profiler's signal arrives.
package main

/*
#include <stdlib.h>
#include <string.h>
extern long doubled(long);
static long work(long n) {
    char *volatile block = malloc(n + 1);
    memset(block, 1, n + 1);
    long result = doubled(block[n] + n);
    free(block);
    return result;
}
*/
import "C"

import (
	"fmt"
	"io"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"
)

//export doubled
func doubled(n C.long) C.long { return C.long(len(make([]byte, 2*n))) }

func main() {
	_ = pprof.StartCPUProfile(io.Discard)
	var sum atomic.Int64
	var all sync.WaitGroup
	for range 50 {
		all.Go(func() {
			for i := range 40000 {
				sum.Add(int64(C.work(C.long(i % 500))))
				if i%400 == 0 {
					time.Sleep(20 * time.Millisecond)
				}
			}
		})
	}
	all.Wait()
	fmt.Println(sum.Load())
}
