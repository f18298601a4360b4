package record

import "testing"

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// An answer has to hold every event from before its request, so a whole drain comes between the two.
func TestARequestMadeDuringADrainWaitsForTheNext(t *testing.T) {
	var r requests
	worked := 0
	r.take()
	done := r.add(func() { worked++ }, func() {})
	if r.answer(); worked != 0 || isClosed(done) {
		t.Fatal("it was answered after the same drain")
	}
	r.take()
	if r.answer(); worked != 1 || !isClosed(done) {
		t.Errorf("after the next drain it was done %d times", worked)
	}
}

func TestNobodyWaitsForALoopThatHasEnded(t *testing.T) {
	var r requests
	refuse := func() { t.Error("an ended loop was used") }
	taken := r.add(refuse, func() {})
	r.take()
	waiting := r.add(refuse, func() {})
	r.end()
	if late := r.add(refuse, refuse); !isClosed(taken) || !isClosed(waiting) || !isClosed(late) {
		t.Error("a request still waits")
	}
}

func TestARiseToAGigabyteTakesFewIntervals(t *testing.T) {
	var written, intervals uint64
	for live := uint64(0); live <= 1<<30; live += 1 << 20 {
		if hasGrownMuch(written, live) {
			written = live
			intervals++
		}
	}
	if written < 15<<26 || intervals > 50 {
		t.Errorf("%d intervals, the last at %d bytes", intervals, written)
	}
}
