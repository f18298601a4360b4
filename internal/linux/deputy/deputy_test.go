package deputy

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

var obey = Job{Name: "obey", Work: func(link *Link) error {
	var order string
	if err := link.Ask(os.Getpid(), &order); err != nil {
		return err
	}
	switch order {
	case "fail":
		return errors.New("as told")
	case "answer":
		return link.Send(link.HasHungUp())
	}
	for !link.HasHungUp() {
		time.Sleep(time.Millisecond)
	}
	return os.WriteFile(order, nil, 0o600)
}}

func init() { obey.ServeIfAsked() }

// order sends the deputy a signal, unless 0, and then an order, and waits for an answer.
func order(signal unix.Signal, text string) (hasHungUp bool, err error) {
	err = obey.Run(func(link *Link) error {
		var pid int
		if err := link.Receive(&pid); err != nil {
			return err
		}
		_ = unix.Kill(pid, signal)
		return link.Ask(text, &hasHungUp)
	})
	return hasHungUp, err
}

func TestADeputyAnswersDespiteSignals(t *testing.T) {
	for _, signal := range []unix.Signal{0, unix.SIGINT, unix.SIGTERM, unix.SIGHUP} {
		if hasHungUp, err := order(signal, "answer"); hasHungUp || err != nil {
			t.Errorf("after signal %d: got %v, %v", signal, hasHungUp, err)
		}
	}
}

func TestAFailureOrADeathIsReported(t *testing.T) {
	if _, err := order(0, "fail"); err == nil || err.Error() != "as told" {
		t.Errorf("a failed job gives %v", err)
	}
	if _, err := order(unix.SIGKILL, "answer"); err == nil || !strings.Contains(err.Error(), "ended early, with signal: killed") {
		t.Errorf("a killed deputy gives %v", err)
	}
}

func TestRunHangsUpAndWaits(t *testing.T) {
	lastWork, own := filepath.Join(t.TempDir(), "done"), errors.New("our own")
	err := obey.Run(func(link *Link) error {
		return errors.Join(link.Receive(new(int)), link.Send(lastWork), own)
	})
	if _, missing := os.Stat(lastWork); missing != nil || !errors.Is(err, own) {
		t.Errorf("got %v and %v", err, missing)
	}
}
