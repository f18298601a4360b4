package marks

import "sync"

// An Inserter is a client into whose events any goroutine can put a BorrowedMark, at this very moment.
type Inserter interface {
	InsertMark(name string)
	// A mark needs the live blocks, which a client has until a drain after EndTally.
	EndTally()
	HasTally() bool
}

// A Tree is what the processes of a session share of their marks. The zero value is ready.
type Tree struct {
	mutex   sync.Mutex
	names   names // that any process, or anyone outside, has used
	members map[*Marks]Inserter
}

// Reserve returns a name for a mark from outside, which no process has yet.
func (t *Tree) Reserve(wanted string) (string, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.names.add(wanted)
}

// Prepare has a process hand its blocks over, which Set needs. Its next drain takes them.
func (t *Tree) Prepare(m *Marks) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if client := t.members[m]; client != nil {
		client.EndTally()
	}
}

func (t *Tree) isPrepared(m *Marks) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.members[m] == nil || !t.members[m].HasTally()
}

// Join has a process take part in the marks that the others set, until it Leaves.
func (t *Tree) Join(m *Marks, client Inserter) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.members == nil {
		t.members = map[*Marks]Inserter{}
	}
	t.members[m] = client
}

// Leave has to come before the client is closed.
func (t *Tree) Leave(m *Marks) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	delete(t.members, m)
}

// lend sets a mark in the other processes, the first time that any has used its name.
func (t *Tree) lend(from *Marks, name string) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.names.given[name] {
		return
	}
	if _, err := t.names.add(name); err != nil {
		return // the reader finds that the others lack it
	}
	for m, client := range t.members {
		if m != from {
			client.InsertMark(name)
		}
	}
}
