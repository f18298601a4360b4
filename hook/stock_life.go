package hook

import (
	"bytes"
	"time"
)

// This file follows a stock client from its config to its end, and stops it in the way that
// does it no harm:
//
//   - With a ring, before 6.0: signal 37. The end of the socket would silence it for good.
//   - With a ring, from 6.0: the end of the socket. The signal would cost it a thread.
//   - With no ring, its release is in doubt: the end of the socket, and then the signal if it stays.

const (
	// A client that has not mapped the ring by acceptLimit never will.
	acceptLimit = 3 * time.Second
	// lookPeriod is how often /proc is asked what the socket cannot tell.
	lookPeriod = 100 * time.Millisecond
)

type stockLife struct {
	began, looked time.Time
	stopped       time.Time // when it was first asked to
	signalled     bool

	tookRing, refusedRing bool
	mapsHidden            bool // so whether it has the ring is not known
	seenInMaps            bool
	ended, overdue        bool
}

// Ended implements Client.
func (s *Stock) Ended() bool {
	life := &s.life
	life.ended = life.ended || s.hungUp.Load()
	if life.ended {
		return true
	}
	life.tookRing = life.tookRing || !s.isSilent()
	if time.Since(life.looked) >= lookPeriod {
		s.lookAtProcess()
	}
	if !life.ended && s.toStop.Load() {
		s.advanceStop()
	}
	return life.ended
}

// lookAtProcess is needed because a forked child keeps the socket open.
func (s *Stock) lookAtProcess() {
	life := &s.life
	life.looked = time.Now()
	if !s.caller.process.Alive() {
		life.ended = true
		return
	}
	isSettled := life.seenInMaps || life.tookRing && time.Since(life.began) > acceptLimit
	if isSettled && life.stopped.IsZero() {
		return
	}
	maps, _ := s.caller.process.Maps()
	life.mapsHidden = len(maps) == 0
	if life.mapsHidden {
		return
	}
	isMapped := bytes.Contains(maps, s.ringName)
	life.ended = life.seenInMaps && !isMapped
	life.seenInMaps = life.seenInMaps || isMapped
	life.tookRing = life.tookRing || isMapped
	life.refusedRing = !life.tookRing && time.Since(life.began) > acceptLimit
}

// advanceStop takes the next step towards the client's end, if one is due.
func (s *Stock) advanceStop() {
	life := &s.life
	hasRing := life.tookRing || life.mapsHidden
	switch {
	case life.stopped.IsZero() && !hasRing && !life.refusedRing:
		// It may be about to take the ring.
	case life.stopped.IsZero():
		life.stopped = time.Now()
		life.signalled = hasRing && !s.decoder.dialect.hangUp && s.caller.process.StopHook() == nil
		if !life.signalled {
			_ = s.caller.conn.CloseWrite() // it may have gone already
		}
	case !hasRing && !life.signalled && time.Since(life.stopped) > hangUpLimit:
		life.signalled = true
		_ = s.caller.process.StopHook() // likewise
	case time.Since(life.stopped) > stopLimit:
		life.ended, life.overdue = true, true
	}
}
