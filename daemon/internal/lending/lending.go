// Package lending shows a device's apps our client in place of the system's hook library, for
// as long as they need to load it.
//
// It binds a copy over the system's file, inside the app's own mount namespace. A deputy does
// that, and removes every such bind when we hang up, which we also do by being killed.
// The copy has no name, so nothing is left on the disk either.
package lending

import (
	"errors"
	"sync"

	"nativehook/internal/linux/deputy"
)

// A request asks the deputy to bind our client for a process, or whether that has been opened since.
type request struct {
	PID       int
	Arch      string
	WasOpened bool
	IsLast    bool // no app is about to load it
}

type answer struct {
	Error     string
	WasOpened bool
}

// A Lender has a deputy while any of its loans is open. Any goroutine may use it.
type Lender struct {
	// Warn hears of a bind that could not be removed.
	Warn func(message string)

	mutex  sync.Mutex
	loans  int
	link   *deputy.Link
	hangUp func() error
}

// A Loan lasts until it is returned. A nil one is of nothing.
type Loan struct {
	lender   *Lender
	places   []Place
	returned sync.Once
}

// A Place is where one process, and any that it forks, looks for the hook library of an architecture.
type Place struct {
	PID  int
	Arch string
}

// Lend binds our client in each place that does not show it already.
func (l *Lender) Lend(places ...Place) (*Loan, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.loans == 0 {
		if err := l.startDeputy(); err != nil {
			return nil, err
		}
	}
	l.loans++
	for _, place := range places {
		if _, err := l.ask(request{PID: place.PID, Arch: place.Arch}); err != nil {
			l.endLoan()
			return nil, err
		}
	}
	return &Loan{lender: l, places: places}, nil
}

func (l *Lender) startDeputy() error {
	linked, done, ended := make(chan *deputy.Link), make(chan struct{}), make(chan error, 1)
	go func() {
		ended <- job.Run(func(link *deputy.Link) error {
			linked <- link
			<-done
			return link.Send(request{IsLast: true})
		})
	}()
	select {
	case l.link = <-linked:
	case err := <-ended:
		return err
	}
	l.hangUp = func() error {
		close(done)
		return <-ended
	}
	return nil
}

func (l *Lender) ask(r request) (a answer, err error) {
	if err := l.link.Ask(r, &a); err != nil {
		return a, err
	}
	if a.Error != "" {
		return a, errors.New(a.Error)
	}
	return a, nil
}

func (l *Lender) endLoan() {
	l.loans--
	if l.loans > 0 {
		return
	}
	if err := l.hangUp(); err != nil {
		l.Warn(err.Error())
	}
}

// WasOpened reports whether a loader has opened our client in the loan's first place. It is false once the loan is returned.
func (loan *Loan) WasOpened() bool {
	if loan == nil {
		return false
	}
	l := loan.lender
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if len(loan.places) == 0 {
		return false
	}
	a, _ := l.ask(request{PID: loan.places[0].PID, WasOpened: true}) // without a deputy, that is not known
	return a.WasOpened
}

// Return ends the loan. When the last one ends, the binds are gone before it returns.
func (loan *Loan) Return() {
	if loan == nil {
		return
	}
	loan.returned.Do(func() {
		loan.lender.mutex.Lock()
		defer loan.lender.mutex.Unlock()
		loan.places = nil
		loan.lender.endLoan()
	})
}
