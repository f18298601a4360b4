package top

import "os"

// notifyOfResize does nothing, since Windows has no such signal. The next refresh takes the new size.
func notifyOfResize(chan<- os.Signal) {}
